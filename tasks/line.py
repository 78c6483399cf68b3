"""The line: a recipe's stages in order, and what a run of them would do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from danlu import progress
from danlu.errors import InputError
from danlu.recipe import Recipe
from danlu.storage import Artifact, champions
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.champion import first_move, starting_from, starts_from_champion
from tasks.corpus.stage import CorpusStage
from tasks.decision import Action
from tasks.embeddings.stage import EmbeddingsStage
from tasks.engines.devices import choose_devices
from tasks.evaluation.stage import EvaluationStage
from tasks.model.stage import ModelStage
from tasks.outcomes import Outcome
from tasks.pretrained.stage import PretrainedStage
from tasks.runner import Runner
from tasks.stage import Stage
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokens.stage import TokensStage

Until = Literal["corpus", "tokenizer", "tokens", "model", "embeddings", "evaluation"]

_STAGES: tuple[type[Stage], ...] = (
    CorpusStage,
    TokenizerStage,
    TokensStage,
    ModelStage,
    EmbeddingsStage,
    EvaluationStage,
)


@dataclass(frozen=True)
class Step:
    kind: str
    action: Action | Literal["blocked"]
    reason: str
    artifact: Artifact | None = None
    outlook: str = ""


class Line:
    """Making one checks every stage's input, and writes nothing."""

    def __init__(self, recipe: Recipe, until: Until = "evaluation") -> None:
        self.workspace = Workspace(recipe.workspace)
        self.memo = ChecksumMemo(self.workspace, recipe.name)
        if starts_from_champion(recipe) and until != "corpus":
            recipe = self._pin_champion(recipe)
        self.recipe = recipe
        kinds = [stage.kind for stage in _STAGES]
        stages = list(_STAGES[: kinds.index(until) + 1])
        if recipe.embeddings is None:
            stages = [stage for stage in stages if stage is not EmbeddingsStage]
        if recipe.pretrain.init_from and until != "corpus":
            stages.insert(0, PretrainedStage)  # first, so that a wrong name costs no cluster
        self.runners = [self._runner(stage, recipe) for stage in stages]

    def _runner(self, stage: type[Stage], recipe: Recipe) -> Runner:
        return Runner(stage(recipe, self.workspace), self.memo)

    def _pin_champion(self, recipe: Recipe) -> Recipe:
        """An earlier champion stands if it has given a model of this corpus and these settings."""
        reigns = [move.model for move in champions.moves(self.workspace, recipe.name)]
        if not reigns:
            fix = "run once without it (--set pretrain.init_from=null), or `danlu promote` a model"
            raise InputError(f"`{recipe.name}` has no champion yet", "pretrain.init_from", fix)
        choices = [starting_from(recipe, model) for model in dict.fromkeys(reversed(reigns))]
        steps = {"corpus": _foresee(self._runner(CorpusStage, recipe), {})}
        for choice in choices if steps["corpus"].artifact else ():
            planned = dict(steps)
            for stage in (PretrainedStage, TokenizerStage, TokensStage, ModelStage):
                planned[stage.kind] = _foresee(self._runner(stage, choice), planned)
            if model := planned["model"].artifact:
                if choice is not choices[0]:
                    start = choice.pretrain.init_from
                    progress.say(f"`champion` stays {start}, from which this run made {model.ref}")
                return choice
        return choices[0]

    def open(self) -> None:
        """Readies the workspace for a run."""
        self.workspace.initialise()
        self.memo.save()

    def close(self, outcomes: Sequence[Outcome]) -> None:
        """A line that has run to its end gets a champion if it has none. It never gets another."""
        made = {each.artifact.ref.kind: each.artifact for each in outcomes}
        if "evaluation" in made:
            move = first_move(made.get("pretrained") or made["model"])
            champions.record(self.workspace, self.recipe.name, move)

    def plan(self) -> list[Step]:
        steps: dict[str, Step] = {}
        for runner in self.runners:
            steps[runner.stage.kind] = _foresee(runner, steps)
        return list(steps.values())

    def needs_gpus(self) -> bool:
        return choose_devices(self.recipe).compute.accelerator is not None and any(
            step.kind == "model" and step.action == "build" for step in self.plan()
        )


def _foresee(runner: Runner, earlier: dict[str, Step]) -> Step:
    kind = runner.stage.kind
    existing = {step.kind: step.artifact for step in earlier.values() if step.artifact}
    for artifact in existing.values():
        if earlier[artifact.ref.kind].action == "reuse" and artifact.status == "refused":
            return Step(kind, "blocked", f"{artifact.ref} was refused")
    if awaited := [need for need in runner.stage.needs if need not in existing]:
        read = "\n".join(runner.stage.how_read())
        return Step(kind, "build", f"it follows the new {awaited[-1]}", outlook=read)
    inputs = runner.inputs_among(existing)
    decision = runner.decide(inputs)
    outlook = ""
    if decision.action == "build":
        outlook = "\n".join([*runner.stage.how_read(), runner.stage.outlook(inputs)]).strip()
    return Step(kind, decision.action, decision.reason, decision.artifact, outlook)
