"""Web crawls: Common Crawl, CC-NEWS and wget's, as WARC, WET or the older ARC."""

from collections.abc import Iterator

from tasks.corpus.readers.captures import ARC_START, Capture, captures_of
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import NOT_AN_ARTICLE, NOT_TEXT, Reader
from tasks.corpus.readers.selection import Selection
from tasks.corpus.records import BAD_RECORD, Record


class WarcReader(Reader):
    formats = ("warc",)
    title = "WARC"
    binary = True

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return entry.head.startswith((b"WARC/0.", b"WARC/1.", ARC_START)) or entry.suffix == ".warc"

    def kind(self) -> str:
        return "ARC" if self.entry.head.startswith(ARC_START) else self.title

    def wrapping(self) -> list[str]:
        return list(reversed(self.entry.layers))  # each page has its own encoding

    def choices(self) -> list[str]:
        return ["the main text of each page"]

    def records(self) -> Iterator[Record]:
        selection = Selection.of(self.source)
        for capture in captures_of(self.entry):
            record = Record(capture.position, id=capture.id, url=capture.url, date=capture.date)
            selection.apply(record)  # first, because finding the main text is the slow part
            if not record.reason:
                _add_text(record, capture)
            yield record


class WetReader(WarcReader):
    formats = ("wet",)
    title = "WET"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return super().recognises(entry) and b"\nWARC-Type: conversion" in entry.head

    def choices(self) -> list[str]:
        return []


def _add_text(record: Record, capture: Capture) -> None:
    if capture.kind == "revisit":
        record.reason, record.note = NOT_AN_ARTICLE, "a revisit of an earlier capture"
    elif capture.status not in (None, 200, 203):
        record.reason, record.note = NOT_AN_ARTICLE, f"HTTP status {capture.status}"
    elif capture.problem:
        record.reason, record.note = BAD_RECORD, capture.problem
    elif _is_about_the_crawl(capture.url or ""):
        record.reason, record.note = NOT_AN_ARTICLE, "a note for the crawler, or by it"
    elif (text := capture.text()) is None:
        record.reason, record.note = NOT_TEXT, capture.content_type or "no content type"
    else:
        record.text = text


def _is_about_the_crawl(url: str) -> bool:
    return url.startswith(("metadata:", "dns:")) or url.endswith("/robots.txt")
