"""Drops the records that are blocked, have been taken down, or contain evaluation text.

A document that is blocked by id or URL leaves a tombstone, which holds hashes and no text. It goes
from version to version while the entry is listed, and takes part in dedup, so near-copies stay out
after the original has left the sources.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import PurePath
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu import progress
from danlu.datasets.files import Patterns
from danlu.datasets.texts import evaluation_texts
from danlu.formats.corpus import BLOCKED, DOCUMENTS, PURGED, read_table, write_table
from danlu.io.store import Store
from danlu.recipe.corpus import BlockList
from danlu.storage import Artifact
from danlu.text import minhash
from danlu.text.overlap import OverlapIndex
from danlu.text.urls import canonical_url, host_matches
from danlu.text.word_hashes import Hashes
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import DIGEST, Column, digests, only, spread, values, with_columns
from tasks.corpus.history import IdJoin, fallback_ids
from tasks.corpus.ranks import Tier, ranks_of
from tasks.corpus.records import Reason
from tasks.engines.mapreduce import Executor, Shuffle

_INDEX = "evaluation-texts"
TOMBSTONE = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "digest": DIGEST,
        "shingles": pa.large_list(pa.uint64()),
    }
)


@dataclass(frozen=True)
class EvaluationSets:
    """An index of the texts in `corpus.decontaminate`, stored where workers can read it."""

    store: Store
    names: list[str]
    ends: list[int]  # of each set's texts in the index

    @classmethod
    def index(cls, paths: Sequence[str], splits: Sequence[Patterns | None], store: Store) -> Self:
        """Indexes the sets. `splits` are those that the recipe's tasks give for them, if any."""
        texts: list[str] = []
        ends = []
        for path, patterns in zip_longest(paths, splits):
            texts += evaluation_texts(path, patterns)
            ends.append(len(texts))
        store.write(_INDEX, OverlapIndex.of(texts).encode())
        return cls(store, [PurePath(path).name for path in paths], ends)

    def notes_on(self, texts: Column) -> Column:
        """Returns for each document a note naming the first set that it draws on, or null."""
        holders, found = OverlapIndex.decode(self.store.read(_INDEX)).find(texts)
        holders, first = np.unique(holders, return_index=True)
        notes = pa.array([f"contains a text of {name}" for name in self.names])
        chosen = notes.take(np.searchsorted(self.ends, found[first], "right"))
        return spread(pa.table({"note": chosen}), holders, len(texts))["note"]


@dataclass(frozen=True)
class Blocker:
    """Flags the records that the recipe's block list names."""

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
        """Returns the listed ids and URLs that have blocked nothing, and so may be misspelt."""
        ids = set(tombstones["id"].to_pylist())
        urls = set(map(canonical_url, tombstones["url"].drop_null().to_pylist()))
        return [each for each in self.listed.ids if each not in ids] + sorted(self._urls - urls)


@dataclass(frozen=True)
class Screen:
    """The screening step, which stores a reason and a note for each record of a chunk."""

    blocker: Blocker
    purged: set[bytes]  # digests. A purge that was cut short may have left their text in the cache
    evaluation_sets: EvaluationSets | None
    by_id: IdJoin
    tombstones: Shuffle
    store: Store

    def run(self, chunk: Chunk) -> tuple[int, int]:
        """Sends records on to the join by id, and counts those that pass and their bytes."""
        records = chunk.read("id", "file", "url", "date", "digest", "bytes", "reason", "note")
        reason, note = records["reason"], records["note"]
        if self.evaluation_sets:
            found = only(
                reason.is_null(), self.evaluation_sets.notes_on(chunk.read("text")["text"])
            )
            reason = pc.if_else(found.is_valid(), Reason.CONTAMINATED, reason)
            note = pc.coalesce(found, note)
        blocked = self._blocked(chunk, records)
        reason, note = pc.if_else(blocked, Reason.BLOCKED, reason), only(~blocked, note)
        purged = values(pc.is_in(records["digest"], pa.array(self.purged, DIGEST)))
        reason, note = pc.if_else(purged, PURGED, reason), only(~purged, note)
        write_table(self.store, str(chunk.number), pa.table({"reason": reason, "note": note}))

        passed, sizes = values(reason.is_null()), values(records["bytes"])
        tiers = np.where(blocked, Tier.BLOCKED, Tier.NEW)
        rows = with_columns(
            records,
            rank=ranks_of(tiers, chunk.number, np.arange(len(records))),
            source=pa.repeat(chunk.source.name, len(records)),
            supersede=passed & chunk.source.supersede,
        )
        self.by_id.add(chunk.number, rows.filter(passed | blocked & (sizes > 0)))
        return int(passed.sum()), int(sizes[passed].sum())

    def _blocked(self, chunk: Chunk, records: pa.Table) -> np.ndarray:
        ids, urls = records["id"], records["url"]
        if any("~" in listed for listed in self.blocker.listed.ids):
            others = pa.array(fallback_ids(ids, records["digest"]), pa.string())
            ids = pc.if_else(pc.is_in(others, pa.array(self.blocker.listed.ids)), others, ids)
        named = self.blocker.by_name(ids, urls)
        if (lasting := named & (values(records["bytes"]) > 0)).any():
            documents = with_columns(chunk.read("text"), id=ids, url=urls).filter(lasting)
            self.tombstones.put(chunk.number, 0, _tombstones_of(documents))
        return np.asarray(named | self.blocker.by_domain(urls))


@dataclass(frozen=True)
class Tombstones:
    """The tombstones of a corpus, as a block for dedup."""

    number: int
    records: int
    corpus: Store
    permutations: np.ndarray

    def documents(self) -> pa.Table:
        no = np.zeros(self.records, bool)
        ranks = ranks_of(Tier.BLOCKED, self.number, np.arange(self.records))
        stones = read_table(self.corpus, BLOCKED, ["id", "digest"])
        return with_columns(
            stones, rank=ranks, held=no, inherited=no, exact_only=no, since=0 * ranks
        )

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return minhash.sign(self.shingles(rows), self.permutations)

    def shingles(self, rows: np.ndarray) -> Hashes:
        return Hashes.from_arrow(read_table(self.corpus, BLOCKED)["shingles"].take(rows))


def write_tombstones(
    blocker: Blocker, found: Shuffle, parent: Artifact | None, output: Store, executor: Executor
) -> int:
    """Adds the parent's to those found in the sources, writes them all, and counts them."""
    if parent:
        store, listed = parent.store, parent.manifest.settings["block"]
        if store.exists(BLOCKED):
            earlier = read_table(store, BLOCKED)
            found.put("earlier", 0, earlier.filter(blocker.by_name(earlier["id"], earlier["url"])))
        if {*blocker.listed.ids, *blocker.listed.urls} - {*listed["ids"], *listed["urls"]}:
            paths = [path for path in parent.manifest.files if path.startswith(f"{DOCUMENTS}/")]
            find = partial(_find_blocked, blocker, store, found)
            executor.map("Finding blocked documents", find, paths)
    # As many as the recipe lists, so the driver can hold them.
    stones = found.receive(0).sort_by([("digest", "ascending"), ("id", "ascending")])
    keys = zip(stones["digest"].to_pylist(), stones["id"].to_pylist(), strict=True)
    distinct = list({key: row for row, key in enumerate(keys)}.values())
    if distinct:
        write_table(output, BLOCKED, stones.take(distinct))
    if unmatched := blocker.unmatched(stones):
        progress.say(f"corpus.block: nothing has had the id or URL {', '.join(unmatched[:5])}")
    return len(distinct)


def _find_blocked(blocker: Blocker, corpus: Store, found: Shuffle, path: str) -> None:
    names = read_table(corpus, path, ["id", "url"])
    if (listed := blocker.by_name(names["id"], names["url"])).any():
        documents = read_table(corpus, path, ["id", "url", "text"]).filter(listed)
        found.put(path.replace("/", "-"), 0, _tombstones_of(documents))


def _tombstones_of(documents: pa.Table) -> pa.Table:
    shingles = minhash.shingles(documents["text"]).as_sets().to_arrow()
    return with_columns(documents, digest=digests(documents["text"]), shingles=shingles)
