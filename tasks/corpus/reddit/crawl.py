"""What the fetcher brings, kept in the workspace as WARC files, so no link is visited twice."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from string import punctuation
from urllib.parse import quote

from warcio import StatusAndHeaders, WARCWriter

from danlu.io.store import Checksum, Store
from danlu.recipe.sources import Source
from danlu.storage import digest_of
from danlu.text.urls import canonical_url
from tasks.corpus.reddit.client import Response
from tasks.corpus.reddit.fetcher import Visit, fetch_all
from tasks.corpus.reddit.pages import Archive, Page
from tasks.corpus.reddit.selection import LinkSelection
from tasks.corpus.reddit.settings import fetch_settings
from tasks.corpus.reddit.shuffle import KeyRange, slot_of

_PIECE_BYTES = 32_000_000
# A piece is closed after a tenth of the time so far, within these bounds. A killed crawl thus
# loses little of its work, and a long one leaves few files.
_PIECE_SECONDS = (1.0, 600.0)


@dataclass(frozen=True)
class Crawl:
    """A piece is named FIRST-LAST-BYTES-DIGEST, after the slots of its links and its content."""

    source: Source
    folder: Store

    @property
    def terms(self) -> str:
        """A digest of all that could make a failed link succeed."""
        targets = {"domains", "exclude_domains", "standard_exclusions", "exclude_extensions"}
        return digest_of(fetch_settings(self.source), self.source.model_dump(include=targets))

    def pieces(self, slots: KeyRange) -> list[Archive]:
        names = (name.removesuffix(".parquet") for name in self.folder.names("index"))
        return [self._piece(name) for name in names if _may_hold(name, slots)]

    def fetch(self, links: Sequence[str]) -> None:
        assert self.source.fetch
        recorder = _Recorder(self)
        excluded = LinkSelection(self.source).refusal_of_url
        try:
            fetch_all(links, self.source.fetch, excluded, recorder.add)
        finally:
            recorder.close_piece()

    def commit(self, warc: bytes, pages: dict[str, Page]) -> None:
        slots = [slot_of(url) for url in pages]
        digest = digest_of(Checksum.of(warc).sha256, sorted(pages), self.terms)
        piece = self._piece(f"{min(slots)}-{max(slots)}-{len(warc)}-{digest}")
        if warc:
            self.folder.write(piece.name, warc)
        piece.write_index(pages)

    def _piece(self, key: str) -> Archive:
        name, size = f"{key}.warc.gz", int(key.split("-")[2])
        return Archive(name, self.folder.locate(name), size, key, self.folder / "index")


def _may_hold(piece: str, slots: KeyRange) -> bool:
    first, last, *_ = piece.split("-")
    return first <= slots[1] and slots[0] <= last


class _Recorder:
    def __init__(self, crawl: Crawl) -> None:
        self._crawl, self._terms = crawl, crawl.terms
        self._warc, self._pages = BytesIO(), dict[str, Page]()
        self._started = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, visit: Visit) -> None:
        if not self._pages:
            shortest, longest = _PIECE_SECONDS
            lifetime = min(max(shortest, (time.monotonic() - self._started) / 10), longest)
            self._timer = asyncio.get_running_loop().call_later(lifetime, self.close_piece)
        if visit.refusal:
            page = Page(visit.link, *visit.refusal, self._terms)
        else:
            page = Page(str(visit.responses[-1].url))
        self._pages[canonical_url(visit.link)] = page
        for response in visit.responses:
            _write_response(self._warc, response)
        if self._warc.tell() > _PIECE_BYTES:
            self.close_piece()

    def close_piece(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._pages:
            self._crawl.commit(self._warc.getvalue(), self._pages)
        self._warc, self._pages = BytesIO(), {}


def _write_response(warc: BytesIO, response: Response) -> None:
    # The body is stored decompressed, so the headers that described its transfer are left out.
    fields = {
        "Content-Type": response.content_type,
        "Content-Length": str(len(response.body)),
        "Location": response.location,
    }
    headers = [(name, _ascii(value)) for name, value in fields.items() if value]
    status = f"{response.status} {'OK' if response.status == 200 else 'Redirect'}"
    writer = WARCWriter(warc, gzip=True)
    record = writer.create_warc_record(
        str(response.url),
        "response",
        payload=BytesIO(response.body),
        length=len(response.body),
        http_headers=StatusAndHeaders(status, headers, protocol="HTTP/1.1"),
    )
    writer.write_record(record)


def _ascii(header: str) -> str:
    return quote(header, safe=punctuation + " ", errors="surrogateescape")
