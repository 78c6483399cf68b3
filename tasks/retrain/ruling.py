"""From evidence to a verdict's answer. docs/retraining.md states the rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from danlu.formats.verdict import Answer, Comparison, Result, Role, Subject
from danlu.recipe.retrain import Trial

Drawn = NDArray[np.intp]
Gain = Callable[[Drawn, Drawn], float]  # of the challenger, on some examples and some runs

_MOST_DRAWS, _FEWEST_DRAWS = 2000, 200
_EXAMPLES_DRAWN = 5_000_000  # in all, which bounds the time that a large task takes


@dataclass
class Evidence:
    """What was measured for one comparison."""

    name: str
    subject: Subject
    metric: str
    seeds: int
    scores: dict[Role, float] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)  # one an example
    gain: float | None = None
    interval: tuple[float, float] | None = None
    doubt: str = ""  # why there is no interval
    notes: list[str] = field(default_factory=list)


def paired_interval(gain: Gain, examples: int, runs: int = 1) -> tuple[float, float]:
    """A 95% bootstrap interval: both models are scored on each draw of the examples and runs."""
    from scipy import special  # slow to import, and `plan` loads this module

    random = np.random.default_rng(0)
    draws = min(_MOST_DRAWS, max(_FEWEST_DRAWS, _EXAMPLES_DRAWN // (examples * runs)))
    gains = [
        gain(random.integers(examples, size=examples), random.integers(runs, size=runs))
        for _ in range(draws)
    ]
    # Plain percentiles are too narrow for few examples; these are as wide as Student's t.
    spread = math.sqrt(examples / (examples - 1)) * special.stdtrit(examples - 1, 0.975)
    low, high = np.quantile(gains, special.ndtr([-spread, spread]))
    return round(float(low), 4), round(float(high), 4)


@dataclass(frozen=True)
class Rules:
    """Reads each piece of evidence as better, held, worse or unclear, then gives one answer."""

    trial: Trial
    take_down: bool = False  # the champion saw purged text, so the challenger need not beat it

    def compare(self, evidence: Evidence) -> Comparison:
        result = self._result(evidence)
        return Comparison(
            name=evidence.name,
            subject=evidence.subject,
            metric=evidence.metric,
            examples=len(evidence.rows),
            seeds=evidence.seeds,
            scores={role: round(score, 4) for role, score in evidence.scores.items()},
            gain=None if evidence.gain is None else round(evidence.gain, 4),
            interval=evidence.interval,
            result=result,
            reason=self._reason(evidence, result),
        )

    def answer(self, comparisons: Sequence[Comparison]) -> tuple[Answer, list[str]]:
        """The answer, with the reasons of the comparisons that decided it."""
        if worse := [each.reason for each in comparisons if each.result == "worse"]:
            return "refuse", worse
        doubts = [each.reason for each in comparisons if each.result == "unclear"]
        if doubts and not (self.take_down and any(each.interval for each in comparisons)):
            return "cannot tell", doubts
        reasons = [each.reason for each in comparisons]
        if self.take_down:
            return "promote", [
                "it never saw the purged text, and is not measurably worse than allowed",
                *reasons,
            ]
        if any(each.result == "better" and each.subject != "old text" for each in comparisons):
            return "promote", reasons
        return "cannot tell", ["no task is measurably better", *reasons]

    def _allowance(self, subject: Subject) -> float | None:
        """How much may be lost. None where the challenger must gain."""
        if subject == "task":
            return self.trial.max_task_drop
        return self.trial.max_forgetting if subject == "old text" or self.take_down else None

    def _result(self, evidence: Evidence) -> Result:
        gain, allowed = evidence.gain, self._allowance(evidence.subject)
        if gain is None:
            return "unclear"
        is_task, is_within = evidence.subject == "task", allowed is not None and gain >= -allowed
        if evidence.interval is None:
            # Under one champion the old text never grows, so its scarcity must not stop the line.
            return "held" if is_within and not is_task else "unclear"
        low, high = evidence.interval
        # Pairing is so sharp that it proves the gain of a model that has barely moved.
        if low > 0 and gain >= self.trial.min_gain:
            return "better"
        if allowed is None:
            return "worse" if high < 0 else "unclear"
        if is_task or self.take_down:  # few tasks are large enough to prove a small drop small
            return "held" if is_within else "worse" if high < 0 else "unclear"
        return "worse" if high < -allowed else "held" if low >= -allowed else "unclear"

    def _reason(self, evidence: Evidence, result: Result) -> str:
        gain, is_task = evidence.gain, evidence.subject == "task"
        if gain is None:
            return f"{evidence.name}: {evidence.doubt}"
        unit, ways = (" points", ("higher", "lower")) if is_task else ("%", ("lower", "higher"))
        told = f"{evidence.name}: {evidence.metric} is {abs(gain):.2f}{unit} {ways[gain < 0]}"
        told += f" on {len(evidence.rows):,} example{'s' * (len(evidence.rows) != 1)}"
        if evidence.interval is None:
            return f"{told}, but {evidence.doubt}"
        low, high = evidence.interval
        told += f" (gain {low:+.2f} to {high:+.2f})"
        if (allowed := self._allowance(evidence.subject)) is not None:
            place = {"held": "within", "worse": "beyond", "unclear": "perhaps beyond"}.get(result)
            return told + (f", {place} the {allowed:g}{unit} allowed" if place else "")
        if result != "unclear":
            return told
        least = f"less than the {self.trial.min_gain:g}{unit} that counts"
        return f"{told}, which {f'is {least}' if low > 0 else 'may be chance'}"
