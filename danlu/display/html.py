"""Blocks as one HTML page, which has no script and asks for nothing from elsewhere."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby

from danlu.display import blocks as b
from danlu.display import charts
from danlu.version import __version__

SIGNATURE = '<meta name="generator" content="Danlu'  # within the first lines of every page

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
{signature} {version}">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title} · Danlu</title>
<style>{style}</style>
</head>
<body>
<header><span class="seal" lang="zh">丹炉</span><div>{header}</div></header>
<main>{body}</main>
</body>
</html>
"""
# Browsers choose among the shapes of a Han character by the language.
_LANGUAGES = {
    "ja": re.compile("[\u3040-\u30ff]"),
    "ko": re.compile("[\uac00-\ud7af]"),
    "zh": re.compile("[\u3400-\u9fff]"),
}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SIDE_BY_SIDE = {b.Series: "charts", b.Quote: "quotes"}
_LONGEST_UNWRAPPED, _MOST_UNSTACKED = 28, 4  # characters in a cell, and columns on a phone


def page(title: str, header: b.Text, blocks: b.Blocks) -> str:
    whole = _PAGE.format(
        signature=SIGNATURE,
        version=__version__,
        title=escape(title),
        style=files(__package__).joinpath("style.css").read_text("utf-8"),
        header=_inline(header),
        body=render(blocks),
    )
    return _CONTROLS.sub("�", whole)


def render(blocks: b.Blocks, level: int = 1) -> str:
    """`level` is that of the outermost headings."""
    parts = []
    for kind, run in groupby(b.visible(blocks), type):
        shown = "\n".join(_block(block, level) for block in run)
        grid = _SIDE_BY_SIDE.get(kind)
        parts.append(_tag("div", shown, grid) if grid else shown)
    return "\n".join(parts)


def _block(block: b.Block, level: int) -> str:
    match block:
        case b.Section():
            return _section(block, level)
        case b.Paragraph(text):
            return _tag("p", _inline(text))
        case b.Bullets(items):
            return _tag("ul", "".join(_tag("li", _inline(item)) for item in items))
        case b.Lines(lines):
            return _tag("pre", "\n".join(map(_inline, lines)))
        case b.Facts():
            facts = (_tag("dt", escape(k)) + _tag("dd", _inline(v)) for k, v in block.rows)
            pairs = "".join(_tag("div", fact) for fact in facts)
            return _tag("dl", pairs, "tiles" if block.tiles else "facts")
        case b.Table():
            style = "table wide" if len(block.rows[0]) > _MOST_UNSTACKED else "table"
            return _tag("div", _tag("table", "\n".join(_rows(block))), style)
        case b.Quote(text, source, note):
            language = next((k for k, v in _LANGUAGES.items() if v.search(b.plain(text))), "")
            caption = _tag("figcaption", _inline(b.joined([source, note], " · ")))
            return _tag("figure", _tag("q", _inline(text), lang=language, dir="auto") + caption)
        case b.Series():
            return _image(block.title, charts.line_chart(block))
        case b.Image():
            return _image(block.title, block.svg)
        case b.Graph():  # within the page, since an image could have no links
            drawing = charts.column_graph(block).decode().replace(' target="_blank"', "")
            return _tag("div", drawing[drawing.index("<svg") :], "graph")


def _section(section: b.Section, level: int) -> str:
    title = _inline(section.title)
    if section.fold:
        content = _tag("summary", title) + render(section.blocks, level)
        return _tag("details", content, id=section.anchor, open="open" * (section.fold == "open"))
    content = _tag(f"h{min(level, 6)}", title) + render(section.blocks, level + 1)
    return _tag("section", content, id=section.anchor)


def _rows(table: b.Table) -> Iterator[str]:
    """A cell carries its column's title, for a screen so narrow that rows are stacked."""

    def row(tag: str, cells: Sequence[b.Text]) -> Iterator[str]:
        for place, cell in enumerate(cells):
            is_long = len(b.plain(cell)) > _LONGEST_UNWRAPPED
            style = "n" if place in table.right else "wraps" * is_long
            title = table.header[place] if table.header else ""
            yield _tag(tag, _inline(cell), style, **{"data-title": title})

    if any(table.header):
        yield _tag("tr", " ".join(row("th", table.header)))
    yield from (_tag("tr", " ".join(row("td", cells))) for cells in table.rows)


def _inline(text: b.Text) -> str:
    def shown(span: b.Span) -> str:
        if span is b.BREAK:
            return "<br>"
        words = escape(f"«{span.text}»" if span.tone == "match" else span.text)
        if span.link:
            return _tag("a", words, href=f"#{span.link}")
        is_plain = span.tone == "plain"
        return words if is_plain else _tag("span", words, f"{span.shape} {span.tone}")

    return "".join(map(shown, b.spans(text)))


def _image(title: str, svg: bytes) -> str:
    return f'<img alt="{escape(title)}" src="{charts.data_url(svg)}">'


def _tag(name: str, markup: str, style: str = "", **attributes: str) -> str:
    """Attributes are escaped here, and left out if they are empty."""
    given = {"class": style} | attributes
    listed = "".join(f' {key}="{escape(value)}"' for key, value in given.items() if value)
    return f"<{name}{listed}>{markup}</{name}>"
