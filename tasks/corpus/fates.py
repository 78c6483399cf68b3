"""The fate of each record, put together from what the steps so far have decided.

No step rewrites the records. Each leaves a few columns in a shuffle or a file, and a worker that
needs a chunk's fates reads those and joins them by row.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_table
from danlu.io.store import Store
from danlu.text import minhash
from danlu.text.word_hashes import Hashes
from tasks.corpus.caps import is_capped
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import (
    DIGEST,
    Column,
    draws,
    lone_clusters,
    only,
    spread,
    to_matrix,
    values,
    with_columns,
)
from tasks.corpus.history import fallback_ids, inherit
from tasks.corpus.ranks import Tier, is_new, row_of, tier_of, with_tier
from tasks.corpus.records import Reason
from tasks.engines.mapreduce import Shuffle
from tasks.overlap.matching import Matching

# The ledger's columns that judging decides, or that it goes by
JUDGED = pa.schema(
    dict.fromkeys(["id", "own_id", "reason", "note", "duplicate_of"], pa.string())
    | {"similarity": pa.float64(), "cluster": pa.int64(), "component": pa.int64()}
    | {"held": pa.bool_(), "since": pa.int64(), "edit_of": pa.uint64()}
    | {"digest": DIGEST, "bytes": pa.int32()}
)
_FLAGS = (
    "inherited",  # its side is that of an earlier version
    "newcomer",  # under a cap, it queues behind the documents of the parent
    "linked",
    "is_new",  # all of its cluster is
    "tangled",  # judged again in the next version's order, it might be given another winner or side
)
FATES = pa.schema([*JUDGED, *((name, pa.bool_()) for name in _FLAGS)])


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
        """Returns FATES for each record. Those with no `reason` stay, unless a cap removes them."""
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
        ranks, linked = values(status["rank"].fill_null(0)), duplicate["cluster"].is_valid()
        alone = only(pc.invert(status["superseded"]), pa.array(lone_clusters(records["digest"])))
        fates = with_columns(
            records,
            id=pc.if_else(renamed, status["id"], records["id"]),
            own_id=only(renamed, records["id"]),
            reason=reason,
            note=screened["note"],
            duplicate_of=pc.if_else(superseded, records["id"], duplicate["duplicate_of"]),
            similarity=duplicate["similarity"],
            cluster=pc.coalesce(duplicate["cluster"], alone),
            component=duplicate["component"],
            held=only(pc.invert(blocked), pc.coalesce(duplicate["held"], status["held"])),
            since=status["since"],
            edit_of=status["edit_of"],
            inherited=status["inherited"].fill_null(False),
            newcomer=tier_of(ranks) > Tier.SUCCESSOR,
            linked=linked,
            is_new=pc.coalesce(duplicate["is_new"], pa.array(is_new(ranks))),
            tangled=pc.or_(duplicate["tangled"].fill_null(False), superseded),
        )
        return fates.select(FATES.names).cast(FATES)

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
