"""Joins posts with the other posts of their URL, and with their pages.

Each dump is scanned once, which sorts its posts into candidates and drops. The candidates of all
dumps then meet, one range of hosts at a time.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, islice
from typing import Any

import orjson

from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage import SourceFile, digest_of
from danlu.storage.sources import require_unchanged
from danlu.text.urls import canonical_url
from tasks.corpus.reddit.pages import Archive, Crawl, Page
from tasks.corpus.reddit.posts import Post, read_posts
from tasks.corpus.reddit.selection import LinkReason, LinkSelection
from tasks.corpus.reddit.sorted_rows import KeyRange, read_rows, slot_of, write_rows

_POSTS_PER_RUN = 200_000
_DROPPED = "dropped"
_RUNS = "runs.json"  # written last
_Found = dict[str, tuple[Page, Archive]]  # by canonical URL


# Scanning a dump


@dataclass(frozen=True)
class Dump:
    """A scanned dump: a folder with two files for each run of posts."""

    file: SourceFile
    key: str
    folder: Store

    @classmethod
    def of(cls, file: SourceFile, selection: dict[str, Any], cache: Store) -> "Dump":
        key = digest_of(file.sha256, selection)
        return cls(file, key, cache / "dumps" / key)

    @property
    def is_scanned(self) -> bool:
        return self.folder.exists(_RUNS)

    def runs(self) -> list[tuple[int, int]]:
        """Counts the candidates and the drops in each run."""
        return [(candidates, drops) for candidates, drops in self.folder.read_json(_RUNS)]

    def candidates(self, slots: KeyRange) -> Iterator[tuple[str, Post]]:
        """Yields the posts whose fate depends on others and on pages, with canonical URLs."""
        for run in range(len(self.runs())):
            for url, fields in read_rows(self.folder, f"candidates-{run}.parquet", slots):
                yield url, Post(**fields | {"file": self.file.name})

    def drops(self, run: int) -> Iterator[Post]:
        for fields in read_rows(self.folder, f"drops-{run}.parquet", (_DROPPED, _DROPPED)):
            yield Post(**fields)


def scan_dump(source: Source, dump: Dump) -> None:
    selection, posts, runs = LinkSelection(source), read_posts(dump.file.location, source), []
    for run in count():
        candidates, drops = [], []
        for post in islice(posts, _POSTS_PER_RUN):
            if not post.reason and (refusal := selection.refusal_of_post(post)):
                post.reason, post.note = refusal
            if post.reason:
                drops.append((_DROPPED, post))
            else:
                url = canonical_url(post.url or "")
                candidates.append((slot_of(url), (url, post)))
        if not candidates and not drops:
            break
        write_rows(dump.folder, f"candidates-{run}.parquet", candidates)
        write_rows(dump.folder, f"drops-{run}.parquet", drops)
        runs.append((len(candidates), len(drops)))
    require_unchanged(dump.file)
    dump.folder.write_json(_RUNS, runs)


# Joining a range of hosts


@dataclass(frozen=True)
class Join:
    """All that a task needs to join one range of hosts."""

    source: Source
    dumps: list[Dump]
    archives: list[Archive]
    crawl: Crawl | None
    output: Store


@dataclass
class Group:
    """The posts whose pages are in one archive, or those of one dump that are dropped."""

    archive: Archive | None
    paths: list[str]  # the join's files that hold them
    posts: int = 0
    checksum: int = 0  # a sum over its rows, so it does not depend on how hosts were divided

    def absorb(self, other: "Group") -> None:
        self.paths += other.paths
        self.posts += other.posts
        self.checksum += other.checksum


def join_slots(join: Join, slots: KeyRange) -> dict[str, Group]:
    """Settles every candidate in the range, and writes each under the name of its group."""
    posts_of: dict[str, list[Post]] = defaultdict(list)
    for dump in join.dumps:
        for url, post in dump.candidates(slots):
            posts_of[url].append(post)
    winners = {
        url: won for url, posts in posts_of.items() if (won := _earliest_post(posts, join.source))
    }
    found = _find_pages(join, winners, slots)
    selection = LinkSelection(join.source)
    for url, post in winners.items():
        post.reason, post.note = _refusal(found[url][0] if url in found else None, selection)

    path, rows, groups = f"{slots[0]}.parquet", [], dict[str, Group]()
    for url in sorted(posts_of, key=lambda url: (slot_of(url), url)):
        for post in posts_of[url]:
            page, archive = (None, None) if post.reason else found[url]
            name = f"pages {archive.key}" if archive else f"drops {post.file}"
            row = (page and canonical_url(page.url), post)
            rows.append((name, row))
            checksum = int.from_bytes(sha256(orjson.dumps(row)).digest())
            groups.setdefault(name, Group(archive, [path])).absorb(Group(archive, [], 1, checksum))
    write_rows(join.output, path, rows)
    return groups


def _earliest_post(posts: list[Post], source: Source) -> Post | None:
    """Picks the earliest post for a URL, so later months change nothing. The rest get reasons."""
    posts.sort(key=lambda post: (post.date is None, post.date))
    first = posts[0]
    if source.karma == "summed":
        # Dumps that overlap hold some posts twice.
        karma = sum({post.id or id(post): post.karma or 0 for post in posts}.values())
        if karma < source.min_karma:
            note = f"its URL's scores add up to {karma} (min_karma: {source.min_karma})"
            for post in posts:
                post.reason, post.note = LinkReason.LOW_KARMA, note
            return None
        first.karma = karma
    for post in posts[1:]:
        post.reason = LinkReason.DUPLICATE_URL
        post.note = f"first posted as {first.id or 'a link'} ({first.file}, {first.position})"
    return first


def _find_pages(join: Join, winners: dict[str, Post], slots: KeyRange) -> _Found:
    """Looks in the recipe's own files, then in earlier fetches, and only then on the web."""
    found = _best(_look_up(join.archives, winners, slots))
    if crawl := join.crawl:
        missing = {url for url in winners if url not in found or found[url][0].reason}
        fetched = _fetched(crawl, missing, slots)
        if unvisited := sorted(missing - set(fetched)):
            crawl.fetch([winners[url].url or "" for url in unvisited])
            fetched = _fetched(crawl, missing, slots)
        found |= fetched
    return found


def _fetched(crawl: Crawl, urls: Collection[str], slots: KeyRange) -> _Found:
    current = (None, crawl.terms)
    entries = _look_up(crawl.pieces(slots), urls, slots)
    return _best(entry for entry in entries if entry[1].terms in current)


def _look_up(
    archives: Sequence[Archive], urls: Collection[str], slots: KeyRange
) -> Iterator[tuple[str, Page, Archive]]:
    for archive in archives:
        for url, page in archive.look_up(urls, slots):
            yield url, page, archive


def _best(entries: Iterator[tuple[str, Page, Archive]]) -> _Found:
    """Picks for each URL the first page, or else the first failure."""
    found: _Found = {}
    for url, page, archive in entries:
        if url not in found or (found[url][0].reason and not page.reason):
            found[url] = page, archive
    return found


def _refusal(page: Page | None, selection: LinkSelection) -> tuple[str | None, str | None]:
    if page is None:
        return LinkReason.NO_PAGE, "no file in `pages` holds it"
    if not page.reason and (refusal := selection.refusal_of_url(page.url)):
        return refusal[0], f"it redirects to {page.url}"
    return page.reason, page.note
