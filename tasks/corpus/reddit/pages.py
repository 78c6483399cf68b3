"""WARC files: which pages they hold, and the text of those that are wanted."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage import SourceFile
from danlu.storage.sources import require_unchanged
from danlu.text.urls import canonical_url
from tasks.corpus.readers.captures import Capture, captures_of
from tasks.corpus.records import BAD_RECORD
from tasks.corpus.reddit.fates import Fate
from tasks.corpus.reddit.rows import data_entries
from tasks.corpus.reddit.shuffle import KeyRange, read_rows, slot_of, write_rows

_MAX_REDIRECTS = 20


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
        """The main text at each canonical URL, or None if it is no text.

        Extraction is slow, so it is spent only on pages that someone linked to.
        """
        missing = set(urls)
        for url, capture in _captures(self.location, source):
            if url in missing and not _page_of(capture).reason:
                missing.remove(url)
                yield url, capture.text()


def index_archive(source: Source, archive: Archive) -> None:
    """The first good capture of a page counts. Redirects are followed within the file."""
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
        return replace(page, reason=Fate.HTTP_ERROR, note=f"HTTP {capture.status}")
    if capture.problem:
        return replace(page, reason=BAD_RECORD, note=f"its page: {capture.problem}")
    return page


def _follow(target: str, redirects: Mapping[str, str], pages: Mapping[str, Page]) -> Page:
    for _ in range(_MAX_REDIRECTS):
        url = canonical_url(target)
        if url in pages:
            return pages[url]
        if url not in redirects:
            return Page(target, Fate.NO_PAGE, f"it redirects to {target}, which its file lacks")
        target = redirects[url]
    return Page(target, Fate.TOO_MANY_REDIRECTS, f"more than {_MAX_REDIRECTS}")
