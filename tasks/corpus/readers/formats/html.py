"""Web pages: the article on each, without the menus, comments and advertisements around it."""

import codecs
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from danlu.errors import InputError
from danlu.io.decoding import decode_blocks, encoding_of, repair
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import Reader, bad_record
from tasks.corpus.records import Record

_START = re.compile(
    rb"(\xef\xbb\xbf|\s|<\?xml[^>]*>|<!--(?>.*?-->))*+<(!doctype html|html|head|body)\b",
    re.IGNORECASE | re.DOTALL,
)
_URL = "//link[@rel='canonical']/@href | //meta[@property='og:url']/@content"
_DATE = (
    "//meta[@property='article:published_time' or @itemprop='datePublished' or @name='date'"
    " or @name='pubdate' or @name='publishdate']/@content"
)
_DATE_IN_JSON = re.compile(r'"datePublished"\s*:\s*"([^"]+)"')

TOO_DEEP = "its markup is nested past the limit of 2,048 levels"
_CHARSET = re.compile(rb"""(?:charset|<\?xml[^>]*encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# As browsers do: pages that name the small standard use the characters of the large one.
_SUPERSETS = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
# Servers claim these by default, so they are no evidence.
_DEFAULTS = ("utf-8", "ascii", "iso8859-1", "cp1252", "utf-16")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class HtmlReader(Reader):
    formats = ("html",)
    title = "HTML"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        named = entry.suffix in (".html", ".htm", ".xhtml", ".shtml")
        return not entry.is_binary and (named or bool(_START.match(entry.head)))

    def wrapping(self) -> list[str]:
        return list(reversed(self.entry.layers))  # a page may declare any encoding

    def choices(self) -> list[str]:
        return ["its main text"]

    def records(self) -> Iterator[Record]:
        page = self._page()
        try:
            yield self.oversized("") if page is None else _page_record(page)
        except RecursionError:
            yield bad_record("", TOO_DEEP)

    def _page(self) -> str | None:
        if self.source.encoding:
            return self.entry.text()
        page = self.entry.stream.read(self.source.max_record_bytes + 1)
        return decode_page(page) if len(page) <= self.source.max_record_bytes else None


def _page_record(page: str) -> Record:
    if (tree := parse_html(page, whole=True)) is None:
        return Record("")
    url, date = _first(tree, _URL), _first(tree, _DATE)
    if not date and (match := _DATE_IN_JSON.search(page)):
        date = match[1]
    return Record("", _article_of(tree), url=url, date=date)


def _first(tree: Any, path: str) -> str | None:
    return next((value.strip() for value in tree.xpath(path) if value.strip()), None)


def main_text(page: bytes, content_type: str = "", whole: bool = False) -> str:
    """Returns a page's article, which is empty if it has none."""
    return _article_of(parse_html(decode_page(page, content_type), whole))


def decode_page(page: bytes, content_type: str = "") -> str:
    """Decodes a page, and never refuses one for its encoding. Undecodable bytes are left marked."""
    return "".join(decode_blocks([page], "", _page_encoding(page, content_type)))


def _page_encoding(page: bytes, content_type: str) -> str:
    declared = _declared_encoding(content_type.encode(errors="ignore") + b" " + page[:8192])
    try:
        detected = encoding_of(page, "")
    except InputError:
        return declared or "utf-8"
    # A page that was saved again as UTF-8 still declares what it was before.
    return detected if detected.startswith("utf") and not page.isascii() else declared or detected


def _declared_encoding(head: bytes) -> str | None:
    for label in _CHARSET.findall(head):
        with suppress(LookupError, UnicodeError):
            b" ".decode(label.decode(), "replace")  # refuses the codecs that are not for text
            if (name := codecs.lookup(label.decode()).name) not in _DEFAULTS:
                return _SUPERSETS.get(name, name)
    return None


def parse_html(page: str, whole: bool = False) -> Any:
    """Returns an lxml tree, or None if there is nothing in the page.

    A page ends early where it is nested too deeply, and with `whole` that is a RecursionError.
    """
    from lxml import etree, html

    # Old pages leave hundreds of tags open. Without `huge_tree`, all past the 256th would be lost.
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    try:
        tree = html.document_fromstring(_NOT_IN_XML.sub(" ", repair(page)[0]).encode(), parser)
    except etree.ParserError:
        return None
    if whole and any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise RecursionError
    if tree.xpath("/*" * 256):  # finding the main text takes time in proportion to the depth
        for wrapper in tree.xpath("/*" * 16 + "//*[*/*/*/*/*/*/*/*]"):
            wrapper.tag, wrapper.text = "unwrapped", f" {wrapper.text or ''}"
        etree.strip_tags(tree, "unwrapped")
    return tree


def _article_of(tree: Any) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SOCKS support")  # for its downloader, which is not used
        from trafilatura import extract

    if tree is None:
        return ""
    links = {" ".join(link.text_content().split()) for link in tree.iter("a")}
    text = extract(tree, fast=True, include_comments=False) or ""
    # A line that is only a link is a menu or a teaser that trafilatura let through.
    return "\n".join(line for line in text.split("\n") if line.removeprefix("- ") not in links)
