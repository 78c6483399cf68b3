"""The fate of each record, put together from what the steps so far have decided.

No step rewrites the records. Each leaves a few columns in a shuffle or a file, and a worker that
needs a chunk's fates reads those and joins them by row.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_table
from danlu.io.store import Store
from danlu.text import minhash
from danlu.text.word_hashes import Hashes
from tasks.corpus.caps import is_capped, queue_places
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import Column, draws, only, spread, to_matrix, values, with_columns
from tasks.corpus.history import fallback_ids, inherit
from tasks.corpus.ranks import Tier, row_of, tier_of, with_tier
from tasks.corpus.records import Reason
from tasks.engines.mapreduce import Shuffle
from tasks.overlap.matching import Matching


@dataclass(frozen=True)
class HoldoutDraw:
    """The lottery for one source's holdout, in which each document draws by its own text."""

    seed: int
    share: float
    longest: float  # in bytes: one book must not outweigh all that its source should give

    def holds(self, digests: Column, sizes: np.ndarray) -> np.ndarray:
        return (draws(digests, self.seed, "holdout") < self.share) & (sizes <= self.longest)


@dataclass(frozen=True)
class ChunkState:
    """A chunk, with all that was decided of its records before dedup. It is a dedup `Block`."""

    chunk: Chunk
    screened: Store
    statuses: Shuffle
    matching: Matching
    draw: HoldoutDraw

    @property
    def number(self) -> int:
        return self.chunk.number

    @property
    def records(self) -> int:
        return self.chunk.records

    def documents(self) -> pa.Table:
        statuses = self._statuses(self.chunk.read("id", "bytes"))
        return statuses.filter(pc.invert(statuses["superseded"]))

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return to_matrix(self.chunk.read("signature")["signature"], np.uint32)[rows]

    def shingles(self, rows: np.ndarray) -> Hashes:
        return minhash.shingles(self.chunk.read("text")["text"].take(rows))

    def fates(self, duplicates: Shuffle) -> pa.Table:
        """Returns a row for each record. Those with no `reason` stay, unless a cap removes them."""
        records = self.chunk.read("id", "bytes", "digest")
        screened = read_table(self.screened, str(self.number))
        status = self._by_row(self._statuses(records))
        duplicate = self._by_row(duplicates.receive(self.number))
        superseded = status["superseded"].fill_null(False)
        reason = pc.coalesce(
            screened["reason"], only(superseded, Reason.SUPERSEDED), duplicate["reason"]
        )
        renamed = pc.and_(status["renamed"].fill_null(False), reason.is_null())
        blocked = pc.is_in(reason, pa.array([Reason.BLOCKED, Reason.BLOCKED_COPY]))
        return with_columns(
            records,
            id=pc.if_else(renamed, status["id"], records["id"]),
            own_id=only(renamed, records["id"]),
            reason=reason,
            note=screened["note"],
            duplicate_of=pc.if_else(superseded, records["id"], duplicate["duplicate_of"]),
            similarity=duplicate["similarity"],
            cluster=duplicate["cluster"],
            rank=status["rank"],
            held=only(pc.invert(blocked), pc.coalesce(duplicate["held"], status["held"])),
            inherited=status["inherited"],
            since=status["since"],
            edit_of=status["edit_of"],
        )

    def _statuses(self, records: pa.Table) -> pa.Table:
        """Returns the rank, id and side of each record that passed the screen or is blocked."""
        found, source = self.matching.found(self.number), self.chunk.source
        statuses = inherit(self.statuses.receive(self.number), found, self.records)
        ranks = values(statuses["rank"])
        own, tiers = records.take(row_of(ranks)), tier_of(ranks)
        if is_capped(source):
            demotion = Tier.KNOWN_CAPPED - Tier.KNOWN
            ranks = with_tier(ranks, np.where(tiers >= Tier.KNOWN, tiers + demotion, tiers))
        ids, renamed = own["id"].combine_chunks(), values(statuses["renamed"])
        others = fallback_ids(ids.filter(renamed), statuses["digest"].filter(renamed))
        drawn = self.draw.holds(statuses["digest"], values(own["bytes"]))
        return with_columns(
            statuses,
            rank=ranks,
            id=pc.replace_with_mask(ids, renamed, pa.array(others, pa.string())),
            held=pc.coalesce(statuses["held"], only(pc.invert(statuses["superseded"]), drawn)),
            inherited=statuses["held"].is_valid(),
            exact_only=np.full(len(ranks), source.dedup == "exact"),
        )

    def _by_row(self, table: pa.Table) -> pa.Table:
        return spread(table, row_of(values(table["rank"])), self.records)


@dataclass(frozen=True)
class Decisions:
    """All that is decided across chunks: duplicates, caps, and clusters that change sides."""

    duplicates: Shuffle
    cutoffs: dict[str, float]  # by capped source
    moved: frozenset[int] = frozenset()  # the clusters that change sides

    def moving(self, clusters: Set[int]) -> Self:
        return replace(self, moved=self.moved.symmetric_difference(clusters))

    def fates(self, state: ChunkState) -> pa.Table:
        fates = state.fates(self.duplicates)
        if (cutoff := self.cutoffs.get(state.chunk.source.name)) is not None:
            over = only(queue_places(fates, state.draw.seed) >= cutoff, Reason.OVER_CAP)
            fates = with_columns(fates, reason=pc.coalesce(fates["reason"], over))
        if self.moved:
            moved = pc.is_in(clusters_of(fates), pa.array(self.moved, pa.int64()))
            fates = with_columns(fates, held=pc.xor(fates["held"], moved))
        return fates


def clusters_of(fates: pa.Table) -> Column:
    """Returns each record's cluster. One that is linked to no other is a cluster of its own."""
    return pc.coalesce(fates["cluster"], fates["rank"])
