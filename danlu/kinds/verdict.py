"""A verdict: a challenger against the champion. `danlu.formats.verdict` has its fields."""

from typing import get_args

from danlu.display.blocks import Blocks, Facts, Section, Table, Text, badge
from danlu.formats import verdict as stored
from danlu.kinds import Kind
from danlu.storage import Artifact, Registry
from danlu.wording import number


class Verdict(Kind, stored.Verdict):
    is_judgement = True
    key_figure, column = ("answer", "{}"), "verdict"

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        roles = [role for role in get_args(stored.Role) if role in self.models]
        header = ("on", "metric", "examples", *roles, "gain", "95% interval", "result")
        rows = [_row(comparison, roles) for comparison in self.comparisons]
        facts = [
            *((role, self.models[role]) for role in roles),
            *(("because", reason) for reason in self.reasons),
            *(("note", note) for note in self.notes),
        ]
        table = Table(rows, header, right=range(2, len(header) - 1))
        yield Section(["Verdict: ", badge(self.answer)], [table, Facts(facts)])

    def details(self, artifact: Artifact) -> Blocks:
        return ()


def _row(comparison: stored.Comparison, roles: list[stored.Role]) -> list[Text]:
    gain, scores = comparison.gain, comparison.scores
    unit = "" if comparison.subject == "task" else "%"
    return [
        comparison.name,
        comparison.metric,
        number(comparison.examples),
        *(number(scores[role]) if role in scores else "" for role in roles),
        "" if gain is None else f"{gain:+.2f}{unit}",
        " to ".join(f"{end:+.2f}" for end in comparison.interval or ()),
        badge(comparison.result),
    ]
