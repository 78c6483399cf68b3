"""Web crawls: Common Crawl, CC-NEWS and wget's, as WARC, WET or the older ARC."""

from collections.abc import Iterator
from dataclasses import replace

from danlu.errors import InputError
from danlu.io.compression import Stream
from tasks.corpus.readers.captures import ARC_START, Capture, captures_of
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.formats.pdf import PdfReader
from tasks.corpus.readers.formats.word import WordReader
from tasks.corpus.readers.main_text import TOO_DEEP
from tasks.corpus.readers.reader import NOT_AN_ARTICLE, NOT_TEXT, UNREAD, NotDataError, Reader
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
                _screen(record, capture)
            if record.reason:
                yield record
            elif reader := _reader_of_file(capture):
                yield from self._attached(record, capture.body or b"", reader)
            else:
                yield _with_text(record, capture)

    def _attached(self, record: Record, body: bytes, reader: type[Reader]) -> Iterator[Record]:
        """The records of a file that was crawled. Whatever is wrong with it spoils no other."""
        entry = Entry(self.source, self.entry.location, Stream(iter([body])), layers=(self.title,))
        try:
            with entry.opened:
                found = list(reader(entry).records())
        except InputError as error:
            reason = error.reason if isinstance(error, NotDataError) else UNREAD
            found = [Record("", reason=reason, note=error.cause, size=len(body))]
        for part in found:
            position = ", ".join(filter(None, (record.position, part.position)))
            own_id = None if part.position else record.id
            size = part.size and min(part.size, len(body))
            yield replace(
                part, position=position, id=own_id, url=record.url, date=record.date, size=size
            )


class WetReader(WarcReader):
    formats = ("wet",)
    title = "WET"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return super().recognises(entry) and b"\nWARC-Type: conversion" in entry.head

    def choices(self) -> list[str]:
        return []


def _with_text(record: Record, capture: Capture) -> Record:
    try:
        text = capture.text(whole=True)
    except RecursionError:
        return replace(record, reason=BAD_RECORD, note=TOO_DEEP)
    if text is None:
        return replace(record, reason=NOT_TEXT, note=capture.content_type or "no content type")
    return replace(record, text=text)


def _reader_of_file(capture: Capture) -> type[Reader] | None:
    body = capture.body or b""
    if body.startswith(b"%PDF-"):
        return PdfReader
    is_word = "wordprocessingml" in capture.content_type or (capture.url or "").endswith(".docx")
    return WordReader if is_word and body.startswith(b"PK") else None


def _screen(record: Record, capture: Capture) -> None:
    if capture.kind == "revisit":
        record.reason, record.note = NOT_AN_ARTICLE, "a revisit of an earlier capture"
    elif capture.status not in (None, 200, 203):
        record.reason, record.note = NOT_AN_ARTICLE, f"HTTP status {capture.status}"
    elif capture.problem:
        record.reason, record.note = BAD_RECORD, capture.problem
    elif _is_about_the_crawl(capture.url or ""):
        record.reason, record.note = NOT_AN_ARTICLE, "a note for the crawler, or by it"


def _is_about_the_crawl(url: str) -> bool:
    return url.startswith(("metadata:", "dns:")) or url.endswith("/robots.txt")
