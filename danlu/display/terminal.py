"""Blocks in a terminal, by way of Rich."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import rich.table
import rich.text
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style

from danlu.display import blocks as b
from danlu.display.charts import finite, thinned
from danlu.wording import number

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES: dict[b.Tone, str] = {
    "plain": "",
    "strong": "bold",
    "quiet": "not bold dim",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
    "note": "cyan",
    "champion": "bold yellow",
    "match": "bold",
}
_INDENT, _PIPED_WIDTH = "  ", 110
_SPARKS, _SPARK_WIDTH = "▁▂▃▄▅▆▇█", 30
_MAX_DEPTH = 10  # a line of retrains goes on from the margin, instead of off the screen


def show(blocks: b.Blocks, stderr: bool = False) -> None:
    console(stderr).print(render(blocks), crop=False)


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(
        file=stream,
        width=None if stream.isatty() else _PIPED_WIDTH,
        markup=False,  # brackets in a user's text are only brackets
        highlight=False,
        emoji=False,
        force_jupyter=False,
    )


def render(blocks: b.Blocks) -> RenderableType:
    return Group(*_rendered(blocks, ""))


def printable(text: str) -> str:
    """A document may hold escape codes; the terminal must show them and not obey them."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _rendered(blocks: b.Blocks, indent: str) -> Iterator[RenderableType]:
    """A blank line parts the blocks, except within a run of paragraphs, quotes or facts."""
    last: b.Block | None = None
    for block in b.visible(blocks):
        is_run = type(block) is type(last) and isinstance(block, b.Paragraph | b.Quote | b.Facts)
        if last and not is_run:
            yield ""
        yield from _block(last := block, indent)


def _block(block: b.Block, indent: str) -> Iterator[RenderableType]:
    match block:
        case b.Section():
            yield _indented(_text(block.title, "bold"), indent)
            yield from _rendered(block.blocks, indent + _INDENT)
        case b.Paragraph(text):
            yield _indented(_text(text), indent)
        case b.Bullets(items):
            yield _table(b.Table([("-", item) for item in items]), indent)
        case b.Lines(lines):
            yield _unwrapped([indent, *b.spans(line)] for line in lines)
        case b.Facts():
            rows = [(b.Span(label, "quiet"), value) for label, value in block.rows]
            yield _table(b.Table(rows, wraps=block.wraps), indent)
        case b.Table():
            yield _table(block, indent)
            if block.brief and (more := len(block.rows) - block.brief) > 0:
                yield f"{indent}and {more:,} more; --json lists all"
        case b.Quote(text, source, note):
            lead = [b.Span(source, "strong"), b.Span(note and f"({note})", "quiet")]
            yield _table(b.Table([(b.Span(">", "quiet"), b.joined([*lead, text], " "))]), indent)
        case b.Series():
            yield _table(b.Table([*_sparklines(block)], [block.title, "", ""]), indent)
        case b.Image():
            yield _unwrapped([[indent, block.location]])
        case b.Graph():
            yield _unwrapped([indent, *line] for line in _tree(block))


def _styled(text: b.Text) -> Iterator[tuple[str, str]]:
    for span in b.spans(text):
        shown, style = printable(span.text), _STYLES[span.tone]
        if span.shape == "highlight":
            style = f"bold {'white' if span.tone == 'bad' else 'black'} on {style}"
        yield f"«{shown}»" if span.tone == "match" else shown, style


def _text(text: b.Text, style: str = "") -> rich.text.Text:
    return rich.text.Text.assemble(*_styled(text), style=style)


def _indented(content: RenderableType, indent: str) -> RenderableType:
    return Padding(content, (0, 0, 0, len(indent)), expand=False) if indent else content


def _table(table: b.Table, indent: str) -> RenderableType:
    rows = table.rows[: table.brief]
    if not table.wraps:
        header = [[b.Span(title, "quiet") for title in table.header]] if table.header else []
        return _unwrapped(_aligned([*header, *rows], table.right, indent))
    columns = (
        rich.table.Column(
            _text(title), justify="right" if place in table.right else "left", overflow="fold"
        )
        for place, title in enumerate(table.header or [""] * len(rows[0]))
    )
    grid = rich.table.Table(
        *columns, box=None, show_header=any(table.header), header_style="dim", pad_edge=False
    )
    for row in rows:
        grid.add_row(*map(_text, row))
    return _indented(grid, indent)


def _aligned(
    rows: Sequence[Sequence[b.Text]], right: Sequence[int], indent: str
) -> Iterator[b.Text]:
    texts = [[b.plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    for row, own in zip(rows, texts, strict=True):
        line: list[str | b.Span] = []
        pending = indent  # neighbours without a style go as one piece, which is faster to print
        for place, cell in enumerate(row):
            room = " " * (widths[place] - _width(own[place]))
            before, after = (room, "  ") if place in right else ("", room + "  ")
            if isinstance(cell, str):
                pending += before + cell + after
            else:
                line += [pending + before, *b.spans(cell)]
                pending = after
        yield [*line, pending.rstrip()]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _unwrapped(lines: Iterable[b.Text]) -> RenderableType:
    """Rich's own tables and trees would take seconds over thousands of lines."""
    segments = []
    for line in lines:
        for text, style in _styled(line):
            segments.append(Segment(text, Style.parse(style) if style else None))
        segments.append(Segment.line())
    return Segments(segments)


def _sparklines(series: b.Series) -> Iterator[tuple[str, str, str]]:
    lines = {name: finite(points) for name, points in series.lines.items()}
    everything = [y for points in lines.values() for _, y in points] or [0]
    low, step = min(everything), (max(everything) - min(everything) or 1) / (len(_SPARKS) - 1)
    for name, points in lines.items():
        if points:
            sparks = (_SPARKS[round((y - low) / step)] for _, y in thinned(points, _SPARK_WIDTH))
            yield name, "".join(sparks), f"{number(points[0][1])} to {number(points[-1][1])}"


def _tree(graph: b.Graph) -> Iterator[list[b.Span]]:
    """Each node once, under the one that it names."""
    branches: dict[str | None, list[b.Node]] = defaultdict(list)
    for node in graph.nodes:
        branches[node.under].append(node)
    roots = branches[None]
    for top in roots:  # which grows as a deep branch is put off
        if top is not roots[0]:
            yield []
        stack: list[tuple[b.Node | b.Text, str, str]] = [(top, "", "")]
        while stack:
            item, lead, indent = stack.pop()
            line = [b.Span(lead, "quiet")]
            if not isinstance(item, b.Node):
                yield line + b.spans(item)
                continue
            title = b.Span(item.title, "strong" if item.marks else "plain")
            if branches[item.key] and len(indent) >= 4 * _MAX_DEPTH:
                roots.append(item)
                yield [*line, title, b.Span("  continued below", "quiet")]
                continue
            label = [title, *map(b.badge, item.marks), b.Span(item.note, "quiet")]
            yield line + b.spans(b.joined(label, "  "))
            children: list[b.Node | b.Text] = [*item.details, *branches[item.key]]
            for place, child in enumerate(reversed(children)):
                branch, trunk = ("├── ", "│   ") if place else ("└── ", "    ")
                stack.append((child, indent + branch, indent + trunk))
