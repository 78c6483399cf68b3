"""The block list, and the tombstones that let it outlast the documents that it names.

A tombstone holds hashes and no text. It goes from version to version while its id or URL is
listed, and takes part in dedup, so near-copies stay out after the original has left the sources.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu import progress
from danlu.formats.corpus import BLOCKED, DOCUMENTS, read_table, write_table
from danlu.io.store import Store
from danlu.recipe.corpus import BlockList
from danlu.text import minhash
from danlu.text.urls import canonical_url, host_matches
from danlu.text.word_hashes import Hashes
from tasks.corpus.batches import digests
from tasks.corpus.columns import DIGEST, Column, values, with_columns
from tasks.corpus.ranks import Tier, ranks_of
from tasks.crew import Crew
from tasks.exchange import Exchange

TOMBSTONE = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "digest": DIGEST,
        "shingles": pa.large_list(pa.uint64()),
    }
)


@dataclass(frozen=True)
class Blocker:
    listed: BlockList

    @property
    def names_documents(self) -> bool:
        return bool(self.listed.ids or self.listed.urls)

    @cached_property
    def _urls(self) -> frozenset[str]:
        return frozenset(map(canonical_url, self.listed.urls))

    def by_name(self, ids: Column, urls: Column) -> np.ndarray:
        found = values(pc.is_in(ids, pa.array(self.listed.ids, pa.string())))
        if not self._urls:
            return found
        listed = [bool(url) and canonical_url(url) in self._urls for url in urls.to_pylist()]
        return found | np.array(listed, bool)

    def by_domain(self, urls: Column) -> np.ndarray:
        if not (domains := frozenset(self.listed.domains)):
            return np.zeros(len(urls), bool)
        return np.array(
            [bool(url) and host_matches(url, domains) for url in urls.to_pylist()], bool
        )

    def unmatched(self, tombstones: pa.Table) -> list[str]:
        """Listed ids and URLs that have blocked nothing, and so may be misspelt."""
        ids = set(tombstones["id"].to_pylist())
        urls = set(map(canonical_url, tombstones["url"].drop_null().to_pylist()))
        return [each for each in self.listed.ids if each not in ids] + sorted(self._urls - urls)


def tombstones_of(documents: pa.Table) -> pa.Table:
    shingles = minhash.shingles(documents["text"]).as_sets().to_arrow()
    return with_columns(documents, digest=digests(documents["text"]), shingles=shingles)


@dataclass(frozen=True)
class Tombstones:
    """The tombstones of a corpus, as a block for dedup."""

    number: int
    records: int
    corpus: Store
    permutations: np.ndarray

    def entrants(self) -> pa.Table:
        no = np.zeros(self.records, bool)
        ranks = ranks_of(Tier.BLOCKED, self.number, np.arange(self.records))
        stones = read_table(self.corpus, BLOCKED, ["id", "digest"])
        return with_columns(stones, rank=ranks, held=no, inherited=no, exact_only=no)

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return minhash.sign(self.shingles(rows), self.permutations)

    def shingles(self, rows: np.ndarray) -> Hashes:
        return Hashes.from_arrow(read_table(self.corpus, BLOCKED)["shingles"].take(rows))


def raise_tombstones(
    blocker: Blocker, found: Exchange, parent: Store | None, output: Store, crew: Crew
) -> int:
    """Adds the parent's to those found in the sources, writes them all, and counts them."""
    if parent:
        if parent.exists(BLOCKED):
            earlier = read_table(parent, BLOCKED)
            found.put("earlier", 0, earlier.filter(blocker.by_name(earlier["id"], earlier["url"])))
        paths = [f"{DOCUMENTS}/{name}" for name in parent.names(DOCUMENTS)]  # none, if collected
        crew.map("Finding blocked documents", partial(_search, blocker, parent, found), paths)
    # As many as the recipe lists, so the driver can hold them.
    stones = found.receive(0).sort_by([("digest", "ascending"), ("id", "ascending")])
    keys = zip(stones["digest"].to_pylist(), stones["id"].to_pylist(), strict=True)
    distinct = list({key: row for row, key in enumerate(keys)}.values())
    if distinct:
        write_table(output, BLOCKED, stones.take(distinct))
    if unmatched := blocker.unmatched(stones):
        progress.say(f"corpus.block: nothing has had the id or URL {', '.join(unmatched[:5])}")
    return len(distinct)


def _search(blocker: Blocker, corpus: Store, found: Exchange, path: str) -> None:
    names = read_table(corpus, path, ["id", "url"])
    if (listed := blocker.by_name(names["id"], names["url"])).any():
        documents = read_table(corpus, path, ["id", "url", "text"]).filter(listed)
        found.put(path.replace("/", "-"), 0, tombstones_of(documents))
