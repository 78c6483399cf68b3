"""A champion's moves, and the verdicts behind them."""

from collections.abc import Mapping, Sequence
from typing import get_args

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.formats.verdict import Comparison, Role, Verdict
from danlu.lineage.marks import Marks, warnings, words
from danlu.storage.champions import Move
from danlu_cli.views.text import heading, number, status, table

_STYLES = {"promote": "green", "better": "green", "held": "green", "refuse": "red", "worse": "red"}


def moves_view(
    name: str, moves: Sequence[Move], marks: Mapping[str, Marks], remark: str = ""
) -> RenderableType:
    champion = moves[-1].model
    rows = [
        (
            str(move.number),
            f"{move.created.astimezone():%Y-%m-%d %H:%M}",
            move.model,
            Text("\n").join(map(status, words(marks[move.model]))),
            move.verdict or move.how,
            move.reason.replace("; ", "\n") if move.verdict else move.reason,
        )
        for move in moves
    ]
    return Group(
        Text(f"model/{name}@champion is {champion}. {remark}".rstrip(), "bold"),
        *(Text(warning, "red") for warning in warnings(champion, marks[champion])),
        heading("Moves"),
        table(rows, ("", "when", "to", "today", "by", "why"), right=[0]),
    )


def verdict_view(verdict: Verdict) -> RenderableType:
    roles = [role for role in get_args(Role) if role in verdict.models]
    header = ("", "", "examples", *roles, "gain", "95% interval", "")
    rows = [_row(comparison, roles) for comparison in verdict.comparisons]
    facts: list[tuple[str, str | Text]] = [
        *((role, verdict.models[role]) for role in roles),
        ("answer", _coloured(verdict.answer)),
        *(("because", reason) for reason in verdict.reasons if verdict.answer != "promote"),
        *(("note", note) for note in verdict.notes),
    ]
    return Group(table(rows, header, right=range(2, len(header) - 1)), "", table(facts))


def _row(comparison: Comparison, roles: Sequence[Role]) -> tuple[str | Text, ...]:
    gain, scores = comparison.gain, comparison.scores
    unit = "" if comparison.subject == "task" else "%"
    return (
        comparison.name,
        comparison.metric,
        f"{comparison.examples:,}",
        *(number(scores[role]) if role in scores else "" for role in roles),
        "" if gain is None else f"{gain:+.2f}{unit}",
        " to ".join(f"{end:+.2f}" for end in comparison.interval or ()),
        _coloured(comparison.result),
    )


def _coloured(word: str) -> Text:
    return Text(word, _STYLES.get(word, "yellow"))
