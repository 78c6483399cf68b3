import io
import math
import re
from html import unescape
from xml.etree import ElementTree

import lxml.html
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from danlu.display import blocks as b
from danlu.display import charts, html, markdown, terminal

as_html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
pieces = [*"\\`*_[]()<>&!|~#$-+=.:@ \n1a鲁", "http://", "www.", "<img src=x>", "```", "&amp;"]
documents = st.lists(st.sampled_from(pieces), max_size=12).map("".join).filter(str.strip)

HOSTILE = '<i>"鲁"</i>[red]*a*|$b$'


def shown(markup):
    markup = markup.replace("<!---->", "")
    assert "<" not in markup
    return unescape(markup)


def on_screen(blocks):
    screen = io.StringIO()
    Console(file=screen, width=200).print(terminal.render(blocks))
    return screen.getvalue()


def text_of(markup):
    page = lxml.html.fragment_fromstring(markup, create_parent=True)
    assert not page.xpath("//i | //em | //a[@href != '#there']")
    return page.text_content()


READERS = {
    "terminal": on_screen,
    "markdown": lambda blocks: text_of(as_html(markdown.render(blocks))),
    "html": lambda blocks: text_of(html.render(blocks)),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("block", "times"),
    [
        (b.Paragraph([HOSTILE, " ", b.badge(HOSTILE), " ", b.Span(HOSTILE, link="there")]), 3),
        (b.Bullets([HOSTILE]), 1),
        (b.Lines([HOSTILE]), 1),
        (b.Facts([(HOSTILE, b.joined([HOSTILE, HOSTILE])), (HOSTILE, None)]), 3),
        (b.Table([[HOSTILE, b.badge(HOSTILE)]], [HOSTILE, ""]), 3),
        (b.Table([[HOSTILE, b.badge(HOSTILE)]], [HOSTILE, ""], wraps=False), 3),
        (b.Quote(HOSTILE, HOSTILE, HOSTILE), 3),
        (b.Section(HOSTILE, [b.Section(HOSTILE, [b.Paragraph("a")], fold="closed")]), 2),
        (b.Section(HOSTILE, [b.Table([]), b.Section("a", [b.Paragraph("")])]), 0),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_renderer_shows_the_same_text_as_text(read, block, times):
    assert read([block]).count(HOSTILE) == times


@given(documents)
@example("![a](http://a.example/b.png)")
@example("1. not a list")
@example("://a")
def test_markdown_keeps_text_as_text_in_a_paragraph_and_in_a_cell(document):
    expected, paragraph = " ".join(document.split()), markdown.render([b.Paragraph(document)])
    assert shown(re.fullmatch("<p>(.*)</p>\n", as_html(paragraph))[1]) == expected
    table = markdown.render([b.Table([(document, "last")], ("a", "b"))])
    cells = re.findall("<td[^>]*>(.*)</td>", as_html(table))
    assert [shown(cell) for cell in cells] == [expected, "last"]


def test_a_long_table_says_what_it_leaves_out():
    table = b.Table([[f"row {n}"] for n in range(250)], brief=20)
    assert on_screen([table]).count("row") == 20 and "and 230 more" in on_screen([table])
    assert markdown.render([table]).endswith("| row 199 |\n\nAnd 50 more.")


def test_a_graph_cannot_close_its_own_fence():
    graph = b.Graph([b.Node("a", "a\n```\n# b")], [])
    assert as_html(markdown.render([graph])).count("<") == 4  # <pre><code> and their ends


@pytest.mark.parametrize(
    ("points", "drawn"),
    [
        ([], 0),
        ([(1, 0)], 1),
        ([(1, 2), (2, math.nan), (3, 2), (4, None)], 2),
        ([(n, n % 2 * n) for n in range(900)], 300),
    ],
)
def test_a_chart_is_well_formed_whatever_its_points_and_its_text_stays_text(points, drawn):
    series = b.Series("a < $b$", {'_<损失> & "\x00"': points})
    chart = ElementTree.fromstring(charts.line_chart(series))
    texts = {each.text.strip() for each in chart.findall(".//{*}text")}
    assert "a < $b$" in texts
    assert ('_<损失> & " "' in texts) == bool(drawn)
    assert len(charts.thinned(charts.finite(points), 300)) == drawn
    assert ("损失" in on_screen([series])) == bool(drawn)
