"""The answers to `ls`, `diff` and `champions`."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from danlu.display.blocks import (
    Block,
    Blocks,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    badge,
    badges,
    joined,
)
from danlu.kinds import kind_of
from danlu.lineage.lookups import Listed, figures_of
from danlu.lineage.marks import warnings, words
from danlu.lineage.standing import Marks
from danlu.storage.champions import Move
from danlu.storage.refs import KINDS
from danlu.views.artifact import when
from danlu.wording import number, size

if TYPE_CHECKING:
    from danlu.lineage.diff import Diff

_BRIEF_FILES = 20
_SPLITS = {"train": "for training", "holdout": "held out"}
_SAME = Paragraph("the same")


def kind_and_name(subject: str) -> tuple[str | None, str | None]:
    """What `ls` is asked for: a kind, a name, or both as in a ref."""
    kind, slash, name = subject.strip().partition("/")
    if slash or kind in KINDS:
        return kind or None, name.partition("@")[0] or None
    return None, kind or None


def listing(
    listed: Sequence[Listed], metrics: Sequence[str] = (), filtered: bool = False
) -> Blocks:
    """A column for each of `metrics`, or else each artifact's headline."""

    def row(artifact: Listed) -> list[Text]:
        figures = figures_of(artifact["metrics"]) if metrics else {}
        last = [number(figures[name]) for name in metrics]
        last = last or [kind_of(artifact["kind"]).headline(artifact["metrics"])]
        made, length = when(artifact["created"]), size(artifact["size"])
        return [artifact["ref"], badges(words(artifact)), made, length, *last]

    if not listed:
        yield Paragraph("No artifact matches." if filtered else "No artifacts.")
    header = (
        "ref",
        "standing",
        f"made ({datetime.now().astimezone().tzname()})",
        "size",
        *(metrics or [""]),
    )
    yield Table([*map(row, listed)], header, right=range(3, 4 + len(metrics)), wraps=False)


def difference(diff: "Diff") -> Blocks:
    refs, documents = diff["refs"], diff["documents"] or {}
    files = [(each["change"], each["source"], each["file"]) for each in diff["files"]]
    counts = [
        (_SPLITS[split], *map(number, (own["shared"], own["added"], own["removed"])))
        for split, own in documents.items()
    ]
    figures = {key: pair for key, pair in diff["figures"].items() if pair[0] != pair[1]}
    evaluations = [each or "not evaluated" for each in diff["evaluations"]]
    yield Paragraph(Span(" → ".join(refs), "strong"))
    yield Section("Made from", [_sides(diff["inputs"], refs)])
    yield Section("Settings", [_sides(diff["settings"], refs) if diff["settings"] else _SAME])
    changed: Block = Table(files, ("change", "source", "file"), brief=_BRIEF_FILES)
    yield Section("Source files", [changed if files else _SAME])
    yield Section("Documents", [Table(counts, ("", "shared", "added", "removed"), right=(1, 2, 3))])
    yield Section("Figures", [_changes(figures, refs)])
    yield Section("Scores", [_changes(diff["scores"], evaluations)])
    is_other_text = documents and (documents["holdout"]["added"] or documents["holdout"]["removed"])
    if is_other_text and "validation_loss" in diff["figures"]:
        caution = "Each loss is on its model's own held-out text; a verdict compares alike."
        yield Paragraph(Span(caution, "quiet"))


def _sides(pairs: Mapping[str, Sequence[object]], refs: Sequence[str]) -> Table:
    def shown(value: object) -> str:
        if isinstance(value, list):
            return json.dumps(value, ensure_ascii=False)
        return f"{value:g}" if isinstance(value, float) else number(value)

    return Table([(key, *map(shown, pair)) for key, pair in pairs.items()], ("", *refs))


def _changes(pairs: Mapping[str, Sequence[float | None]], refs: Sequence[str]) -> Table:
    def change(before: float | None, after: float | None) -> str:
        if before is None or after is None or before == after:
            return ""
        return "+" * (after > before) + number(after - before)

    rows = [(key, *map(number, pair), change(*pair)) for key, pair in pairs.items()]
    return Table(rows, ("", *refs, "change"), right=(1, 2, 3))


def champion_history(
    name: str, moves: Sequence[Move], marks: Mapping[str, Marks], remark: str = ""
) -> Blocks:
    """`marks` are those of each model that has been champion."""
    champion = moves[-1].model
    yield Paragraph(Span(f"model/{name}@champion is {champion}. {remark}".rstrip(), "strong"))
    yield from (Paragraph(Span(each, "bad")) for each in warnings(champion, marks[champion]))
    yield Section("Moves", [moves_table(moves, marks)])


def moves_table(
    moves: Sequence[Move], marks: Mapping[str, Marks], link: Callable[[str], Text] = str
) -> Table:
    rows = [
        (
            str(move.number),
            when(move.created),
            link(move.model),
            joined(map(badge, words(marks[move.model]))),
            link(move.verdict) if move.verdict else move.how,
            joined(move.reason.split("; ")) if move.verdict else move.reason,
        )
        for move in moves
    ]
    return Table(rows, ("move", "when", "to", "today", "by", "why"), right=[0])
