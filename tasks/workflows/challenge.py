"""The stages that give one champion a challenger, and a verdict between them."""

from itertools import takewhile

from danlu.lineage.exposure import saw_purged_text
from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.storage.champions import Move
from danlu.workspace import Workspace
from tasks.core.models import forebears, is_ref, starting_from, starts_from_champion
from tasks.core.runner import Runner
from tasks.core.stage import Stage
from tasks.core.workflow import Pass
from tasks.model.stage import ChallengerStage, ContinuedModelStage
from tasks.retrain.mix import MixStage
from tasks.retrain.novelty import NoveltyStage
from tasks.retrain.verdict import VerdictStage
from tasks.tokenizer.stage import ContinuedTokenizerStage
from tasks.workflows.line import Line

_CONTINUED_RATE = 0.25
_SCRAPS = 0.1  # of `min_new_bytes`. A month's budget would learn so little text by heart


class Challenge:
    """The line, as it runs against the champion of `reign`. `first` is the name's first move.

    Making one checks every stage's input.
    """

    def __init__(self, recipe: Recipe, workspace: Workspace, reign: Move, first: Move) -> None:
        self.reign, self.champion = reign, workspace.get(reign.model)
        self.take_down = saw_purged_text(workspace, self.champion)
        line = forebears(workspace, self.champion)
        start = _newest_clean(workspace, line)
        # A published model has had none of the text, so from one the line is run as it is written.
        is_own = start and start.ref.kind == "model"
        self.continued = start if is_own and recipe.retrain.start == "champion" else None
        if self.continued:
            recipe = _continuing(recipe, str(self.continued.ref))
        else:
            recipe = starting_from(recipe, _init_from(recipe, workspace, start))
        self.line = Line(recipe)
        recipe, runner = self.line.recipe, self.line.runner
        has_original = first.how == "start" and first.model != reign.model
        published = workspace.get(first.model) if has_original else None
        self.novelty = runner(NoveltyStage(recipe, workspace))
        self.verdict = runner(VerdictStage(recipe, workspace, reign, published, self.take_down))
        lost = _tokens_since(recipe, line) if self.take_down else 0
        training: list[Stage] = (
            [MixStage(recipe, workspace), ContinuedModelStage(recipe, workspace, lost)]
            if self.continued
            else [ChallengerStage(recipe, workspace, lost)]
        )
        instead = {"model": training}
        if self.continued:
            instead["tokenizer"] = [ContinuedTokenizerStage(recipe, workspace)]
        self.runners: list[Runner] = []
        for usual in self.line.runners:
            self.runners += (
                map(runner, instead[kind]) if (kind := usual.stage.kind) in instead else [usual]
            )

    def judge(self, made: Pass) -> Artifact:
        """Makes the verdict. `made` has the corpus, the champion, and what is new to it."""
        novelty = made.artifacts["novelty"]
        if self.continued and self.take_down:
            novelty = made.branch([self.novelty], champion=self.continued).artifacts["novelty"]
            if novelty.metrics["new_bytes"] <= _SCRAPS * self.line.recipe.retrain.min_new_bytes:
                for runner in self.line.shipping.runners if self.line.shipping else []:
                    made.make(runner, model=self.continued)
                return made.make(self.verdict, model=self.continued)  # it has nothing to learn
        for runner in self.runners:
            on_mix = isinstance(runner.stage, ContinuedModelStage)
            made.make(
                runner, novelty=novelty, **({"tokens": made.artifacts["mix"]} if on_mix else {})
            )
        made.make_all(self.line.shipping.runners if self.line.shipping else [])
        return made.make(self.verdict)


def _newest_clean(workspace: Workspace, line: list[Artifact]) -> Artifact | None:
    return next((each for each in line if not saw_purged_text(workspace, each)), None)


def _init_from(recipe: Recipe, workspace: Workspace, clean: Artifact | None) -> str | None:
    """The recipe's start, unless that saw purged text. `clean` stands for the champion."""
    given = recipe.pretrain.init_from
    if starts_from_champion(recipe) or (recipe.retrain.start == "champion" and not given):
        return str(clean.ref) if clean else None
    if given and is_ref(given) and saw_purged_text(workspace, named := workspace.get(given)):
        earlier = _newest_clean(workspace, forebears(workspace, named))
        return str(earlier.ref) if earlier else None
    return given


def _tokens_since(recipe: Recipe, line: list[Artifact]) -> int:
    """What the champion has been trained on under this name, since the challenger's start."""
    since = takewhile(lambda each: str(each.ref) != recipe.pretrain.init_from, line)
    return sum(
        each.metrics["sequences"] * each.manifest.settings["sequence_length"]
        for each in since
        if (each.ref.kind, each.ref.name) == ("model", recipe.name)
    )


def _continuing(recipe: Recipe, start: str) -> Recipe:
    """What `pretrain` says of a new model gives way to what suits a trained one."""
    given, rate = recipe.pretrain, recipe.retrain.learning_rate
    if rate is None and given.learning_rate:
        rate = given.learning_rate * (1 if given.init_from else _CONTINUED_RATE)
    pretrain = given.model_copy(update={"learning_rate": rate, "warmup_steps": None})
    return starting_from(recipe.model_copy(update={"pretrain": pretrain}), start)
