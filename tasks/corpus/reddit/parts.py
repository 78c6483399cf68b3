"""Turns dumps and pages into parts that give one record for every submission.

A dump's own drops, the drops that the join finds in it, and the pages of one WARC file are parts
of their own. A new month therefore leaves the earlier months' parts as they were.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from math import ceil

from danlu.formats.corpus import FETCHED
from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage import SourceFile, digest_of
from tasks.core.stage import Job
from tasks.corpus.readers.reader import oversized_note
from tasks.corpus.records import Part, Reason, Record
from tasks.corpus.reddit import VERSION, pages_name, selection_settings
from tasks.corpus.reddit.join import Dump, Group, Join, join_slots, scan_dump
from tasks.corpus.reddit.pages import Archive, Crawl, index_archive
from tasks.corpus.reddit.posts import Post
from tasks.corpus.reddit.selection import LinkReason
from tasks.corpus.reddit.sorted_rows import read_rows, slot_ranges

_LINKS_PER_JOIN, _LINKS_PER_CRAWL, _MAX_JOINS = 200_000, 5_000, 4096
_BYTES_PER_DROP = 200


def build_parts(source: Source, job: Job) -> list[Part]:
    """Reads what is new, fetches what is missing if asked, and covers every submission."""
    cache = job.cache / "reddit"
    selection = selection_settings(source)
    dumps = [Dump.of(file, selection, cache) for file in job.sources[source.name]]
    archives = [_archive(file, source, cache) for file in job.sources.get(pages_name(source), [])]
    unscanned = [dump for dump in dumps if not dump.is_scanned]
    job.engines.map("Reading Reddit dumps", partial(scan_dump, source), unscanned)
    unindexed = [archive for archive in archives if not archive.is_indexed]
    job.engines.map("Listing the pages in WARC files", partial(index_archive, source), unindexed)

    crawl = Crawl(source, job.cache / FETCHED) if source.fetch else None
    join = Join(source, dumps, archives, crawl, job.work / "reddit" / source.name)
    parts = [_joined_part(join, name, group) for name, group in _run(join, job).items()]
    return parts + [part for dump in dumps for part in _dump_parts(dump)]


def _archive(file: SourceFile, source: Source, cache: Store) -> Archive:
    key = digest_of(VERSION, file.sha256, source.max_record_bytes)
    return Archive(file.name, file.location, file.size, key, cache / "pages", file)


def _run(join: Join, job: Job) -> dict[str, Group]:
    links = sum(candidates for dump in join.dumps for candidates, _ in dump.runs())
    tasks = min(ceil(links / (_LINKS_PER_CRAWL if join.crawl else _LINKS_PER_JOIN)), _MAX_JOINS)
    title = f"{'Fetching' if join.crawl else 'Finding'} the pages of {links:,} links"
    groups: dict[str, Group] = {}
    for found in job.engines.map(title, partial(join_slots, join), slot_ranges(tasks)):
        for name, group in found.items():
            groups.setdefault(name, Group(group.archive, [])).absorb(group)
    return dict(sorted(groups.items()))


def _joined_part(join: Join, name: str, group: Group) -> Part:
    rows = partial(_joined_rows, join.output, name, group.paths)
    if not (archive := group.archive):
        key, size = digest_of(VERSION, name, group.checksum), group.posts * _BYTES_PER_DROP
        return Part(name.removeprefix("drops "), key, size, partial(_joined_drops, rows))
    key = digest_of(VERSION, name, group.checksum, join.source.max_record_bytes)
    return Part(archive.name, key, archive.size, partial(_pages, rows, archive, join.source))


def _dump_parts(dump: Dump) -> Iterator[Part]:
    name = dump.file.name
    for run, (_, drops) in enumerate(dump.runs()):
        if drops:
            key = digest_of(dump.key, name, run)
            yield Part(name, key, drops * _BYTES_PER_DROP, partial(_dump_drops, dump, run))


def _joined_rows(output: Store, group: str, paths: list[str]) -> Iterator[tuple[str, Post]]:
    for path in paths:
        for page_url, fields in read_rows(output, path, (group, group)):
            yield page_url, Post(**fields)


_Rows = Callable[[], Iterator[tuple[str, Post]]]


def _pages(rows: _Rows, archive: Archive, source: Source) -> Iterator[Record]:
    posts_of: dict[str, list[Post]] = defaultdict(list)  # several links may redirect to one page
    for page_url, post in rows():
        posts_of[page_url].append(post)
    for page_url, text in archive.texts(posts_of, source):
        for post in posts_of.pop(page_url):
            if text is None:
                post.reason, post.note = LinkReason.NOT_TEXT, "it is neither HTML nor plain text"
            yield _record(post, text or "")
    for post in chain.from_iterable(posts_of.values()):  # fetched, but past the limit on reading
        post.reason, post.note = Reason.BAD_RECORD, oversized_note(source.max_record_bytes)
        yield _record(post)


def _joined_drops(rows: _Rows) -> Iterator[Record]:
    return (_record(post) for _, post in rows())


def _dump_drops(dump: Dump, run: int) -> Iterator[Record]:
    return map(_record, dump.drops(run))


def _record(post: Post, text: str = "") -> Record:
    details = None if post.reason else {"karma": post.karma, "subreddit": post.subreddit}
    return Record(
        post.position,
        text,
        post.id,
        post.url,
        post.date,
        details,
        post.reason,
        post.note,
        post.file,
    )
