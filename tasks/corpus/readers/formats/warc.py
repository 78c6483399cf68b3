"""Web crawls: Common Crawl, CC-NEWS and wget's, as WARC, WET or the older ARC.

warcio parses each record, but the loop over them is here: its own takes a truncated file for a
shorter one.
"""

import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import brotli
import zstandard

from danlu.errors import InputError
from danlu.io.compression import BLOCK_BYTES, MAX_LAYERS, Stream, refusing_damage
from danlu.io.decoding import is_binary, repair
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.formats.html import TOO_DEEP, decode_page, main_text
from tasks.corpus.readers.formats.pdf import PdfReader
from tasks.corpus.readers.formats.word import WordReader
from tasks.corpus.readers.reader import NotDataError, Reader, oversized_note
from tasks.corpus.records import Reason, Record, Selection

_ARC_START = b"filedesc://"
_PAGE_KINDS = ("response", "resource", "conversion", "revisit")
_VAGUE_TYPES = ("", "text/plain", "application/octet-stream")
_HTML_START = re.compile(rb"\s*(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--)", re.IGNORECASE)
_CODINGS_BY_START = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_NEVER_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")


@dataclass
class Capture:
    """One page of a crawl, as its server sent it."""

    position: str
    kind: str  # response, resource, revisit, or in a WET file conversion
    id: str | None
    url: str | None
    date: str | None
    content_type: str
    status: int | None = None  # of the HTTP response, if this is one
    redirect: str | None = None  # its Location header
    body: bytes | None = None  # None if it cannot be had, and then `problem` says why
    problem: str | None = None

    def text(self, whole: bool = False) -> str | None:
        """Returns the page's main text, or None if it is neither HTML nor plain text."""
        media_type = self.content_type.partition(";")[0].strip().lower()
        if self.body is None or is_binary(self.body):
            return None
        if "html" in media_type or (media_type in _VAGUE_TYPES and _HTML_START.match(self.body)):
            return main_text(self.body, self.content_type, whole)
        if media_type == "text/plain":
            return repair(decode_page(self.body, self.content_type))[0].strip()
        return None


class WarcReader(Reader):
    formats = ("warc",)
    title = "WARC"
    binary = True

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return (
            entry.head.startswith((b"WARC/0.", b"WARC/1.", _ARC_START)) or entry.suffix == ".warc"
        )

    def kind(self) -> str:
        return "ARC" if self.entry.head.startswith(_ARC_START) else self.title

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
        """Reads a file that was crawled. Whatever is wrong with it spoils no other."""
        entry = Entry(self.source, self.entry.location, Stream(iter([body])), layers=(self.title,))
        try:
            with entry.opened:
                found = list(reader(entry).records())
        except InputError as error:
            reason = error.reason if isinstance(error, NotDataError) else Reason.UNREAD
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
        return replace(record, reason=Reason.BAD_RECORD, note=TOO_DEEP)
    if text is None:
        return replace(
            record, reason=Reason.NOT_TEXT, note=capture.content_type or "no content type"
        )
    return replace(record, text=text)


def _reader_of_file(capture: Capture) -> type[Reader] | None:
    body = capture.body or b""
    if body.startswith(b"%PDF-"):
        return PdfReader
    is_word = "wordprocessingml" in capture.content_type or (capture.url or "").endswith(".docx")
    return WordReader if is_word and body.startswith(b"PK") else None


def _screen(record: Record, capture: Capture) -> None:
    if capture.kind == "revisit":
        record.reason, record.note = Reason.NOT_AN_ARTICLE, "a revisit of an earlier capture"
    elif capture.status not in (None, 200, 203):
        record.reason, record.note = Reason.NOT_AN_ARTICLE, f"HTTP status {capture.status}"
    elif capture.problem:
        record.reason, record.note = Reason.BAD_RECORD, capture.problem
    elif _is_about_the_crawl(capture.url or ""):
        record.reason, record.note = Reason.NOT_AN_ARTICLE, "a note for the crawler, or by it"


def _is_about_the_crawl(url: str) -> bool:
    return url.startswith(("metadata:", "dns:")) or url.endswith("/robots.txt")


# Parsing the file


def captures_of(entry: Entry) -> Iterator[Capture]:
    """Yields the pages of a file, passing over requests and notes about the crawl."""
    from warcio.exceptions import ArchiveLoadFailed
    from warcio.recordloader import ArcWarcRecordLoader

    loader, limit = ArcWarcRecordLoader(verify_http=False), entry.source.max_record_bytes
    layout = "arc" if entry.head.startswith(_ARC_START) else "warc"
    with refusing_damage(entry.place):
        for number in count(1):
            if not (first_line := _next_filled_line(entry)):
                return
            try:
                record = loader.parse_record_stream(entry.stream, first_line, layout, True)
            except ArchiveLoadFailed:
                raise EOFError(f"record {number} does not begin as WARC records do") from None
            block = _block_of(record, number, limit)
            if record.rec_type in _PAGE_KINDS:
                capture = _described(record, number, has_id=layout == "warc")
                if block is None:
                    capture.problem = oversized_note(limit)
                else:
                    _add_payload(capture, block, loader, limit)
                yield capture


def _next_filled_line(entry: Entry) -> bytes:
    while (line := entry.stream.readline()).isspace():
        pass
    return line


def _block_of(record: Any, number: int, limit: int) -> bytes | None:
    block = record.raw_stream.read(limit + 1) if record.length else b""
    size = len(block)
    while record.length and (skipped := record.raw_stream.read(BLOCK_BYTES)):
        size += len(skipped)
    if size != record.length or not record.rec_headers.get_header("Content-Length").isdecimal():
        raise EOFError(f"WARC record {number} is incomplete")
    return block if size <= limit else None


def _described(record: Any, number: int, has_id: bool) -> Capture:
    """Reads a record's headers. ARC has no ids, and warcio would draw one at random."""
    header = record.rec_headers.get_header
    return Capture(
        position=f"record {number}",
        kind=record.rec_type,
        id=header("WARC-Record-ID", "").strip("<>") or None if has_id else None,
        url=header("WARC-Target-URI"),
        date=header("WARC-Date"),
        content_type=record.content_type or "",
    )


def _add_payload(capture: Capture, block: bytes, loader: Any, limit: int) -> None:
    from warcio.bufferedreaders import ChunkedDataReader

    if capture.kind not in ("response", "revisit") or not block.startswith(b"HTTP/"):
        capture.body = block
        return
    payload: Any = io.BytesIO(block)
    response = loader.http_parser.parse(payload)
    status = response.get_statuscode()
    capture.status = int(status) if status.isdecimal() else None
    capture.content_type = response.get_header("Content-Type", "")
    capture.redirect = response.get_header("Location")
    if response.get_header("Transfer-Encoding", "").lower() == "chunked":
        payload = ChunkedDataReader(payload)
    codings = response.get_header("Content-Encoding", "").lower()
    try:
        body = _decoded(payload.read(), re.findall(r"[\w-]+", codings), limit + 1)
    except (ValueError, zlib.error, brotli.error, zstandard.ZstdError):
        capture.problem = f"its content encoding, {codings or 'unstated'}, could not be undone"
        return
    if len(body) > limit:
        capture.problem = oversized_note(limit)
    else:
        capture.body = body


def _decoded(body: bytes, codings: list[str], size: int) -> bytes:
    """Decodes about `size` bytes of a body. Some crawlers have done so, yet keep the header."""
    for _ in range(MAX_LAYERS):
        stated = codings.pop() if codings else None
        evident = [name for start, name in _CODINGS_BY_START.items() if body.startswith(start)]
        if len(body) >= size or not (evident or _NEVER_IN_TEXT.search(body, 0, 1024)):
            break
        match evident[0] if evident else stated:
            case "gzip" if evident:
                body = zlib.decompressobj(31).decompress(body, size)
            case "zstd" if evident:
                frames = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
                body = frames.read(size)
            case "deflate":  # servers differ on whether it has zlib's header
                body = zlib.decompressobj(15 if body[0] & 15 == 8 else -15).decompress(body, size)
            case "br":
                body = brotli.Decompressor().process(body, output_buffer_limit=size)
            case "compress" | "sdch" | "dcb" | "dcz":
                raise ValueError(stated)
        if not body and not evident:
            raise ValueError(stated)
    return body
