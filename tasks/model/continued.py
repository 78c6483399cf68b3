"""The model of a retrain: as a rule the champion, trained further on new and old text."""

import math
from collections.abc import Mapping

from danlu.kinds.mix import Part, part_source
from danlu.recipe import Recipe
from danlu.recipe.corpus import source_shares
from danlu.workspace import Workspace
from tasks.core.stage import Inputs
from tasks.model.settings import ModelSettings, count_steps, resolve_settings
from tasks.model.stage import ModelStage

_MOST_EPOCHS = 3
_MIN_STEPS = 20


class ChallengerStage(ModelStage):
    """Trains on `lost_tokens` or more, to make up for the training that a take-down undoes."""

    def __init__(self, recipe: Recipe, workspace: Workspace, lost_tokens: int) -> None:
        super().__init__(recipe, workspace)
        self.lost_tokens = lost_tokens

    def model_settings(self, inputs: Inputs) -> ModelSettings:
        usual = self._usual_settings(inputs)
        steps = math.ceil(self.lost_tokens / usual.tokens_a_step)
        if steps <= usual.steps(inputs["tokens"].metrics["train_tokens"]):
            return usual
        return usual.model_copy(update={"budget": {"steps": steps}})

    def _usual_settings(self, inputs: Inputs) -> ModelSettings:
        return resolve_settings(self.recipe, inputs)


class ContinuedModelStage(ChallengerStage):
    """Continues the champion. Its `tokens` are a mix of new and old text."""

    def _usual_settings(self, inputs: Inputs) -> ModelSettings:
        given, mix = self.recipe.retrain, inputs["tokens"]
        tokens = self.workspace.get(mix.manifest.inputs["tokens"].ref)
        whole = resolve_settings(self.recipe, {**inputs, "tokens": tokens})
        sizes, parts = tokens.metrics["sources"], mix.metrics["sources"]
        new, old = (part_shares(part, parts, sizes, whole.weights) for part in ("new", "old"))
        old_share = given.old_share if old else 0
        weights = {name: (1 - old_share) * share for name, share in new.items()}
        weights |= {name: old_share * share for name, share in old.items()}
        an_epoch = sum(parts[name] for name in new) / (1 - old_share)
        a_step = whole.tokens_a_step
        budget = scaled_budget(whole.budget, a_step, sum(sizes.values()), an_epoch, given.epochs)
        return whole.model_copy(update={"weights": weights, "budget": budget})


def part_shares(
    part: Part,
    parts: Mapping[str, int],
    sizes: Mapping[str, int],
    weights: Mapping[str, float] | None,
) -> dict[str, float]:
    """The sources' shares of one part, in which each token is as likely as in a whole run."""
    likelihoods = {
        name: share * parts[name] / sizes[source]
        for source, share in source_shares(weights, sizes).items()
        if (name := part_source(part, source)) in parts
    }
    return {name: each / sum(likelihoods.values()) for name, each in likelihoods.items()}


def scaled_budget(
    whole: Mapping[str, float],
    a_step: int,
    corpus_tokens: int,
    an_epoch: float,
    epochs: float | None,
) -> dict[str, float]:
    """`an_epoch` is the tokens of one pass over the new text, with the old that goes with it."""
    if epochs:
        return {"tokens": math.ceil(epochs * an_epoch)}
    steps = count_steps(whole, a_step, corpus_tokens)
    scaled = min(steps / corpus_tokens, _MOST_EPOCHS / a_step) * an_epoch
    return {"steps": min(steps, max(_MIN_STEPS, round(scaled)))}
