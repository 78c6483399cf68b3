"""What WikiExtractor makes of a dump: articles as text, each in a `<doc>` element."""

import html
import re
from collections.abc import Iterator

from tasks.corpus.readers.elements import elements_of
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import NOT_AN_ARTICLE, Reader
from tasks.corpus.records import Record

_ATTRIBUTE = re.compile(r'(\w+)="(.*?)"(?= \w+="|>)')
# Those that it lets through, or writes when it is asked to keep links.
_TAG = re.compile(
    r"</?(?:a|b|br|i|onlyinclude|includeonly|noinclude|nowiki|poem|ref|section|templatestyles)"
    r"(?: \w+=[^<>]*| ?/)?>|__[A-Z]+__"
)


class WikiExtractorReader(Reader):
    formats = ("wikiextractor",)
    title = "WikiExtractor articles"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return bool(re.match(r'\s*<doc id="[^\n]* title="[^\n]*>\s*\n', entry.sample))

    def records(self) -> Iterator[Record]:
        for position, markup in elements_of(self.entry, "doc"):
            yield self.oversized(position) if markup is None else _article(position, markup)


def _article(position: str, markup: str) -> Record:
    opening, _, body = html.unescape(markup.removesuffix("</doc>")).partition("\n")
    given = dict(_ATTRIBUTE.findall(opening[:2000]))
    title = given.get("title", "")
    first, _, rest = body.partition("\n")
    text = _TAG.sub("", rest if first.strip() == title else body).strip()
    record = Record(position, text, given.get("id"), given.get("url"), details={"title": title})
    if not text:
        record.reason, record.note = NOT_AN_ARTICLE, f"{title} has only a title, as redirects do"
    return record
