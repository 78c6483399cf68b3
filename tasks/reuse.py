"""Finding that a command's stages have nothing left to do."""

from collections.abc import Sequence

from danlu.storage import Artifact
from tasks.outcomes import GateRefusedError, Outcome
from tasks.runner import Runner


def reused_outcomes(runners: Sequence[Runner]) -> list[Outcome] | None:
    """None if any stage must be built, judged or named. Raises a refusal that still stands."""
    outcomes: list[Outcome] = []
    artifacts: dict[str, Artifact] = {}
    for runner in runners:
        decision = runner.decide(runner.inputs_among(artifacts))
        artifact = decision.artifact
        if decision.action != "reuse" or artifact is None or artifact.ref.number is None:
            return None
        artifacts[runner.stage.kind] = artifact
        outcomes.append(Outcome(artifact, reused=True, reason=decision.reason))
        if artifact.status == "refused":
            raise GateRefusedError(outcomes)
    return outcomes
