"""The chunks of the new version once dedup is done, and what is decided across them after that.

The fates of a chunk that is carried over are those of the parent's ledger, but for the few rows
that were judged otherwise this time.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_columns
from danlu.io.arrow import where
from danlu.storage.sharing import StoredFile
from tasks.corpus.caps import queue_places
from tasks.corpus.carrying import ChunkFiles
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import (
    lone_clusters,
    only,
    values,
    with_columns,
)
from tasks.corpus.fates import FATES, JUDGED, ChunkState, HoldoutDraw
from tasks.corpus.records import Reason
from tasks.engines.mapreduce import Shuffle


class Judged(Protocol):
    """A chunk of the new version, once dedup is done."""

    @property
    def chunk(self) -> Chunk: ...

    @property
    def draw(self) -> HoldoutDraw: ...

    def fates(self) -> pa.Table: ...


@dataclass(frozen=True)
class Fresh:
    """A chunk of which every record was judged."""

    chunk: Chunk
    state: ChunkState
    duplicates: Shuffle

    @property
    def draw(self) -> HoldoutDraw:
        return self.state.draw

    def fates(self) -> pa.Table:
        return self.state.fates(self.duplicates)


@dataclass(frozen=True)
class Carried:
    """A chunk that the parent has too."""

    chunk: Chunk
    draw: HoldoutDraw
    files: ChunkFiles  # the parent's
    revisions: Shuffle | None  # by chunk: FATES and `row`, if any record was judged otherwise

    def changes(self, fates: pa.Table) -> np.ndarray:
        """Flags the rows of which the parent's ledger says otherwise."""
        return differing(fates, _judged_in(self.files.ledger), JUDGED.names)

    def unchanged_shard(self, fates: pa.Table, split: str) -> StoredFile | None:
        """Returns the parent's shard of a split, if it has just the texts that these fates give."""
        same = np.array_equal(rows_of(fates, split), rows_of(_judged_in(self.files.ledger), split))
        shard = self.files.shards.get(split)
        return shard if same and shard and shard.seems_whole() else None

    def fates(self) -> pa.Table:
        fates = as_fates(_judged_in(self.files.ledger))
        if not self.revisions:
            return fates
        revised, rows = self.revisions.receive(self.chunk.number), np.arange(len(fates))
        rows[values(revised["row"])] = len(fates) + np.arange(len(revised))
        return pa.concat_tables([fates, revised.select(FATES.names)]).take(rows)


@lru_cache(maxsize=1)
def _judged_in(ledger: StoredFile) -> pa.Table:
    return read_columns(ledger.store, "", JUDGED.names)


def rows_of(fates: pa.Table, split: str) -> np.ndarray:
    """Returns the rows that are documents of a split."""
    return where(pc.and_(fates["reason"].is_null(), pc.equal(fates["held"], split == "holdout")))


def as_fates(ledger: pa.Table) -> pa.Table:
    """Returns the fates that rows of the parent's ledger have, unless something disturbs them."""
    reason, no = ledger["reason"], np.zeros(len(ledger), bool)
    return with_columns(
        ledger.select(JUDGED.names),
        reason=only(pc.not_equal(reason, Reason.OVER_CAP), reason),
        inherited=ledger["held"].is_valid(),
        newcomer=reason.is_valid(),
        linked=pc.not_equal(ledger["cluster"], lone_clusters(ledger["digest"])).fill_null(False),
        is_new=no,
        tangled=no,
    )


def differing(one: pa.Table, other: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Flags the rows in which any of these columns differ."""
    flags = np.zeros(len(one), bool)
    for ours, theirs in ((one[name], other[name]) for name in names):
        if not ours.equals(theirs):
            one_is_null = pc.xor(ours.is_null(), theirs.is_null())
            flags |= values(pc.coalesce(pc.not_equal(ours, theirs), one_is_null))
    return flags


@dataclass(frozen=True)
class Decisions:
    """What is decided after dedup, across chunks: caps, and clusters that change sides."""

    cutoffs: dict[str, float]  # by capped source
    moved: frozenset[int] = frozenset()  # the clusters that change sides

    def moving(self, clusters: Set[int]) -> Self:
        return replace(self, moved=self.moved.symmetric_difference(clusters))

    def fates(self, judged: Judged) -> pa.Table:
        fates = judged.fates()
        if (cutoff := self.cutoffs.get(judged.chunk.source.name)) is not None:
            over = only(queue_places(fates, judged.draw.seed) >= cutoff, Reason.OVER_CAP)
            fates = with_columns(fates, reason=pc.coalesce(fates["reason"], over))
        if self.moved:
            moved = pc.is_in(fates["cluster"], pa.array(self.moved, pa.int64()))
            fates = with_columns(fates, held=pc.xor(fates["held"], moved))
        return fates
