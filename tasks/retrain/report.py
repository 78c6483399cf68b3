"""What came of a retrain."""

from dataclasses import dataclass, field
from typing import Any, Literal

from danlu.formats.verdict import Answer
from danlu.storage import Artifact
from tasks.core.runner import Outcome

Result = Answer | Literal["first champion", "void", "nothing new", "too little new", "busy"]


@dataclass(frozen=True)
class Report:
    name: str
    result: Result
    message: str
    champion: str | None = None  # its ref, as the retrain leaves it
    verdict: Artifact | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    reshipped: bool = False  # other fine-tuned weights now ship with the same champion

    @property
    def is_news(self) -> bool:
        return self.reshipped or self.result not in ("nothing new", "too little new", "busy")

    def summary(self) -> dict[str, Any]:
        """As JSON values."""
        verdict = self.verdict and {"ref": str(self.verdict.ref)} | self.verdict.metrics
        return {
            "name": self.name,
            "result": self.result,
            "message": self.message,
            "champion": self.champion,
            "verdict": verdict,
        }
