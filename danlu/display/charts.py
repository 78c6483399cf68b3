"""Drawings as SVG, by matplotlib, which is imported only when something is drawn.

Text stays text, so the reader's own fonts show any script.
"""

import io
import math
import re
import threading
import unicodedata
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from danlu.display import blocks as b

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, QUIET, RULE = "#1f2328", "#57606a", "#e6e3dc"
# Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
NODE_COLOURS: dict[b.Tone, tuple[str, str]] = {  # fill and outline
    "plain": ("#f4f1ea", "#b9b2a3"),
    "good": ("#eef4fb", "#7fa3cc"),
    "warning": ("#ffffff", "#9a9a9a"),
    "bad": ("#fdecea", "#c0392b"),
    "champion": ("#fff3cd", "#c99700"),
}

_STYLE: Any = {
    "axes.edgecolor": QUIET,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.sans-serif": ["DejaVu Sans", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei"],
    "grid.color": RULE,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "danlu",  # equal figures give equal bytes
    "text.parse_math": False,  # a dollar sign is only that
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_MOST_POINTS, _MOST_DOTS, _MOST_TICKS = 300, 24, 12
_BOX_WIDTH, _BOX_HEIGHT, _COLUMN, _ROW = 104, 32, 122, 46  # of a graph, in points
_BOX_CHARACTERS = 19

_drawing = threading.Lock()  # matplotlib's style is the whole process's


def svg(draw: Callable[["Figure"], object], width: float, height: float) -> bytes:
    """What `draw` puts on a figure of this many inches."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has it
        figure, image = Figure(figsize=(width, height)), io.BytesIO()
        draw(figure)
        figure.savefig(image, format="svg", metadata=_NO_METADATA)
    return image.getvalue()


def data_url(drawing: bytes) -> str:
    """As the source of an image, a drawing can run nothing, whoever made it."""
    return f"data:image/svg+xml;base64,{b64encode(drawing).decode()}"


def label(text: str) -> str:
    """One line, without the characters that XML cannot hold."""
    return _NOT_XML.sub(" ", text)


def text_width(text: str) -> int:
    """In Latin characters. matplotlib cannot measure a glyph that its own font lacks."""
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def finite(points: Sequence[tuple[float, float | None]]) -> list[tuple[float, float]]:
    return [(x, y) for x, y in points if y is not None and math.isfinite(x + y)]


def thinned(points: Sequence[tuple[float, float]], most: int) -> list[tuple[float, float]]:
    """Averaged in runs, if there are too many."""
    width = math.ceil(len(points) / most) or 1
    runs = (points[start : start + width] for start in range(0, len(points), width))
    return [(run[-1][0], sum(y for _, y in run) / len(run)) for run in runs]


def line_chart(series: b.Series) -> bytes:
    lines = {name: thinned(finite(points), _MOST_POINTS) for name, points in series.lines.items()}
    lines = {name: points for name, points in lines.items() if points}
    columns = max(1, 60 // (8 + max(map(text_width, lines), default=0)))
    top = 0.5 + 0.21 * math.ceil(len(lines) / columns)  # inches, for the title and the legend
    height = top + 2.6

    def draw(figure: "Figure") -> None:
        # Margins are fixed, since a layout engine would double the time of each chart.
        axes = figure.add_axes((0.11, 0.55 / height, 0.86, 2.05 / height))
        figure.text(0.02, 1 - 0.28 / height, label(series.title), weight="bold", size=9.5)
        for place, (name, points) in enumerate(lines.items()):
            xs, ys = zip(*points, strict=True)
            marker, colour = "o" * (len(points) <= _MOST_DOTS), COLOURS[place % len(COLOURS)]
            padded = label(name) + " " * (text_width(name) - len(name))
            axes.plot(xs, ys, marker=marker, ms=4, color=colour, label=padded, gid=f"line-{place}")
        if lines:
            corner = (0.01, 1 - 0.33 / height)
            figure.legend(
                handles=axes.lines, loc="upper left", bbox_to_anchor=corner, ncols=columns
            )
        if ticks := list((series.x_ticks or {}).items()):
            shown = dict(ticks[:: math.ceil(len(ticks) / _MOST_TICKS)])
            axes.set_xticks(list(shown), list(shown.values()))
        else:
            axes.locator_params("x", integer=True, nbins=6)
        axes.set_xlabel(label(series.x_label))
        axes.grid(axis="y")

    return svg(draw, 5.6, height)


def node_tone(node: b.Node) -> b.Tone:
    tone = b.badge(node.marks[0]).tone if node.marks else "plain"
    return tone if tone in NODE_COLOURS else "warning"


def column_graph(graph: b.Graph) -> bytes:
    """Nodes go in their order, and a new row begins whenever the next is not further right."""
    columns = [each for each in graph.columns if any(n.column == each for n in graph.nodes)]
    corners, row, reached = {}, 0, -1
    for node in graph.nodes:
        row += (place := columns.index(node.column)) <= reached
        corners[node.key], reached = (2 + place * _COLUMN, 20 + row * _ROW), place
    width, height = (len(columns) - 1) * _COLUMN + _BOX_WIDTH + 4, 24 + row * _ROW + _BOX_HEIGHT

    def draw(figure: "Figure") -> None:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        for place, title in enumerate(columns):
            axes.text(2 + place * _COLUMN, 11, title.upper(), size=7.5, color=QUIET)
        for edge in graph.edges:
            _draw_edge(axes, edge, corners[edge.start], corners[edge.end])
        for node in graph.nodes:
            _draw_node(axes, node, *corners[node.key])

    return svg(draw, width / 72, height / 72)


def _draw_edge(axes: "Axes", edge: b.Edge, start: tuple[int, int], end: tuple[int, int]) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    (x1, y1), (x2, y2) = start, end
    if x1 == x2:
        x, y1 = x1 + _BOX_WIDTH / 2, y1 + _BOX_HEIGHT
        bow = x + (0 if y2 - y1 < _ROW else 0.75 * _BOX_WIDTH)  # round the boxes in between
        points = [(x, y1), (x, y1), (bow, y1 + 9), (bow, y2 - 9), (x, y2)]
    else:
        gap, y1, y2 = _COLUMN - _BOX_WIDTH, y1 + _BOX_HEIGHT // 2, y2 + _BOX_HEIGHT // 2
        middle = x2 - gap / 2
        points = [(x1 + _BOX_WIDTH, y1), (x2 - gap, y1), (middle, y1), (middle, y2), (x2, y2)]
    path = Path(points, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3])
    axes.add_artist(PathPatch(path, fill=False, ec="#9aa3ad", ls="--" if edge.grew else "-"))


def _draw_node(axes: "Axes", node: b.Node, x: int, y: int) -> None:
    from matplotlib.patches import FancyBboxPatch

    fill, outline = NODE_COLOURS[node_tone(node)]
    link = f"#{node.link}" if node.link else None
    shape = "round,pad=0,rounding_size=5"
    box = FancyBboxPatch((x, y), _BOX_WIDTH, _BOX_HEIGHT, shape, fc=fill, ec=outline, url=link)
    axes.add_artist(box)
    axes.text(x + 6, y + 13, _fitted(node.title, -2), size=8, weight="bold", color=INK, url=link)
    axes.text(x + 6, y + 25, _fitted(node.note, 3), size=7.5, color=QUIET, url=link)


def _fitted(text: str, spare: int) -> str:
    """Cut at the start, since a version or a month stands at the end."""
    kept = text
    while text_width(kept) > _BOX_CHARACTERS + spare - (kept != text):
        kept = kept[1:]
    return label(text if kept == text else f"…{kept}")
