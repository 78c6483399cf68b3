"""A corpus's funnel, and what was dropped from it."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from danlu.formats.losses import drops, losses
from danlu.wording import percent
from danlu_cli.views.text import heading, number, size, table


def funnel_view(metrics: dict[str, Any]) -> RenderableType:
    def row(count: int, label: str) -> tuple[str, str, str]:
        return number(count), percent(count / max(metrics["records"], 1)), label

    rows = [
        (number(metrics["records"]), "", "records read"),
        *(row(count, f"dropped: {reason}") for reason, count in drops(metrics)),
        row(metrics["held_out"], "held out"),
        row(metrics["kept"], f"kept for training ({size(metrics['bytes'])})"),
    ]
    return table(rows, right=[0, 1])


def losses_view(metrics: dict[str, Any]) -> Iterator[RenderableType]:
    for loss in losses(metrics):
        yield heading(f"Not read in {loss.source}")
        yield from (table([(loss.summary,)]), table(loss.files, right=[1]))


def read_as_view(metrics: dict[str, Any]) -> RenderableType:
    sources = metrics["sources"].items()
    return table([(name, "\n".join(source["read_as"][:3])) for name, source in sources])


def corpus_details(metrics: dict[str, Any]) -> Iterator[RenderableType]:
    counts = ("records", "dropped", "held_out", "kept")
    sources = [
        (name, *(number(source[count]) for count in counts), size(source["bytes"]))
        for name, source in metrics["sources"].items()
    ]
    header = ("", "records", "dropped", "held out", "kept", "text")
    yield from (heading("Sources"), table(sources, header, right=range(1, 6)))
    examples = [
        (reason.replace("_", " "), each["id"], each.get("note") or "", each.get("text") or "")
        for reason, found in metrics["drop_examples"].items()
        for each in found
    ]
    if examples:
        yield from (heading("Some of the dropped"), table(examples))
