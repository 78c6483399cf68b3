"""A study's tables, with what a reader must know of them."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.formats.ablation import HEADER, PLOT, table_rows, title_of
from danlu.storage import Artifact
from danlu_cli.views.text import heading, table, unbroken

_STYLES = {"better": "green", "worse": "red"}


def ablation_view(ablation: Artifact) -> RenderableType:
    return Group(*_parts(ablation))


def _parts(ablation: Artifact) -> Iterator[RenderableType]:
    yield heading(f"{ablation.ref}: {ablation.metrics['title']}")
    for measure in ablation.metrics["measures"]:
        baseline = "" if measure["baseline"] is None else f"; baseline {measure['baseline']:.2f}"
        yield heading(title_of(measure) + baseline)
        rows: list[list[str | Text]] = [
            [*row[:-1], Text(row[-1], _STYLES.get(row[-1], "dim"))] for row in table_rows(measure)
        ]
        yield table(rows, HEADER, right=[1, 2, 3, 4])
    yield ""
    yield table([note] for note in ablation.metrics["notes"])
    if PLOT in ablation.manifest.files:
        yield heading("Plot")
        yield unbroken(ablation.store.locate(PLOT))
