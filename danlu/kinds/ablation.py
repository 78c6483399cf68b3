"""An ablation: its metrics hold the comparison, and its files a table and a plot of it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from danlu.display import charts, markdown
from danlu.display.blocks import Block, Blocks, Bullets, Image, Section, Table, Text, badge
from danlu.kinds import Kind
from danlu.storage import Artifact, Registry
from danlu.storage.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TABLE = "table.md"
PLOT = "plot.svg"

_HEADER = ("variant", "mean", "95% interval", "difference", "95% interval", "reading")
_COLOURS = {"better": charts.COLOURS[2], "worse": charts.COLOURS[1], "the reference": charts.INK}
_ROW, _BETWEEN, _CHARACTER = 0.3, 0.75, 0.085  # inches


class Variant(Record):
    """One variant on one measure. It has no mean if none of its runs finished."""

    scores: list[float]  # one a seed
    mean: float | None
    interval: tuple[float, float] | None
    difference: float | None  # from the reference
    difference_interval: tuple[float, float] | None
    reading: str


class Measure(Record):
    name: str
    higher_is_better: bool
    baseline: float | None = None
    variants: dict[str, Variant]

    @property
    def title(self) -> str:
        return f"{self.name} ({'higher' if self.higher_is_better else 'lower'} is better)"

    def rows(self) -> Iterator[list[Text]]:
        places = 2 if self.higher_is_better else 3

        def figure(value: float | None, sign: str = "") -> str:
            return "" if value is None else f"{value:{sign}.{places}f}"

        def between(ends: tuple[float, float] | None, sign: str = "") -> str:
            return " to ".join(figure(end, sign) for end in ends or ())

        for name, each in self.variants.items():
            own = figure(each.mean), between(each.interval)
            relative = figure(each.difference, "+"), between(each.difference_interval, "+")
            yield [name, *own, *relative, badge(each.reading)]


class Ablation(Kind):
    study: str = ""
    title: str = ""
    measures: list[Measure] = []
    notes: list[str] = []

    holds_inputs = True
    key_figure = "study", "{}"

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        blocks = list(self._comparison())
        if PLOT in artifact.manifest.files:
            plot = Image(self.title, artifact.store.read(PLOT), artifact.store.locate(PLOT))
            blocks.append(Section("Plot", [plot]))
        yield Section(f"{artifact.ref}: {self.title}", blocks)

    def details(self, artifact: Artifact) -> Blocks:
        return ()

    def table(self) -> str:
        """What `TABLE` holds."""
        return f"## {markdown.text(self.title)}\n\n{markdown.render(self._comparison())}\n"

    def plot(self) -> bytes:
        """What `PLOT` holds: for each measure, every seed as a dot, and the mean's interval."""
        names = [name for measure in self.measures for name in measure.variants]
        left = 0.3 + _CHARACTER * max(map(charts.text_width, names))
        width = max(left + 5.6, 0.3 + 1.15 * _CHARACTER * charts.text_width(self.title))
        height = 0.75 + _ROW * len(names) + _BETWEEN * len(self.measures)

        def draw(figure: "Figure") -> None:
            def write(top: float, text: str, weight: str = "normal") -> None:
                figure.text(0.15 / width, 1 - top / height, charts.label(text), weight=weight)

            write(0.3, self.title, "bold")
            top = 0.75
            for measure in self.measures:
                tall = _ROW * len(measure.variants)
                write(top - 0.08, measure.title)
                box = left / width, 1 - (top + tall) / height, 3.5 / width, tall / height
                _draw_panel(figure.add_axes(box), measure)
                top += tall + _BETWEEN
            write(height - 0.15, "Small dots are seeds; a bar is the mean's 95% interval.")

        return charts.svg(draw, width, height)

    def _comparison(self) -> Iterator[Block]:
        for measure in self.measures:
            baseline = "" if measure.baseline is None else f"; baseline {measure.baseline:.2f}"
            table = Table([*measure.rows()], _HEADER, right=range(1, 5))
            yield Section(measure.title + baseline, [table])
        yield Bullets(self.notes)


def _draw_panel(axes: "Axes", measure: Measure) -> None:
    for place, variant in enumerate(measure.variants.values()):
        colour = _COLOURS.get(variant.reading, charts.COLOURS[0])
        if variant.interval:
            axes.plot(variant.interval, [place, place], color=colour)
        if variant.mean is not None:
            seeds = [place + 0.3] * len(variant.scores)
            axes.plot(variant.scores, seeds, ".", color=colour, alpha=0.55, mew=0)
            axes.plot(variant.mean, place, "o", color=colour)
        beside = axes.get_yaxis_transform()
        axes.text(1.04, place, variant.reading, color=colour, va="center", transform=beside)
    axes.set_yticks(range(len(measure.variants)), [*map(charts.label, measure.variants)])
    axes.set_ylim(len(measure.variants) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="x")
