"""A workflow, and the one loop over its stages.

The loop is a `Pass`. What a pass does at a stage is given to it: `reuse_only` reads the workspace,
and `flows` runs a Prefect task. A `Plan` is the pass that only says what would be done.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.core.decision import Action
from tasks.core.runner import GateRefusedError, Outcome, Runner
from tasks.core.stage import Inputs, Stage
from tasks.core.tracking import Tracker
from tasks.engines import Engine, Engines

Result = TypeVar("Result")

OF_CHAMPION = "champion's "  # begins the role of a stage whose refusal stops no run

Execute = Callable[[Runner], Outcome]
"""Runs a stage whose runner is bound to its inputs, and raises if its gate refuses it."""


class Ending(NamedTuple):
    """What the page of a run says of its result, besides its stages."""

    message: str = ""
    verdict: str = ""


def _never() -> bool:
    return False


class Workflow(ABC, Generic[Result]):
    """Stages in order, and what ends them. Making one refuses bad input and writes nothing.

    `runners` are the stages that are known from the start. `finish` runs any that depend on what
    those find, and gives the result. An instance serves one run: it notes the source files once.
    """

    job: ClassVar[str]  # its Prefect flow is danlu-JOB
    slow_imports: ClassVar[tuple[str, ...]] = ("data_quality.gate",)  # worth loading ahead
    runners: Sequence[Runner] = ()

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.workspace = recipe, Workspace(recipe.workspace)

    @property
    def title(self) -> str:
        """What a run of it is called."""
        return self.recipe.name

    @cached_property
    def memo(self) -> ChecksumMemo:
        return ChecksumMemo(self.workspace, self.recipe.name)

    def runner(self, stage: Stage) -> Runner:
        return Runner(stage, self.memo)

    def plan(self) -> list["Step"]:
        """What each stage would do, and why. It only reads the workspace."""
        return Plan.of(self.runners)

    def engines_needed(self) -> set[Engine]:
        """The engines that are worth starting ahead of their first use."""
        return {engine for step in self.plan() for engine in step.engines}

    def preflight(self, engines: Engines) -> None:
        """Refuses engines that would fail it later, before any stage is built."""

    def run(self, execute: Execute, engines: Engines) -> Result:
        def work() -> Result:
            self.open()
            made = Pass(execute, on_artifact=Tracker(self.workspace, self.recipe.name).record)
            made.make_all(self.runners)
            return self.finish(made, engines)

        return self.supervised(work)

    def supervised(
        self, work: Callable[[], Result], is_called_off: Callable[[], bool] = _never
    ) -> Result:
        """Does `work` inside whatever must surround a whole run, such as a lock. It may nest."""
        return work()

    def open(self) -> None:
        """Readies the workspace for a run."""
        self.workspace.initialise()
        self.memo.save()

    @abstractmethod
    def finish(self, made: "Pass", engines: Engines) -> Result:
        """Does what is left once its `runners` have passed their gates."""

    def ending(self, result: Result) -> Ending:
        return Ending()


class Pass:
    """One walk over stages. It hands each its inputs, and stops at the first refusal."""

    def __init__(
        self,
        execute: Execute,
        artifacts: Inputs | None = None,
        on_artifact: Callable[[Artifact], None] = lambda _: None,
    ) -> None:
        self._execute, self._on_artifact = execute, on_artifact
        self.artifacts = dict(artifacts or {})  # by the part that each plays
        self.outcomes: list[Outcome] = []

    @property
    def builds(self) -> bool:
        return self._execute is not reuse_only

    def make_all(self, runners: Iterable[Runner]) -> None:
        for runner in runners:
            self._visit(runner, self.artifacts)

    def make(self, runner: Runner, **instead: Artifact) -> Artifact:
        """Runs one stage, on other inputs than the pass's own if any are given."""
        self._visit(runner, self.artifacts | instead)
        return self.artifacts[runner.stage.role]

    def branch(self, runners: Sequence[Runner], **instead: Artifact) -> "Pass":
        """Runs stages on what this pass has made, in a new pass, whose artifacts stay its own."""
        roles = {runner.stage.role for runner in runners}
        given = {role: each for role, each in self.artifacts.items() if role not in roles}
        branch = Pass(self._execute, given | instead, self._on_artifact)
        branch.outcomes = list(self.outcomes)
        branch.make_all(runners)
        return branch

    def _visit(self, runner: Runner, inputs: Inputs) -> None:
        """A pass runs a stage once, however often it is asked for."""
        if runner.stage.role in self.artifacts:
            return
        try:
            outcome = self._execute(runner.bound_to(inputs))
        except GateRefusedError as refusal:
            self._note(refusal.outcomes[-1])
            raise GateRefusedError([*self.outcomes]) from None
        self._note(outcome)
        self.artifacts[runner.stage.role] = outcome.artifact

    def _note(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._on_artifact(outcome.artifact)


class WorkRemainsError(Exception):
    """A pass that may only reuse has come to a stage that must be built, judged or named."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner.stage.kind)
        self.runner = runner


def reuse_only(runner: Runner) -> Outcome:
    """The way to execute a stage with no engine and no write. A refusal that stands is raised."""
    decision = runner.decide(runner.inputs)
    artifact = decision.artifact
    if decision.action != "reuse" or artifact is None or artifact.ref.number is None:
        raise WorkRemainsError(runner)
    return Outcome(artifact, True, decision.reason, role=runner.stage.role).unless_refused()


@dataclass(frozen=True)
class Step:
    """What a run would do at one stage."""

    kind: str  # or its role, if the run has several of the kind
    action: Action | Literal["blocked"]
    reason: str
    artifact: Artifact | None = None
    outlook: str = ""
    engines: tuple[Engine, ...] = ()  # those that it would start


class Plan(Pass):
    """The pass that only decides. It goes on past a stage that is still to be built."""

    def __init__(self, artifacts: Inputs | None = None) -> None:
        super().__init__(reuse_only, artifacts)
        self.steps: list[Step] = []

    @classmethod
    def of(cls, runners: Iterable[Runner], artifacts: Inputs | None = None) -> list[Step]:
        plan = cls(artifacts)
        plan.make_all(runners)
        return plan.steps

    def _visit(self, runner: Runner, inputs: Inputs) -> None:
        self.steps.append(step := self._foresee(runner, inputs))
        if step.artifact:
            self.artifacts[step.kind] = step.artifact

    def _foresee(self, runner: Runner, existing: Mapping[str, Artifact]) -> Step:
        stage = runner.stage
        for step in self.steps:
            stops = step.action == "reuse" and not step.kind.startswith(OF_CHAMPION)
            if stops and step.artifact and step.artifact.status == "refused":
                return Step(stage.role, "blocked", f"{step.artifact.ref} was refused")
        if awaited := runner.awaited(existing):
            reason, outlook = f"it follows the new {awaited[-1]}", stage.how_read()
        else:
            decision = runner.decide(inputs := runner.inputs_among(existing))
            if decision.action != "build":
                return Step(stage.role, decision.action, decision.reason, decision.artifact)
            reason, outlook = decision.reason, [*stage.how_read(), stage.outlook(inputs)]
        return Step(stage.role, "build", reason, None, "\n".join(outlook).strip(), stage.engines)
