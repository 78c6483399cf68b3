"""Where posts meet each other and their pages, one range of hosts at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

import orjson

from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.text.urls import canonical_url
from tasks.corpus.reddit.crawl import Crawl
from tasks.corpus.reddit.dumps import Dump
from tasks.corpus.reddit.fates import Fate
from tasks.corpus.reddit.pages import Archive, Page
from tasks.corpus.reddit.posts import Post
from tasks.corpus.reddit.selection import LinkSelection
from tasks.corpus.reddit.shuffle import KeyRange, slot_of, write_rows

_Found = dict[str, tuple[Page, Archive]]  # by canonical URL


@dataclass(frozen=True)
class Join:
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
    winners = {url: won for url, posts in posts_of.items() if (won := elect(posts, join.source))}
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


def elect(posts: list[Post], source: Source) -> Post | None:
    """The earliest post stands for a URL, so later months change nothing. The rest get reasons."""
    posts.sort(key=lambda post: (post.date is None, post.date))
    first = posts[0]
    if source.karma == "summed":
        # Dumps that overlap hold some posts twice.
        karma = sum({post.id or id(post): post.karma or 0 for post in posts}.values())
        if karma < source.min_karma:
            note = f"its URL's scores add up to {karma} (min_karma: {source.min_karma})"
            for post in posts:
                post.reason, post.note = Fate.LOW_KARMA, note
            return None
        first.karma = karma
    for post in posts[1:]:
        post.reason = Fate.DUPLICATE_URL
        post.note = f"first posted as {first.id or 'a link'} ({first.file}, {first.position})"
    return first


def _find_pages(join: Join, winners: dict[str, Post], slots: KeyRange) -> _Found:
    """From the recipe's own files, then from earlier fetches, and only then from the web."""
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
    """For each URL the first page, or else the first failure."""
    found: _Found = {}
    for url, page, archive in entries:
        if url not in found or (found[url][0].reason and not page.reason):
            found[url] = page, archive
    return found


def _refusal(page: Page | None, selection: LinkSelection) -> tuple[str | None, str | None]:
    if page is None:
        return Fate.NO_PAGE, "no file in `pages` holds it"
    if not page.reason and (refusal := selection.refusal_of_url(page.url)):
        return refusal[0], f"it redirects to {page.url}"
    return page.reason, page.note
