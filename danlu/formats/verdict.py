"""A verdict: a challenger against the champion. The whole of it is in the artifact's metrics."""

from typing import Literal

from pydantic import ValidationInfo, field_validator

from danlu.storage import Artifact
from danlu.storage.records import Record

FOLDER = "examples"  # the scores of each example, as JSON Lines for each comparison

Answer = Literal["promote", "refuse", "cannot tell"]
Role = Literal["challenger", "champion", "published"]
Subject = Literal["new text", "old text", "task"]
Result = Literal["better", "held", "slightly worse", "worse", "unclear"]


class Comparison(Record):
    """The models on one set of examples."""

    name: str  # of the task, or else the subject
    subject: Subject
    metric: str  # `loss` for text, where less is better
    examples: int
    seeds: int
    scores: dict[Role, float] = {}  # means over the seeds; empty with nothing to score
    # The challenger's lead over the champion, and its 95% interval: in percent of the champion's
    # loss for text, and in points for a task. Above zero is better.
    gain: float | None = None
    interval: tuple[float, float] | None = None
    result: Result
    reason: str  # a sentence that says all of the above

    @field_validator("result")
    @classmethod
    def _admit_a_loss(cls, result: Result, others: ValidationInfo) -> Result:
        """A loss within the allowance is still a loss, whichever release measured it."""
        interval = others.data.get("interval")
        return "slightly worse" if result == "held" and interval and interval[1] < 0 else result


class Verdict(Record):
    answer: Answer
    reasons: list[str]
    models: dict[Role, str]  # refs; `published` only if the line began with one that was succeeded
    champion_move: int  # the verdict is void unless this is still the champion's last move
    comparisons: list[Comparison]
    notes: list[str] = []


def read_verdict(artifact: Artifact) -> Verdict:
    return Verdict.model_validate(artifact.metrics)
