"""One pass over a dump, which sorts its posts into candidates and drops. It is made only once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage import SourceFile, digest_of
from danlu.storage.sources import require_unchanged
from danlu.text.urls import canonical_url
from tasks.corpus.reddit.posts import Post, read_posts
from tasks.corpus.reddit.selection import LinkSelection
from tasks.corpus.reddit.shuffle import KeyRange, read_rows, slot_of, write_rows

_POSTS_PER_RUN = 200_000
_DROPPED = "dropped"
_RUNS = "runs.json"  # written last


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
        """The candidates and the drops in each run."""
        return [(candidates, drops) for candidates, drops in self.folder.read_json(_RUNS)]

    def candidates(self, slots: KeyRange) -> Iterator[tuple[str, Post]]:
        """The posts whose fate depends on other posts and on pages, with their canonical URLs."""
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
