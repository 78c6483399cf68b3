"""Reuters-21578, in the SGML in which it is distributed."""

import html
import re
from collections.abc import Iterator

from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import Reader, elements_of
from tasks.corpus.records import Reason, Record


class ReutersReader(Reader):
    formats = ("reuters",)
    title = "Reuters-21578 SGML"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return entry.sample.lstrip().startswith(("<!DOCTYPE lewis", "<REUTERS "))

    def records(self) -> Iterator[Record]:
        for position, markup in elements_of(self.entry, "REUTERS"):
            yield self.oversized(position) if markup is None else _story(position, markup)


def _story(position: str, markup: str) -> Record:
    def found(pattern: str) -> str | None:
        match = re.search(pattern, markup)
        return html.unescape(match[1]).strip() if match else None  # it also drops control codes

    body, title = found("<BODY>([^<]*)"), found("<TITLE>([^<]*)")
    record = Record(position, body or "", found(r'NEWID="(\d+)"'), date=found(r"<DATE>\s*(\S+)"))
    record.details = {"title": title} if title else None
    if body is None:
        record.reason, record.note = Reason.NOT_AN_ARTICLE, "it has no <BODY>"
    return record
