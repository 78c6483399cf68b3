"""Where the linked pages are: the recipe's WARC files, and those that the fetcher writes.

Each file is indexed once. What is fetched stays in the workspace, so no link is visited twice.
"""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from string import punctuation
from urllib.parse import quote, urljoin

from warcio import StatusAndHeaders, WARCWriter

from danlu.io.store import Checksum, Store
from danlu.recipe.sources import Source
from danlu.storage import SourceFile, digest_of
from danlu.storage.sources import require_unchanged
from danlu.text.urls import canonical_url
from tasks.corpus.readers.formats.warc import Capture, captures_of
from tasks.corpus.records import Reason
from tasks.corpus.reddit import fetch_settings
from tasks.corpus.reddit.fetcher import Response, Visit, fetch_all
from tasks.corpus.reddit.posts import data_entries
from tasks.corpus.reddit.selection import LinkReason, LinkSelection
from tasks.corpus.reddit.sorted_rows import KeyRange, read_rows, slot_of, write_rows

_MAX_REDIRECTS = 20
_PIECE_BYTES = 32_000_000
# A piece is closed after a tenth of the time so far, within these bounds. A killed crawl thus
# loses little of its work, and a long one leaves few files.
_PIECE_SECONDS = (1.0, 600.0)


@dataclass(frozen=True, slots=True)
class Page:
    """What a crawl found at an address: a page, or the reason why there is none."""

    url: str  # where its redirects end
    reason: str | None = None
    note: str | None = None
    terms: str | None = None  # of the fetch that failed; on others it is tried again


@dataclass(frozen=True)
class Archive:
    """A WARC file and its index, from canonical URL to Page."""

    name: str
    location: str
    size: int
    key: str  # from its content
    indexes: Store
    file: SourceFile | None = None  # unless Danlu's own crawl wrote it

    @property
    def is_indexed(self) -> bool:
        return self.indexes.exists(f"{self.key}.parquet")

    def write_index(self, pages: Mapping[str, Page]) -> None:
        rows = ((slot_of(url), (url, page)) for url, page in pages.items())
        write_rows(self.indexes, f"{self.key}.parquet", rows)

    def look_up(self, urls: Collection[str], slots: KeyRange) -> Iterator[tuple[str, Page]]:
        for url, fields in read_rows(self.indexes, f"{self.key}.parquet", slots):
            if url in urls:
                yield url, Page(**fields)

    def texts(self, urls: Collection[str], source: Source) -> Iterator[tuple[str, str | None]]:
        """Yields the main text at each canonical URL, or None if it is no text.

        Extraction is slow, so it is spent only on pages that someone linked to.
        """
        missing = set(urls)
        for url, capture in _captures(self.location, source):
            if url in missing and not _page_of(capture).reason:
                missing.remove(url)
                yield url, capture.text()


def index_archive(source: Source, archive: Archive) -> None:
    """Indexes the first good capture of each page. Redirects are followed within the file."""
    pages: dict[str, Page] = {}
    redirects: dict[str, str] = {}
    for url, capture in _captures(archive.location, source):
        if capture.redirect and capture.status != 200:
            with suppress(ValueError):
                target = urljoin(capture.url or "", capture.redirect)
                if canonical_url(target) != url:
                    redirects.setdefault(url, target)
        elif url not in pages or pages[url].reason:
            pages[url] = _page_of(capture)
    followed = {url: _follow(target, redirects, pages) for url, target in redirects.items()}
    for url, page in followed.items():
        if url not in pages or (pages[url].reason and not page.reason):
            pages[url] = page
    if archive.file:
        require_unchanged(archive.file)
    archive.write_index(pages)


def _captures(location: str, source: Source) -> Iterator[tuple[str, Capture]]:
    for entry in data_entries(location, source):
        for capture in captures_of(entry):
            if capture.kind != "revisit":  # it only points to an earlier capture
                yield canonical_url(capture.url or ""), capture


def _page_of(capture: Capture) -> Page:
    page = Page(capture.url or "")
    if capture.status not in (None, 200):
        return replace(page, reason=LinkReason.HTTP_ERROR, note=f"HTTP {capture.status}")
    if capture.problem:
        return replace(page, reason=Reason.BAD_RECORD, note=f"its page: {capture.problem}")
    return page


def _follow(target: str, redirects: Mapping[str, str], pages: Mapping[str, Page]) -> Page:
    for _ in range(_MAX_REDIRECTS):
        url = canonical_url(target)
        if url in pages:
            return pages[url]
        if url not in redirects:
            return Page(
                target, LinkReason.NO_PAGE, f"it redirects to {target}, which its file lacks"
            )
        target = redirects[url]
    return Page(target, LinkReason.TOO_MANY_REDIRECTS, f"more than {_MAX_REDIRECTS}")


# Danlu's own crawl


@dataclass(frozen=True)
class Crawl:
    """The fetched pages, in WARC files called pieces.

    A piece is named FIRST-LAST-BYTES-DIGEST, after the slots of its links and its content.
    """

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
    """Writes visits to a piece, and commits it when it is large or old enough."""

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
