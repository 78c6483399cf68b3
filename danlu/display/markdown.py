"""Blocks as Markdown, in which text stays text: never a tag, a link, an image or a formula.

A take-down blanks stored pages line by line (`danlu.upkeep`). It knows a quotation by the
`> **id** ` that opens it, and an answer about a document by a heading that ends with the id.
"""

import re
from collections.abc import Iterable, Iterator

from danlu.display import blocks as b
from danlu.display import charts

_MARKUP = re.compile(r"[\\`*_\[\]<>&!|~#$]|^[-+=](?!\d)")
_NUMBERED = re.compile(r"^(\d+)(?=[.)]( |$))")  # as the item of a list would be
# Addresses are linked even when escaped, unless a comment splits them.
_WITHIN_ADDRESS = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)(?=\S*\.[^\W\d])", re.IGNORECASE)
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_MOST_ROWS = 200

# All else goes by its number, so that no name can be read as Mermaid, Markdown or HTML.
_MERMAID_CHARACTER = re.compile(
    r"(?P<plain>[^\W_]|[ /,]|(?<=[^\W_])(?<!www)[._-](?=[^\W_])|@(?=\d+$))|.",
    re.DOTALL | re.IGNORECASE,
)


def render(blocks: b.Blocks, level: int = 3) -> str:
    """`level` is that of the outermost headings."""
    return "\n\n".join(_block(block, level) for block in b.visible(blocks))


def text(given: object) -> str:
    """One line that shows as it is written."""
    line = _BREAKS.sub(" ", str(given)).strip().encode(errors="replace").decode()
    return _WITHIN_ADDRESS.sub("<!---->", _NUMBERED.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", line)))


def flowchart(graph: b.Graph, direction: str = "LR") -> str:
    """In Mermaid."""
    ids = {node.key: f"n{place}" for place, node in enumerate(graph.nodes)}
    lines = [f"flowchart {direction}"]
    for node in graph.nodes:
        marks = [word for word in node.marks if word != "accepted"]
        label = _mermaid_label([node.title, *marks, *node.details])
        lines.append(f'{ids[node.key]}["{label}"]:::{charts.node_tone(node)}')
    for edge in graph.edges:
        lines.append(f"{ids[edge.start]} {'-. grew .->' if edge.grew else '-->'} {ids[edge.end]}")
    for tone, (fill, stroke) in charts.NODE_COLOURS.items():
        lines.append(f"classDef {tone} fill:{fill},stroke:{stroke},color:{charts.INK}")
    return "\n  ".join(lines)


def _block(block: b.Block, level: int) -> str:
    match block:
        case b.Section():
            title = text(b.plain(block.title))
            return f"{'#' * min(level, 6)} {title}\n\n{render(block.blocks, level + 1)}"
        case b.Paragraph():
            return _inline(block.text)
        case b.Bullets(items) | b.Lines(items):
            return "\n".join(f"- {_inline(item)}" for item in items)
        case b.Facts():
            labelled = ((label and f"**{text(label)}:** ", value) for label, value in block.rows)
            return "\n".join(f"- {label}{_inline(value)}" for label, value in labelled)
        case b.Table():
            return "\n".join(_table(block))
        case b.Quote(words, source, note):
            parts: list[b.Text] = [b.Span(source, "strong"), note and f"({note})", words]
            return f"> {_inline(b.joined(parts, ' '))}"
        case b.Series():
            return _image(block.title, charts.line_chart(block))
        case b.Image():
            return _image(block.title, block.svg)
        case b.Graph():
            # Downward, since Prefect shrinks a graph to the width of its narrow column.
            return f"```mermaid\n{flowchart(block, 'TD')}\n```"


def _inline(given: b.Text) -> str:
    def shown(span: b.Span) -> str:
        if span is b.BREAK:
            return "; "
        if not (words := text(span.text)):
            return " " * bool(span.text)
        if span.tone == "match":  # within the marks, bold works whatever stands beside it
            return f"«**{words}**»"
        words = f"**{words}**" if span.tone == "strong" else words
        return " " * span.text[0].isspace() + words + " " * span.text[-1].isspace()

    return "".join(map(shown, b.spans(given))).strip()


def _table(table: b.Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    header = table.header or [""] * len(table.rows[0])
    yield line(map(text, header))
    yield line("--:" if place in table.right else ":--" for place in range(len(header)))
    yield from (line(map(_inline, row)) for row in table.rows[:_MOST_ROWS])
    if (more := len(table.rows) - _MOST_ROWS) > 0:
        yield f"\nAnd {more:,} more."


def _image(title: str, svg: bytes) -> str:
    return f"![{text(title)}]({charts.data_url(svg)})"


def _mermaid_label(lines: Iterable[b.Text]) -> str:
    def spelt(match: re.Match[str]) -> str:
        return match["plain"] or f"#{ord(match[0])};"

    return "<br/>".join(_MERMAID_CHARACTER.sub(spelt, b.plain(line)) for line in lines)
