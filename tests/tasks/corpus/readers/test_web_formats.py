"""HTML, WARC and WET."""

import gzip
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from tasks.corpus.readers.formats.html import main_text
from tests.support import prose
from tests.tasks.corpus.readers.documents import docx, lines, paragraph, pdf

ARTICLE = f"{prose(1)}\n{prose(2)}"


def page(text=ARTICLE, head=""):
    menu = '<nav><a href="/">Home</a> <a href="/a">About</a></nav>'
    article = "".join(f"<p>{paragraph}</p>" for paragraph in text.split("\n"))
    body = f"{menu}<article>{article}</article><footer>All rights reserved</footer>"
    return f"<!DOCTYPE html><html><head>{head}<script>track()</script></head><body>{body}</body>"


def record(kind, block, url="http://news.org/a", date="2016-09-01", content_type="text/plain"):
    headers = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: {content_type}\r\n"
        f"WARC-Date: {date}T00:00:00Z\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return headers.encode() + block + b"\r\n\r\n"


def response(body=None, status="200 OK", headers="Content-Type: text/html", **keys):
    block = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + (body or page().encode())
    return record("response", block, content_type="application/http", **keys)


def test_a_saved_page_gives_its_article_address_and_date(files):
    head = (
        '<link rel="canonical" href="https://news.org/a">'
        '<meta property="article:published_time" content="2019-11-20T06:35:39Z">'
    )
    (saved,) = files.read("nameless", page(head=head))
    assert (saved.text, saved.url, saved.date[:10]) == (ARTICLE, "https://news.org/a", "2019-11-20")


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        ("朱镕基说，今天的天气很好，我们可以去公园散步。", "gbk", "gb2312"),
        ("朱镕基说，今天的天气很好，我们可以去公园散步。", "utf-8", "gb2312"),
        ("今天的天氣很好，我們可以去公園散步。", "big5", "utf-8"),
        ("今日は天気がいいですね。公園に行きました。", "shift_jis", "shift_jis"),
        ("It’s a fine day for the café.", "cp1252", "base64"),
    ],
)
def test_a_page_is_decoded_whatever_it_declares(files, text, encoding, declared):
    content = page(text * 20, f'<meta charset="{declared}">').encode(encoding)
    assert files.texts("a.html", content) == [text * 20]


@pytest.mark.parametrize("content", [b"", b"<html>", b"<!-- -->", b"<div>" * 10**4])
def test_a_page_without_an_article_has_no_text(content):
    assert main_text(content) == ""


def test_tags_that_are_never_closed_cut_no_page_short(files):
    def old_page(count):
        return "<html>" + "".join(f"<div>Entry {n} of the log is here.<br>" for n in range(count))

    assert files.texts("a.html", old_page(400))[0].count("Entry") == 400
    for name, content in (
        ("a.html", old_page(2100)),
        ("a.warc", response(old_page(2100).encode())),
    ):
        (refused,) = files.read(name, content)
        assert (refused.reason, "nested" in refused.note) == ("bad_record", True)


def test_every_capture_has_a_fate(files):
    packed = gzip.compress(page().encode())
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed)
    coded = "Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked"
    captures = [
        (response(), ARTICLE),
        (response(chunked, headers=coded), ARTICLE),
        (response(b"Plain.", headers="Content-Type: text/plain"), "Plain."),
        (response(status="404 Not Found"), "not_an_article"),
        (response(b"GIF89a", headers="Content-Type: image/gif"), "not_text"),
        (response(pdf(lines(["A report."])), headers="Content-Type: text/html"), "A report."),
        (response(b"%PDF-1.4", headers="Content-Type: application/pdf"), "unread"),
        (response(docx(paragraph("A memo.")), url="http://news.org/a.docx"), "A memo."),
        (response(b"a" * 10**5), "bad_record"),
        (response(gzip.compress(b"a" * 10**6), headers=coded), "bad_record"),
        (response(date="2016-08-31"), "outside_dates"),
        (response(url="http://blog.org/news.org"), "outside_domains"),
    ]
    content = b"".join(gzip.compress(record("request", b"GET /") + raw) for raw, _ in captures)
    keys = {"since": "2016-09", "domains": ["news.org"], "max_record_bytes": 10**4}
    assert files.texts("crawl.gz", content, **keys) == [fate for _, fate in captures]


CODINGS = {
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "deflate": zlib.compress,
    "Deflate": lambda body: zlib.compress(body, wbits=-15),
    "gzip, br": lambda body: brotli.compress(gzip.compress(body)),
    "none": zstandard.compress,
}


def coded(body, coding):
    return response(body, headers=f"Content-Type: text/html\r\nContent-Encoding: {coding}")


@pytest.mark.parametrize("coding", CODINGS)
def test_a_content_encoding_is_undone_within_the_limit(files, coding):
    text, pack = "山下的小学新修了一座操场，孩子们下课以后都在那里踢球。", CODINGS[coding]
    body = page(text).encode()
    content = b"".join(coded(each, coding) for each in (pack(body), body, pack(body * 10**4)))
    assert files.texts("a.warc", content, max_record_bytes=10**5) == [text, text, "bad_record"]


@pytest.mark.parametrize("coding", ["br", "zstd", "dcb"])
def test_a_body_that_cannot_be_decoded_is_a_bad_record(files, coding):
    body = b"\x28\xb5\x2f\xfd" * (coding == "zstd") + b"\xff\x01" + page().encode()
    assert files.texts("a.warc", coded(body, coding)) == ["bad_record"]


def test_a_page_that_is_served_as_plain_text_is_still_a_page(files):
    assert files.texts("a.warc", response(headers="Content-Type: text/plain")) == [ARTICLE]


def test_arc_is_read_as_warc_is(files):
    def arc(url, block):
        return f"{url} 192.0.2.7 20040607080910 text/html {len(block)}\n{block}\n"

    content = arc("filedesc://a.arc", "1 0 Us\nURL IP-address Archive-date Content-type Length\n")
    content += arc("http://news.org/a", f"HTTP/1.0 200 OK\r\n\r\n{page()}")
    (read,) = files.read("a", content)
    assert (read.text, read.url, read.id) == (ARTICLE, "http://news.org/a", None)
    assert (read.date[:10], files.describe("a", content)[:3]) == ("2004-06-07", "ARC")
    with pytest.raises(InputError, match="truncated"):
        files.read("a", content[:-20])


def test_a_page_may_go_by_its_url(files):
    assert files.read("a.warc", response(), id_field="url")[0].id == "http://news.org/a"


WET = [record("conversion", f"第{n}页\n正文".encode()) for n in range(2)]


def test_wet_is_text_already(files):
    assert files.describe("a", b"".join(WET)) == "WET"
    assert files.texts("a", b"".join(WET)) == ["第0页\n正文", "第1页\n正文"]


@given(st.integers(1, len(WET[1]) - 5))
def test_a_crawl_cut_inside_a_record_is_refused(files, length):
    with pytest.raises(InputError, match="truncated"):
        files.read("cut.wet", WET[0] + WET[1][:length])
