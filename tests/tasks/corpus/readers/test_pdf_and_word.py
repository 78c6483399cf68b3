import gzip
import io
import textwrap
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from danlu.errors import InputError
from tasks.corpus.readers.formats.pdf.extractor import Glyph, turn_backward_words
from tasks.corpus.readers.formats.pdf.lines import lines_of
from tests.support import prose
from tests.tasks.corpus.readers.documents import PICTURE, docx, lines, paragraph, pdf, run

PARAGRAPHS = [prose(seed, sentences=6) for seed in range(4)]
CHINESE = [
    "春天到了，村里的人把去年留下的种子搬到院子里晾晒，等雨水一过就下田。" * 3 + "年年如此。",
    "秋收以后，大家在祠堂里算账，再商量明年修哪一段水渠、请哪一位师傅。" * 3 + "从不拖延。",
]


def wrapped(paragraphs, width, indent="   "):
    return [
        line for each in paragraphs for line in textwrap.wrap(each, width, initial_indent=indent)
    ]


def blocks(files, content, name="a.pdf"):
    (text,) = files.texts(name, content)
    return text.split("\n\n")


def in_pages(rows, count, header, number):
    size = -(-len(rows) // count)
    return [
        lines([header], y=750)
        + lines(rows[page * size : (page + 1) * size])
        + lines([number.format(page + 7)], x=300, y=40)
        for page in range(count)
    ]


@pytest.mark.parametrize("number", ["{}", "- {} -", "Page {} of 9", "Tides, chapter one, {}"])
def test_sentences_run_on_past_wraps_headers_and_page_numbers(files, number):
    pages = in_pages(wrapped(PARAGRAPHS, 60), 3, "Harbour Review 2024", number)
    assert " ".join(blocks(files, pdf(*pages))) == " ".join(PARAGRAPHS)


def test_chinese_lines_are_joined_without_a_space(files):
    pages = in_pages(wrapped(CHINESE, 20, ""), 3, "乡村年度报告", "第{}页")
    assert blocks(files, pdf(*pages)) == CHINESE


def test_vertical_chinese_is_read_down_and_leftward(files):
    text = CHINESE[0]
    page = b"".join(
        lines([c], 500 - 15 * (n // 30), 700 - 10 * (n % 30)) for n, c in enumerate(text)
    )
    assert blocks(files, pdf(page)) == [text]


def test_radicals_and_ligatures_become_the_characters_that_they_look_like():
    (line,) = lines_of([("\u2f00 \u2ed3 \ufb01n", 0, 0, 50, 10, 0)])
    assert line.text == "一长 fin"


@pytest.mark.parametrize("a_row_at_a_time", [False, True])
def test_columns_are_read_in_order(files, a_row_at_a_time):
    rows = wrapped(PARAGRAPHS[:1], 34)
    half = -(-len(rows) // 2)
    placed = [(72 + 240 * (n // half), 700 - 12 * (n % half), row) for n, row in enumerate(rows)]
    if a_row_at_a_time:
        placed.sort(key=lambda each: -each[1])
    page = lines(["A title that spans both of the columns"], y=740, size=16)
    page += b"".join(lines([row], x, y) for x, y, row in placed)
    assert blocks(files, pdf(page)) == ["A title that spans both of the columns", PARAGRAPHS[0]]


def test_a_narrow_justified_column_is_no_table(files):
    rows = [
        "Ships came from the",
        "Southern Ocean and",
        "Tasman Sea",
        "to wait for a berth",
        "all May.",
    ]
    page = lines([*rows[:2], "Tasman"]) + lines(["Sea"], 168, 676) + lines(rows[3:], y=664)
    assert blocks(files, pdf(page)) == [" ".join(rows)]


def test_a_short_line_of_a_narrow_column_goes_on_in_a_name(files):
    rows = ["Ships came from the", "sea and up the", "Hawkesbury River to", "wait for a berth."]
    assert blocks(files, pdf(lines(rows))) == [" ".join(rows)]


def test_a_last_line_that_recurs_by_chance_is_no_footer(files):
    rows = [
        f"Line {'abcdefgh'[page]}{'abcdefgh'[row]} is here" for page in range(8) for row in range(8)
    ]
    pages = [lines(rows[8 * page : 8 * page + 8]) for page in range(8)]
    for page in (0, 1, 2):
        pages[page] = lines(rows[8 * page : 8 * page + 6]) + lines(["Stir well."], y=616)
    assert " ".join(blocks(files, pdf(*pages))).count("Stir well.") == 3


def test_a_word_that_runs_leftward_is_not_spelt_backward():
    def glyphs(letters, lefts):
        placed = enumerate(zip(letters, lefts, strict=True))
        return [Glyph(c, "" if n else " ", (x, 0, x + 5, 9), n) for n, (c, x) in placed]

    found = glyphs("مالس", [60, 65, 70, 75]) + glyphs("سلام", [45, 40, 35, 30])
    turn_backward_words(found)
    assert "".join(glyph.before + glyph.text for glyph in found) == " سلام سلام"


def test_a_text_that_breaks_no_words_keeps_its_hyphens(files):
    rows = [*wrapped(PARAGRAPHS * 5, 50), "The two of them were the runners-", "up again."]
    pages = [lines(rows[start : start + 50]) for start in range(0, len(rows), 50)]
    assert "runners-up again" in " ".join(blocks(files, pdf(*pages)))


def test_words_on_a_picture_are_read_unless_they_are_a_stamp(files):
    titles = ["Ships are longer.", "We need two berths."]
    slides = [PICTURE + lines([title], y=400, size=24) for title in titles]
    assert blocks(files, pdf(*slides)) == titles
    scans = [PICTURE + lines([f"Exhibit {number}"], y=400, size=24) for number in (1, 2)]
    assert files.texts("a.pdf", pdf(*scans)) == ["unread"]


def test_a_hyphen_stays_only_where_it_belongs(files):
    rows = [
        "The harbour has a well-known light, and a har-",
        "bour master who keeps it. He is a well-",
        "known man, and has served the whole Anglo-",
        "Dutch fleet for years without any inter-",
        "ruption.",
    ]
    assert blocks(files, pdf(lines(rows))) == [
        "The harbour has a well-known light, and a harbour master who keeps it. He is a well-known "
        "man, and has served the whole Anglo-Dutch fleet for years without any interruption."
    ]


def test_headings_lists_tables_and_notes_stand_apart_and_a_watermark_is_left_out(files):
    first = lines(["Chapter 1"], y=740, size=16) + lines(["1. Rope", "2. Tar"])
    first += lines(["Port"], y=650) + lines(["Ships"], 300, 650)
    first += lines(["Hull"], y=638) + lines(["12"], 300, 638)
    first += lines(
        ["The fleet sailed at dawn with the wind", "behind it, and by the evening had come"], y=600
    )
    first += lines(["1 Or so the log says."], y=60, size=7)
    first += lines(["DRAFT"], 200, 300, 40, turn=(0.7, 0.7, -0.7, 0.7))
    second = lines(["within sight of land."]) + lines(["Chapter 2"], y=600, size=16)
    assert blocks(files, pdf(first, second)) == [
        "Chapter 1",
        "1. Rope",
        "2. Tar",
        "Port | Ships",
        "Hull | 12",
        "The fleet sailed at dawn with the wind behind it, and by the evening had come within "
        "sight of land.",
        "1 Or so the log says.",
        "Chapter 2",
    ]


PAGE = lines(wrapped(PARAGRAPHS[:1], 60))
LOCK = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>" % (b"o" * 32, b"u" * 32)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", pdf(PICTURE), "no text layer"),
        ("a.pdf", pdf(b"/Form Do " + lines(["Scanned at the office"]), form=PICTURE), "a scan"),
        ("a.pdf", pdf(lines(["\x01\x03\x04\x05 " * 9])), "fonts"),
        ("a.pdf", pdf(PAGE, trailer=LOCK), "password"),
        ("a.pdf", pdf(PAGE, PAGE)[:-200], "truncated"),
        ("a.pdf", pdf(PAGE, copies=20_001), "limit of 20,000 pages"),
        ("a.docx", docx(paragraph("Cut."))[:-30], "truncated"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.docx", docx("<w:sdt>" * 300 + "</w:sdt>" * 300), "nested"),
        ("a.docx", docx("<w:b/>" * 10**6), "elements"),
        ("a.docx", docx("<w:altChunk/>"), "pasted files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_counted_and_says_why(files, name, content, cause):
    (record,) = files.read(name, content)
    assert (record.reason, record.account.unread_bytes) == ("unread", len(content))
    assert cause in record.note


def test_scanned_pages_are_counted_and_blank_ones_are_not(files):
    content = pdf(PICTURE + PAGE, PICTURE, PICTURE, b"")
    text, scans = files.read("a.pdf", content)
    assert (text.text, scans.position, scans.reason) == (PARAGRAPHS[0], "pages 2-3", "unread")
    assert scans.account.unread_bytes == len(content) // 2
    assert files.texts("a.pdf", pdf(b"")) == files.texts("a.docx", docx("")) == ["not_text"]


def test_a_pdf_that_needs_too_much_memory_spoils_no_other(files):
    heavy = pdf(b"/Form Do " * 10**5, form=b"0 0 9 9 re f " * 10**4)
    (record,) = files.read("a.pdf", heavy)
    assert (record.reason, "the limit of" in record.note) == ("unread", True)
    assert blocks(files, pdf(PAGE)) == PARAGRAPHS[:1]


def test_the_limits_on_size_hold(files):
    assert files.texts("a.pdf", pdf(PAGE, copies=9000), max_record_bytes=999) == ["bad_record"]
    assert files.texts("a.docx", docx(paragraph("a" * 1000)), max_record_bytes=999) == [
        "bad_record"
    ]
    with pytest.raises(InputError, match="max_expansion"):
        files.read("a.docx", docx(" " * 65 * 10**6))


def test_threads_read_side_by_side_and_inside_archives(files):
    def read(number):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("a.gz", gzip.compress(pdf(lines([f"Report {number}."]))))
            archive.writestr("b.docx", docx(paragraph(f"Memo {number}.")))
        return files.texts(f"{number}.zip", packed.getvalue())

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read, range(8))) == [[f"Report {n}.", f"Memo {n}."] for n in range(8)]


def test_word_reads_as_it_would_with_every_change_accepted(files):
    struck = "<w:del><w:r><w:delText>旧</w:delText><w:br/></w:r></w:del>"
    body = (
        f"<w:p>{run('价格是')}{struck}<w:ins>{run('十元')}</w:ins>{run('秘密', '<w:vanish/>')}"
        f"<w:moveFrom>{run('移走')}</w:moveFrom>{run('。')}</w:p>"
        f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('Two halves ')}</w:p>{paragraph('join.')}"
    )
    content = docx(body, comments=paragraph("Too dear?"), header1=paragraph("Draft"))
    assert blocks(files, content, "a.docx") == ["价格是十元。", "Two halves join."]


def test_joining_many_paragraphs_of_word_takes_no_longer_than_reading_them(files):
    half = f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('word ' * 140)}</w:p>"
    started = time.process_time()
    assert blocks(files, docx(half * 40_000), "a.docx") == [("word " * 5_600_000).strip()]
    assert time.process_time() - started < 20


def test_word_keeps_tables_text_boxes_and_footnotes_but_no_table_of_contents(files):
    box = f"<w:txbxContent>{paragraph('A box.')}</w:txbxContent>"
    drawing = f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>"
    body = (
        f"<w:p>{run('Prices')}<w:r><w:instrText> PAGEREF _Toc1 </w:instrText></w:r>{run('3')}</w:p>"
        f"{paragraph('Prices')}<w:p>{run('Before and ')}{drawing}{run('after.')}</w:p><w:tbl><w:tr>"
        f"<w:tc>{paragraph('Green')}{paragraph('tea')}</w:tc><w:tc>{paragraph('2')}</w:tc>"
        "</w:tr></w:tbl>"
    )
    assert blocks(files, docx(body, footnotes=paragraph("A note.")), "a.docx") == [
        "Prices",
        "Before and after.",
        "A box.",
        "Green tea | 2",
        "A note.",
    ]


def test_word_reads_no_file_that_an_entity_names(files):
    prolog = f'<!DOCTYPE a [<!ENTITY b SYSTEM "{files.write("other", "Private.").as_uri()}">]>'
    assert "Private" not in str(files.read("a.docx", docx(paragraph("See &b;"), prolog)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test.pdf", "at least three reasons confirming its general feasibility"),
        ("test.pdf", "because chat-optimized LLMs"),
        ("multicolumn.pdf", "Curabitur dictum gravida mauris. Nam arcu libero"),
        ("multicolumn.pdf", "\n\nCzech Republic | 10.7 | 78,866 | Prague | Czech\n\n"),
        ("test.docx", "\n\nAbstract\n\nAutoGen is an open-source framework"),
        ("grayscale-image.pdf", "no text layer"),
        ("libreoffice-writer-password.pdf", "password"),
    ],
)
def test_real_files(files, real_data, name, expected):
    (record,) = files.records(real_data / "office" / name)
    assert expected in (record.note or record.text)
