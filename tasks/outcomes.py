"""What came of running stages."""

from dataclasses import dataclass

from danlu.errors import DanluError
from danlu.storage import Artifact


@dataclass(frozen=True)
class Outcome:
    artifact: Artifact
    reused: bool
    reason: str
    seconds: float = 0


class GateRefusedError(DanluError):
    """The line stopped at a gate. The last of the outcomes is the refused one."""

    exit_status = 3

    def __init__(self, outcomes: list[Outcome]) -> None:
        artifact = outcomes[-1].artifact
        assert artifact.judgement is not None
        failures = artifact.judgement.failures
        told = (
            f"{each.check} (expected {each.expected}; found {each.observed})" for each in failures
        )
        fixes = list(dict.fromkeys(each.advice for each in failures if each.advice))
        if keys := dict.fromkeys(each.setting for each in failures if each.setting):
            fixes.append(f"see {', '.join(keys)}")
        super().__init__(
            f"the gate refused {artifact.ref}: {'; '.join(told)}",
            str(artifact.ref),
            "; ".join(fixes),
        )
        self.outcomes, self.failures = outcomes, failures
        self.args = (outcomes,)  # what unpickling passes to this constructor
