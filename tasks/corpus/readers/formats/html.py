"""A saved web page."""

import re
from collections.abc import Iterator
from typing import Any

from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.main_text import TOO_DEEP, article_of, decode_page, parse_html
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
            yield self.oversized("") if page is None else _article(page)
        except RecursionError:
            yield bad_record("", TOO_DEEP)

    def _page(self) -> str | None:
        if self.source.encoding:
            return self.entry.text()
        page = self.entry.stream.read(self.source.max_record_bytes + 1)
        return decode_page(page) if len(page) <= self.source.max_record_bytes else None


def _article(page: str) -> Record:
    if (tree := parse_html(page, whole=True)) is None:
        return Record("")
    url, date = _first(tree, _URL), _first(tree, _DATE)
    if not date and (match := _DATE_IN_JSON.search(page)):
        date = match[1]
    return Record("", article_of(tree), url=url, date=date)


def _first(tree: Any, path: str) -> str | None:
    return next((value.strip() for value in tree.xpath(path) if value.strip()), None)
