from argparse import Namespace
from datetime import datetime
from typing import Any

from rich.console import RenderableType

from danlu.lineage.lookups import figures_of, headline, metric_of
from danlu.lineage.marks import words
from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.text import Piece, long_table, marked_together, number, size

_FILTERS = ("name", "status", "since", "until", "metrics")


def call(arguments: Namespace) -> Result:
    filters = {name: getattr(arguments, name) for name in _FILTERS}
    listed = existing_workspace(arguments).ls(arguments.kind, **filters)
    if not listed:
        is_filtered = arguments.kind or any(filters.values())
        return Result([], lambda: "No artifact matches." if is_filtered else "No artifacts.")
    return Result(
        listed, lambda: _view(listed, [*dict.fromkeys(map(metric_of, arguments.metrics))])
    )


def _view(listed: list[dict[str, Any]], metrics: list[str]) -> RenderableType:
    header = [(title, "dim") for title in ("ref", "status", "made", "size", *(metrics or [""]))]
    rows = [_row(each, metrics) for each in listed]
    return long_table([header, *rows], right=range(3, 4 + len(metrics)))


def _row(artifact: dict[str, Any], metrics: list[str]) -> list[Piece]:
    figures = figures_of(artifact["metrics"]) if metrics else {}
    return [
        artifact["ref"],
        marked_together(words(artifact)),
        datetime.fromisoformat(artifact["created"]).astimezone().isoformat(" ")[:16],
        size(artifact["size"]),
        *(
            [number(figures[name]) for name in metrics]
            or [headline(artifact["kind"], artifact["metrics"])]
        ),
    ]
