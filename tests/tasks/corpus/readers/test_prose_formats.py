"""Text, Markdown, books and wikis."""

import json
import textwrap

import pytest

from danlu.errors import InputError
from tasks.corpus.readers.formats.wiki_markup import plain_text
from tests.support import prose

STORIES = [prose(seed) for seed in range(120)]


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ("\n".join(STORIES), "a document a line"),
        ("\n".join([*STORIES[:60], "", *STORIES[60:]]), "a document a line"),
        ("\n\n".join(STORIES), "a document a block"),
        ("\n\n".join(map(textwrap.fill, STORIES)), "a document a block"),
        ("\n\n".join(story.replace(". ", ".\n") for story in STORIES), "a document a block"),
        ("\n\n".join(STORIES[:8]), "one document"),
        (textwrap.fill(" ".join(STORIES)), "one document"),
        ("He told a long\nstory, and then\nhe slept until\nthe sun was up.", "one document"),
        ("\n\n".join(f"{story}\n\n“Yes,” she said." for story in STORIES), "one document"),
        ("\u3000\u3000他走了很远的路，终于到了家。\n" * 200, "one document"),
    ],
    ids=lambda value: value[:18],
)
def test_the_layout_is_found_and_said(files, content, layout):
    assert files.describe("a.txt", content) == f"text, {layout}"


def test_a_text_file_that_is_the_whole_source_is_a_collection(files):
    content = "\n".join(STORIES[:3])
    assert files.texts("few.txt", content) == [content]
    assert files.texts("few.txt", content, path=str(files.folder / "few.txt")) == STORIES[:3]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("file", [("", "a\nb\n \n\nc")]),
        ("line", [("line 2", "a"), ("line 3", "b"), ("line 6", "c")]),
        ("block", [("line 2", "a\nb"), ("line 6", "c")]),
    ],
)
def test_a_given_layout_is_obeyed(files, layout, expected):
    records = files.read("a.txt", "\r\na\r\nb\r\n \r\n\r\nc\r\n", layout=layout)
    assert [(record.position, record.text) for record in records] == expected


def test_an_oversized_block_or_file_is_one_bad_record(files):
    content, limit = "a\n\n" + "long\n" * 9 + "\nb", {"max_record_bytes": 20}
    assert files.texts("a.txt", content, layout="block", **limit) == ["a", "bad_record", "b"]
    assert files.texts("a.txt", content, layout="file", **limit) == ["bad_record"]


def test_a_line_in_another_encoding_is_bad_but_a_stray_byte_is_not(files):
    line = "今天天气很好，我们去公园散步。"
    content = f"{line}\n".encode() * 400 + line.encode("gbk") + b"\n" + line.encode() + b"\xff"
    assert files.texts("a.txt", content, layout="line")[-2:] == ["bad_record", line + "\ufffd"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("<doc>\n<url>http://a.cn</url>\n<content>今天下雨。</content>\n</doc>", "XML"),
        ('\n<div class="post"><p>It rained all day.</p></div>', "HTML"),
        ("{\\rtf1\\ansi It rained all day.\\par}", "RTF"),
        ("% draft\n\\documentclass{book}\nIt rained all day.", "LaTeX"),
        ("From: a@b.org\nContent-Transfer-Encoding: base64\n\nSXQgcmFpbmVkLg==", "MIME"),
        ("1\n00:00:01,000 --> 00:00:02,000\nIt rained all day.", "subtitles"),
    ],
)
def test_markup_with_no_reader_is_not_prose_unless_the_recipe_says_so(files, content, kind):
    (record,) = files.read("notes", content)
    assert (record.text, kind in record.note) == ("", True)
    assert files.texts("notes", content, format="text", layout="file") == [content.strip()]


@pytest.mark.parametrize("text", ["<unk> fell.", "Fine.<br /><b>Go.</b>", "From: Li\n\nHello."])
def test_prose_that_only_resembles_markup_is_read(files, text):
    assert files.texts("notes", text, layout="file") == [text]


def test_markdown_loses_its_markup_and_keeps_its_words(files):
    content = textwrap.dedent("""\
        ---
        title: Tea
        date: 2024-03-01
        ---
        # On *tea*

        See [the guide](http://a.org) ![](cup.png)&amp; `brew()` a List<T>.

        | kind | minutes |
        |---|---|
        | green | 2 |

        <!-- to do -->

        ```python
        steep(*leaves)
        ```
        """)
    (record,) = files.read("tea.md", content)
    assert record.text.split("\n\n") == [
        "On tea",
        "See the guide & brew() a List<T>.",
        "kind | minutes",
        "green | 2",
        "steep(*leaves)",
    ]
    assert (record.date, record.details) == ("2024-03-01", {"title": "Tea"})


VERSE = "The tide is out,\nThe ships are in."
BOOK = f"""The Project Gutenberg EBook of Tides

Title: Tides

*** START OF THIS PROJECT GUTENBERG EBOOK TIDES ***

Produced by volunteers

{textwrap.fill(prose(1))}

{textwrap.indent(VERSE, "    ")}

End of Project Gutenberg's Tides

*** END OF THIS PROJECT GUTENBERG EBOOK TIDES ***
The licence.
"""


def test_a_book_loses_its_wrapper_and_hard_wraps_but_not_its_verse(files):
    (record,) = files.read("1.txt", BOOK.replace("\n", "\r\n"))
    assert (record.text, record.details) == (f"{prose(1)}\n\n{VERSE}", {"title": "Tides"})
    assert files.texts("two.txt", BOOK * 2) == [record.text] * 2


def test_chinese_lines_are_joined_without_a_space(files):
    text = "他走了很远的路，终于到了家。" * 10
    assert files.texts("1.txt", textwrap.fill(text, 30), format="gutenberg") == [text]


def test_a_book_inside_a_record_stays_a_record(files):
    assert files.texts("books", json.dumps({"text": BOOK})) == [BOOK]


def test_wikitext_is_split_at_titles_and_untokenised(files):
    content = (
        ' \n = Tea = \n \n Tea ( a drink ) is " well @-@ known " . \n = = Use = = \n'
        " It has inductance L \n = 1 henry and capacitance C = \n 1 @,@ 000 farads . \n"
        ' = Rice = \n Rice \'s " grown . " \n'
    )
    assert files.texts("wiki.train.raw", content) == [
        'Tea\nTea (a drink) is "well-known".\nUse\n'
        "It has inductance L\n= 1 henry and capacitance C =\n1,000 farads.",
        'Rice\nRice\'s "grown."',
    ]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("'''Tea''' ({{IPA|ti}}) is a [[drink|brew]].<ref>A {{cite}}</ref>", "Tea is a brew."),
        ("[[File:a.jpg|thumb|A [[cup]]]]Hot.[[Category:Tea]][[fr:Thé]]", "Hot."),
        ("Before\n{|\n| a\n{|\n| b\n|}\n|}\nAfter", "Before\nAfter"),
        ("{|\n| never closed\nAfter", "After"),
        ("It is {{convert|5|km|mi}} to {{lang|fr|Paris}}.", "It is 5 km to Paris."),
        ("==Empty==\n==Use==\n* Hot\n==References==\nA book\n===More===\nB", "Use\nHot"),
        ("-{zh-cn:软件;zh-tw:軟體}-是[[程序]]。[[分类:软件]]", "软件是程序。"),
        ("用-{zh-hans:{{lang|en|USB}}盘;zh-hant:{{lang|en|USB}}碟;}-存", "用USB盘存"),
        ("-{H|巨集=>zh-cn:宏;}--{zh-cn:A&amp;B;zh-tw:C}-和-{R|a;b}-", "A&B和a;b"),
        ("A\n{{Squad}}\n|-\n! Name !! Age\n| Li || 30\n|}\nB", "A\nB"),
        ("{|\n| a\n{{end}}\nA\n{{Box\n|k=v\n}}\nB\n{|\n| b\n|}\n<td>c</td>", "A\nB"),
        ("!Kung is a language.", "!Kung is a language."),
        ("{{formatnum:1200}} men, {{convert|6|ft|2|in|m}} tall", "1200 men, 6 ft 2 in tall"),
        ("{{cvt|5|to(-)|7|C|F|0}} {{circa|1500}}{{sfn|Li|2001}}", "5 to 7 °C c. 1500"),
        ("Born {{birth date|1901|03|9}} on {{HMS|Ark|91}}", "Born 9 March 1901 on HMS Ark"),
        ("{{frac|1|2}} of <math>x</math> is {{chem|H|2|O}}", "1/2 of x is H2O"),
        (
            "他（{{bd|1901年|3月9日|1980年|}}）生于{{link-ja|青森|あおもり}}",
            "他（1901年3月9日－1980年）生于青森",
        ),
    ],
)
def test_wiki_markup(markup, text):
    assert plain_text(markup) == text


def page(number, text, extra="<ns>0</ns>"):
    revision = f"<id>99</id><timestamp>2016-0{number}-01T00:00:00Z</timestamp><text>{text}</text>"
    return (
        f"<page><title>A b</title>{extra}<id>{number}</id><revision>{revision}</revision></page>\n"
    )


DUMP = (
    "<mediawiki><siteinfo><base>https://w.org/wiki/Main</base></siteinfo>\n"
    + page(1, "''One''")
    + page(2, "#REDIRECT [[A]]")
    + page(3, "Talk", "<ns>1</ns>")
    + page(4, "&undefined;")
    + page(5, "Five")
    + "</mediawiki>\n"
)


def test_every_page_of_a_dump_has_a_fate(files):
    first, *others = files.read("wiki.xml", DUMP, until="2016-04")
    assert (first.position, first.id, first.text) == ("line 2", "1", "One")
    assert first.url == "https://w.org/wiki/A_b"
    reasons = [record.reason for record in others]
    assert reasons == ["not_an_article", "not_an_article", "bad_record", "outside_dates"]


def test_wikiextractor_files_give_their_articles(files):
    content = (
        '<doc id="7" url="https://w.org/?curid=7" title="R&amp;D">\nR&amp;D\n\n'
        '&lt;templatestyles src="a.css" /&gt;研发是'
        '&lt;a href="x"&gt;工作&lt;/a&gt;，1 &lt; 2。\n</doc>\n'
        '<doc id="8" url="https://w.org/?curid=8" title="RD">\nRD\n\n\n</doc>\n'
    )
    article, redirect = files.read("wiki_00", content)
    assert (article.text, article.id) == ("研发是工作，1 < 2。", "7")
    assert (article.url, article.details) == ("https://w.org/?curid=7", {"title": "R&D"})
    assert redirect.reason == "not_an_article"


def test_a_page_of_unclosed_brackets_is_a_bad_record(files):
    assert files.texts("wiki.xml", DUMP.replace("Five", "{{a|" * 5000))[-1] == "bad_record"


@pytest.mark.parametrize("lost", [13, 30])
def test_a_truncated_dump_is_refused(files, lost):
    with pytest.raises(InputError, match="truncated"):
        files.read("wiki.xml", DUMP[:-lost])


def test_stray_spaces_leave_no_markup_in_the_text(files):
    article = '<doc id="1" url="u" title="Weir"> \nWeir \n \nIt holds the river back. \n</doc> \n'
    assert files.texts("wiki_00", article) == ["It holds the river back."]
    assert files.texts("a.md", "#\xa0Weir\n\n-\xa0Stone") == ["Weir\n\nStone"]
