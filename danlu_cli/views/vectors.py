"""The summary that ends `danlu embed`."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from danlu_cli.views.run import highlights, stages_view
from danlu_cli.views.text import counted, heading, table, unbroken
from tasks.workflows.embed import Embedded


def vectors_view(embedded: Embedded) -> RenderableType:
    return Group(*_stages(embedded), heading("Vectors"), *_vectors(embedded))


def _stages(embedded: Embedded) -> Iterator[RenderableType]:
    if outcomes := embedded.outcomes:
        yield from (heading("Stages"), stages_view(outcomes), *highlights(outcomes[-1].artifact))


def _vectors(embedded: Embedded) -> Iterator[RenderableType]:
    vectors, description = embedded.vectors, embedded.description
    rows = [
        ("shape", f"{counted(vectors.sentences, 'sentence')} × {vectors.dimensions} dimensions"),
        ("encoder", embedded.encoder),
        (
            "pooling",
            f"the model's own: {own}" if (own := embedded.modules) else description.pooling,
        ),
        ("calibration", description.calibration),
    ]
    if embedded.prompt:
        rows.append(("prompt", repr(embedded.prompt)))
    if vectors.cut:
        rows.append(
            ("cut short", f"{counted(vectors.cut, 'sentence')}, at {vectors.max_length} tokens")
        )
    yield from (table(rows), unbroken(vectors.path))
