"""A docket: a chunk, together with all that the steps so far have decided about its records."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_table
from danlu.io.store import Store
from danlu.text import minhash
from danlu.text.word_hashes import Hashes
from tasks.corpus import reasons
from tasks.corpus.caps import is_capped
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import only, spread, to_matrix, values, with_columns
from tasks.corpus.history import fallback_ids
from tasks.corpus.holdout import Draw
from tasks.corpus.memory import inherit
from tasks.corpus.ranks import Tier, row_of, tier_of, with_tier
from tasks.exchange import Exchange
from tasks.tracing import Tracing


@dataclass(frozen=True)
class Docket:
    """It is a block for dedup."""

    chunk: Chunk
    screened: Store
    standings: Exchange
    tracing: Tracing
    draw: Draw

    @property
    def number(self) -> int:
        return self.chunk.number

    @property
    def records(self) -> int:
        return self.chunk.records

    def entrants(self) -> pa.Table:
        entries = self._entries(self.chunk.read("id", "bytes"))
        return entries.filter(pc.invert(entries["superseded"]))

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return to_matrix(self.chunk.read("signature")["signature"], np.uint32)[rows]

    def shingles(self, rows: np.ndarray) -> Hashes:
        return minhash.shingles(self.chunk.read("text")["text"].take(rows))

    def fates(self, verdicts: Exchange) -> pa.Table:
        """A row for each record. Those without a `reason` stay, unless a cap removes them."""
        records = self.chunk.read("id", "bytes", "digest")
        screened = read_table(self.screened, str(self.number))
        entry = self._by_row(self._entries(records))
        verdict = self._by_row(verdicts.receive(self.number))
        superseded = entry["superseded"].fill_null(False)
        reason = pc.coalesce(
            screened["reason"], only(superseded, reasons.SUPERSEDED), verdict["reason"]
        )
        renamed = pc.and_(entry["renamed"].fill_null(False), reason.is_null())
        blocked = pc.is_in(reason, pa.array([reasons.BLOCKED, reasons.BLOCKED_COPY]))
        return with_columns(
            records,
            id=pc.if_else(renamed, entry["id"], records["id"]),
            own_id=only(renamed, records["id"]),
            reason=reason,
            note=screened["note"],
            duplicate_of=pc.if_else(superseded, records["id"], verdict["duplicate_of"]),
            similarity=verdict["similarity"],
            cluster=verdict["cluster"],
            rank=entry["rank"],
            held=only(pc.invert(blocked), pc.coalesce(verdict["held"], entry["held"])),
            inherited=entry["inherited"],
            since=entry["since"],
            edit_of=entry["edit_of"],
        )

    def _entries(self, records: pa.Table) -> pa.Table:
        """The records that passed the screen or are blocked, each with its rank, id and split."""
        found, source = self.tracing.found(self.number), self.chunk.source
        standings = inherit(self.standings.receive(self.number), found, self.records)
        ranks = values(standings["rank"])
        own, tiers = records.take(row_of(ranks)), tier_of(ranks)
        if is_capped(source):
            demotion = Tier.KNOWN_CAPPED - Tier.KNOWN
            ranks = with_tier(ranks, np.where(tiers >= Tier.KNOWN, tiers + demotion, tiers))
        ids, renamed = own["id"].combine_chunks(), values(standings["renamed"])
        others = fallback_ids(ids.filter(renamed), standings["digest"].filter(renamed))
        drawn = self.draw.holds(standings["digest"], values(own["bytes"]))
        return with_columns(
            standings,
            rank=ranks,
            id=pc.replace_with_mask(ids, renamed, pa.array(others, pa.string())),
            held=pc.coalesce(standings["held"], only(pc.invert(standings["superseded"]), drawn)),
            inherited=standings["held"].is_valid(),
            exact_only=np.full(len(ranks), source.dedup == "exact"),
        )

    def _by_row(self, table: pa.Table) -> pa.Table:
        return spread(table, row_of(values(table["rank"])), self.records)
