"""One pass over a retrain's stages: to run them, or only to see how far reuse would go."""

from collections.abc import Callable, Sequence

from danlu.storage import Artifact
from tasks.outcomes import GateRefusedError, Outcome
from tasks.reuse import reused_outcomes
from tasks.runner import Runner

Run = Callable[[Runner], Outcome]  # of a runner that has been fed its inputs


class WorkRemainsError(Exception):
    """A pass that may only reuse has come to a stage that must be built or judged."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner.stage.kind)
        self.runner = runner


def reuse_only(runner: Runner) -> Outcome:
    if outcomes := reused_outcomes([runner]):
        return outcomes[0]
    raise WorkRemainsError(runner)


class Pass:
    def __init__(self, run: Run, artifacts: dict[str, Artifact] | None = None) -> None:
        self._run, self._outcomes = run, dict[str, Outcome]()
        self.artifacts = dict(artifacts or {})  # by the part that each plays

    @property
    def outcomes(self) -> list[Outcome]:
        return list(self._outcomes.values())

    def make(self, runner: Runner, **instead: Artifact) -> Artifact:
        """Runs a stage once, however often it is asked for."""
        kind = runner.stage.kind
        if kind not in self.artifacts:
            try:
                self._outcomes[kind] = self._run(runner.fed(self.artifacts | instead))
            except GateRefusedError as refusal:
                self._outcomes[kind] = refusal.outcomes[-1]
                raise GateRefusedError(self.outcomes) from None
            self.artifacts[kind] = self._outcomes[kind].artifact
        return self.artifacts[kind]

    def make_aside(self, runner: Runner, **instead: Artifact) -> Artifact:
        """A second artifact of some kind, which later stages get only if they are handed it."""
        return self._run(runner.fed(self.artifacts | instead)).artifact

    def make_all(self, runners: Sequence[Runner]) -> None:
        for runner in runners:
            self.make(runner)
