"""Writes a chunk's documents and its part of the ledger."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import (
    DOCUMENT_COLUMNS,
    DOCUMENTS,
    LEDGER,
    SPLITS,
    CorpusShard,
    write_table,
)
from danlu.io.store import Checksum, Store
from danlu.text.minhash import Banding
from tasks.corpus import holdout, reasons
from tasks.corpus.caps import queue_places
from tasks.corpus.columns import only, with_columns
from tasks.corpus.dockets import Docket
from tasks.corpus.funnel import Funnel
from tasks.corpus.memory import ledger_bands
from tasks.exchange import Exchange

_LEDGER_COLUMNS = ("id", "own_id", "source", "file", "position", "url", "date", "details", "fate",
                   "reason", "note", "filtered", "duplicate_of", "similarity", "cluster", "held",
                   "since", "digest", "bands", "edit_of", "account")  # fmt: skip


@dataclass(frozen=True)
class Written:
    shards: list[CorpusShard]
    checksums: dict[str, Checksum]
    funnel: Funnel


@dataclass(frozen=True)
class Ruling:
    """All that is decided across chunks."""

    verdicts: Exchange
    cutoffs: dict[str, float]  # by capped source
    moved: frozenset[int] = frozenset()  # the clusters that change sides

    def moving(self, clusters: Set[int]) -> Self:
        return replace(self, moved=self.moved.symmetric_difference(clusters))

    def fates(self, docket: Docket) -> pa.Table:
        fates = docket.fates(self.verdicts)
        if (cutoff := self.cutoffs.get(docket.chunk.source.name)) is not None:
            over = only(queue_places(fates, docket.draw.seed) >= cutoff, reasons.OVER_CAP)
            fates = with_columns(fates, reason=pc.coalesce(fates["reason"], over))
        if self.moved:
            moved = pc.is_in(holdout.clusters_of(fates), pa.array(self.moved, pa.int64()))
            fates = with_columns(fates, held=pc.xor(fates["held"], moved))
        return fates

    def tally(self, leaked: Set[int], docket: Docket) -> holdout.Tally | None:
        return holdout.tally(self.fates(docket), docket.draw, leaked)


def write_chunk(ruling: Ruling, banding: Banding, output: Store, docket: Docket) -> Written:
    chunk, fates = docket.chunk, ruling.fates(docket)
    stored = chunk.read("text", "language", "file", "position", "url", "date", "details",
                        "filtered", "signature", "account")  # fmt: skip
    side = pc.if_else(fates["held"], "held_out", "kept")
    records = with_columns(
        stored,
        **dict(zip(fates.column_names, fates.columns, strict=True)),
        source=pa.repeat(chunk.source.name, len(fates)),
        fate=pc.if_else(fates["reason"].is_null(), side, "dropped"),
        bands=ledger_bands(stored["signature"], banding),
    )
    path = f"{LEDGER}/{chunk.number:06}.parquet"
    shards, checksums = [], {path: write_table(output, path, records.select(_LEDGER_COLUMNS))}
    for fate, split in SPLITS.items():
        chosen = pc.equal(records["fate"], fate)
        documents = with_columns(records, split=pa.repeat(split, len(records)))
        documents = documents.select(DOCUMENT_COLUMNS).filter(chosen)
        if len(documents):
            path = f"{DOCUMENTS}/{chunk.number:06}-{split}.parquet"
            checksums[path] = write_table(output, path, documents)
            size = pc.sum(records["bytes"].filter(chosen)).as_py()
            shards.append(CorpusShard(path, chunk.source.name, split, len(documents), size))
    return Written(shards, checksums, Funnel.of(records, chunk.records))
