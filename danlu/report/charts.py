"""Charts as SVG text, with no script, font or style from elsewhere."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from danlu.formats.model import HISTORY
from danlu.storage import Artifact

Points = Sequence[tuple[float, float]]

# Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
FONTS = "system-ui, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"

_WIDTH, _LEFT, _RIGHT, _PLOT_HEIGHT, _ROW = 560, 56, 540, 190, 18
_MOST_POINTS, _MOST_DOTS = 300, 24
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def loss_chart(model: Artifact) -> str | None:
    """None for a model with no history, such as an imported one."""
    if HISTORY not in model.manifest.files:
        return None
    rows = [json.loads(line) for line in model.store.read(HISTORY).splitlines()]
    series = {
        name: [(row["step"], row[key]) for row in rows if key in row]
        for name, key in (("training", "loss"), ("validation", "validation_loss"))
    }
    return line_chart(series, f"Loss of {model.ref}", "step") if any(series.values()) else None


def line_chart(
    series: Mapping[str, Points],
    title: str = "",
    x_label: str = "",
    x_ticks: Mapping[float, str] | None = None,
) -> str:
    """A line for each name. Points that are not finite are left out, and many are averaged."""
    lines = {name: _thinned(points) for name, points in series.items()}
    lines = {name: points for name, points in lines.items() if points}
    xs, ys = ([p[axis] for points in lines.values() for p in points] or [0] for axis in (0, 1))
    legend = list(_legend(list(lines)))
    top = 40 + _ROW * (legend[-1][2] + 1 if legend else 0)
    bottom, y_ticks = top + _PLOT_HEIGHT, round_ticks(min(ys), max(ys))
    first, last = min([*xs, *(x_ticks or ())]), max([*xs, *(x_ticks or ())])
    across = x_ticks or {x: _figure(x) for x in round_ticks(first, last) if first <= x <= last}

    def at(x: float, y: float) -> tuple[float, float]:
        rightward = (x - first) / (last - first) if last > first else 0.5
        upward = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        x = _LEFT + 10 + rightward * (_RIGHT - _LEFT - 20)
        return round(x, 1), round(bottom - upward * _PLOT_HEIGHT, 1)

    parts = [svg_text(14, 22, title, 'font-size="14" font-weight="600" fill="#1f2328"')]
    for value in y_ticks:
        y = at(first, value)[1]
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e6e3dc"/>')
        parts.append(svg_text(_LEFT - 8, y + 4, _figure(value), 'text-anchor="end"'))
    for value, label in list(across.items())[:: math.ceil(len(across) / 12) or 1]:
        parts.append(svg_text(at(value, 0)[0], bottom + 18, label, 'text-anchor="middle"'))
    parts.append(svg_text((_LEFT + _RIGHT) / 2, bottom + 36, x_label, 'text-anchor="middle"'))
    for number, (name, left, row) in enumerate(legend):
        colour, y = COLOURS[number % len(COLOURS)], 38 + _ROW * row
        parts.append(f'<path d="M{left} {y}h14" stroke="{colour}" stroke-width="3"/>')
        parts.append(svg_text(left + 19, y + 4, name))
        parts += _line([at(*point) for point in lines[name]], colour)
    height = bottom + 46
    paper = f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="#fff"/>'
    return svg(_WIDTH, height, title, [paper, *parts])


def svg(width: float, height: float, title: str, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{as_xml(title)}" '
        f'font-family="{FONTS}" font-size="12" fill="#57606a">{"".join(parts)}</svg>'
    )


def svg_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{as_xml(text)}</text>' if text else ""


def as_xml(text: str) -> str:
    return escape(_NOT_XML.sub(" ", text))


def text_width(text: str) -> float:
    """About, at 12 pixels. A Chinese character is as wide as it is high."""
    return sum(6.8 if each.isascii() else 12 for each in text)


def _legend(names: list[str]) -> Iterator[tuple[str, float, int]]:
    """Each name with its left edge and its row."""
    left, row = 14.0, 0
    for name in names:
        if left > 14 and left + 19 + text_width(name) > _WIDTH:
            left, row = 14, row + 1
        yield name, round(left), row
        left += 34 + text_width(name)


def _line(points: Points, colour: str) -> Iterator[str]:
    path = " ".join(f"{x},{y}" for x, y in points)
    stroke = f'stroke="{colour}" stroke-width="1.8" stroke-linejoin="round"'
    yield f'<polyline points="{path}" fill="none" {stroke}/>'
    if len(points) <= _MOST_DOTS:
        yield from (f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points)


def _thinned(points: Points) -> Points:
    finite = [(x, y) for x, y in points if y is not None and math.isfinite(x + y)]
    width = math.ceil(len(finite) / _MOST_POINTS) or 1
    runs = (finite[start : start + width] for start in range(0, len(finite), width))
    return [(run[-1][0], sum(y for _, y in run) / len(run)) for run in runs]


def round_ticks(low: float, high: float) -> list[float]:
    """About five round values that span the range."""
    if math.isclose(low, high):
        low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(each * unit for each in (1, 2, 5, 10) if (high - low) / (each * unit) <= 6)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _figure(value: float) -> str:
    for suffix, unit in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= 10 * unit:
            return f"{value / unit:.5g}{suffix}"
    return f"{value:,.6g}"
