"""The line: a recipe's stages, from its sources to a scored model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, get_args

from danlu import progress
from danlu.errors import InputError, suggest
from danlu.recipe import Recipe
from danlu.storage import Artifact, champions
from tasks.core.models import first_move, is_ref, starting_from, starts_from_champion
from tasks.core.runner import Outcome, Runner
from tasks.core.stage import Stage
from tasks.core.workflow import Pass, Plan, Step, Workflow
from tasks.corpus.stage import CorpusStage
from tasks.embeddings.stage import EmbeddingsStage
from tasks.engines import Engines
from tasks.engines.devices import choose_devices
from tasks.evaluation.stage import EvaluationStage
from tasks.model.stage import ModelStage
from tasks.model.start import suited_to_its_start
from tasks.pretrained.stage import PretrainedStage
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokens.stage import TokensStage
from tasks.workflows.shipping import Shipping

# The stages in order, each with whether a recipe asks for it. A new stage is one more entry.
STAGES: dict[type[Stage], Callable[[Recipe], bool]] = {
    # First, so that a wrong name costs no cluster.
    PretrainedStage: lambda recipe: bool(recipe.pretrain.init_from),
    CorpusStage: lambda recipe: True,
    TokenizerStage: lambda recipe: True,
    TokensStage: lambda recipe: True,
    ModelStage: lambda recipe: True,
    EmbeddingsStage: lambda recipe: recipe.embeddings is not None,
    EvaluationStage: lambda recipe: True,
}
if TYPE_CHECKING:
    Until = str
else:
    Until = Literal[*(stage.kind for stage in STAGES if stage is not PretrainedStage)]


class Line(Workflow[list[Outcome]]):
    """Runs a recipe's stages up to `until`, reusing what exists and resuming what was begun."""

    job = "line"

    def __init__(self, recipe: Recipe, until: Until = "evaluation") -> None:
        if until not in get_args(Until):
            raise InputError(
                f"`{until}` is not a stage", "--until", suggest(until, get_args(Until))
            )
        super().__init__(recipe)
        self.until = until
        if starts_from_champion(recipe) and until != "corpus":
            self.recipe = self._pin_champion()
        elif until != "corpus":
            self.recipe = suited_to_its_start(recipe, self.workspace)
        self.runners = [self._runner(stage, self.recipe) for stage in _stages(self.recipe, until)]
        self.shipping: Shipping | None = None
        if until == "evaluation" and recipe.evaluate.shipped:
            self.shipping = Shipping(self.recipe, self.workspace, self.runner)

    def plan(self) -> list[Step]:
        plan = Plan()
        plan.make_all(self.runners)
        self._fine_tune(plan)
        return plan.steps

    @property
    def title(self) -> str:
        return f"{self.recipe.name} to {self.until}"

    def preflight(self, engines: Engines) -> None:
        if self.needs_gpus():  # a pool that cannot train should not first cost a day of Dask
            engines.ray.check(self.workspace.store)

    def needs_gpus(self) -> bool:
        return choose_devices(self.recipe).compute.accelerator is not None and any(
            step.kind == "model" and step.action == "build" for step in self.plan()
        )

    def finish(self, made: Pass, engines: Engines) -> list[Outcome]:
        """A line that has run to its end gets a champion if it has none. It never gets another."""
        self._fine_tune(made)
        for news in self.shipping.record(made) if self.shipping else ():
            progress.say(news)
        if "evaluation" in made.artifacts:
            move = first_move(made.artifacts.get("pretrained") or made.artifacts["model"])
            champions.record(self.workspace, self.recipe.name, move)
        return made.outcomes

    def _fine_tune(self, made: Pass) -> None:
        """The champion first, so that a name without a number means this run's own."""
        if not self.shipping:
            return
        champion: Artifact | str | None = champions.champion(self.workspace, self.recipe.name)
        if champion is None and (start := self.recipe.pretrain.init_from):
            champion = self.workspace.get(start) if is_ref(start) else "pretrained"
        own = made.artifacts.get("model")
        is_own = (
            own
            and isinstance(champion, Artifact)
            and champion.manifest.content == own.manifest.content
        )
        if champion and not is_own:
            self.shipping.tune_champion(made, champion)
        made.make_all(self.shipping.runners)

    def _runner(self, stage: type[Stage], recipe: Recipe) -> Runner:
        return self.runner(stage(recipe, self.workspace))

    def _pin_champion(self) -> Recipe:
        """An earlier champion stands if it has given a model of this corpus and these settings."""
        recipe = self.recipe
        reigns = [move.model for move in champions.moves(self.workspace, recipe.name)]
        if not reigns:
            fix = "run once without it (--set pretrain.init_from=null), or `danlu promote` a model"
            raise InputError(f"`{recipe.name}` has no champion yet", "pretrain.init_from", fix)
        starts = (starting_from(recipe, model) for model in dict.fromkeys(reversed(reigns)))
        choices = [suited_to_its_start(each, self.workspace) for each in starts]
        corpus = self._runner(CorpusStage, recipe)
        for choice in choices if corpus.decide({}).artifact else ():
            runners = (
                corpus if stage is CorpusStage else self._runner(stage, choice)
                for stage in _stages(choice, "model")
            )
            if model := Plan.of(runners)[-1].artifact:
                if choice is not choices[0]:
                    start = choice.pretrain.init_from
                    progress.say(f"`champion` stays {start}, from which this run made {model.ref}")
                return choice
        return choices[0]


def _stages(recipe: Recipe, until: Until) -> list[type[Stage]]:
    if until == "corpus":  # which needs no starting model
        return [CorpusStage]
    count = [stage.kind for stage in STAGES].index(until) + 1
    return [stage for stage, is_wanted in list(STAGES.items())[:count] if is_wanted(recipe)]
