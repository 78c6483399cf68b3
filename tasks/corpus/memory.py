"""What a record owes to its text having been in the corpus before, as it is or edited.

The parent's ledger tells of the texts that it had, and its `departed` files of those that had left
by then. So a document that is away for some versions still comes back to its side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import DEPARTED, ledger_paths, read_table, write_table
from danlu.io.store import Store
from danlu.storage import Artifact
from danlu.text.minhash import Banding, has_shingles
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import (
    Column,
    digest_keys,
    only,
    spread,
    to_binary,
    to_matrix,
    values,
    with_columns,
)
from tasks.corpus.ranks import Tier, row_of, tier_of, with_tier
from tasks.crew import Crew
from tasks.exchange import Exchange
from tasks.recall import LedgerPart
from tasks.stage import Job
from tasks.tracing import MARKS, Part, Tracing, marks_of

_DEPARTURE = pa.schema(
    {"key": pa.uint64(), "first": pa.uint64(), "past": pa.int8(), "marks": MARKS}
)


class _Was(IntFlag):
    """What an earlier version says of a text. Of several sums, the highest counts."""

    HELD_OUT = 1
    IN_TRAINING = 2
    IN_PARENT = 4
    KEPT = 8  # by the parent
    SIDES = HELD_OUT | IN_TRAINING


@dataclass(frozen=True)
class _Ledger(LedgerPart):
    flags: _Was  # those that it may give

    def texts(self) -> pa.Table:
        ledger = self.read("since", "held", "fate")
        ledger = ledger.filter(ledger["since"].is_valid())
        side = pc.if_else(ledger["held"], _Was.HELD_OUT.value, _Was.IN_TRAINING.value)
        sided = pc.add(side, _Was.IN_PARENT.value).fill_null(0)
        kept = values(pc.not_equal(ledger["fate"], "dropped")) * _Was.KEPT.value
        return with_columns(ledger, past=(values(sided) | kept) & self.flags.value)


@dataclass(frozen=True)
class _Departed:
    corpus: Store
    path: str
    flags: _Was

    def texts(self) -> pa.Table:
        texts = read_table(self.corpus, self.path, ["key", "first", "past"])
        pasts = values(texts["past"]) & (self.flags & _Was.SIDES).value
        return with_columns(texts, row=np.arange(len(texts)), past=pasts)

    def marks(self, rows: np.ndarray) -> pa.Array:
        return read_table(self.corpus, self.path, ["marks"])["marks"].combine_chunks().take(rows)


@dataclass(frozen=True)
class _Claims:
    chunk: Chunk
    standings: Exchange
    banding: Banding

    def texts(self) -> pa.Table:
        standings = self.standings.receive(self.chunk.number)
        rows, keys = row_of(values(standings["rank"])), digest_keys(standings["digest"])
        stands = pc.invert(standings["superseded"])
        return pa.table({"row": rows, "key": keys, "first": keys, "stands": stands})

    def marks(self, rows: np.ndarray) -> pa.Array:
        records = self.chunk.read("id", "signature").take(rows)
        return marks_of(records["id"], ledger_bands(records["signature"], self.banding))


def ledger_bands(signatures: Column, banding: Banding) -> Column:
    """Enough of each band's key to find a text's near-copies from the ledger alone."""
    matrix = to_matrix(signatures, np.uint32)
    return only(has_shingles(matrix), to_binary(banding.keys(matrix).astype(np.uint32)))


def remember(
    chunks: Sequence[Chunk], standings: Exchange, older: Sequence[Artifact], job: Job, crew: Crew
) -> tuple[Tracing, int]:
    """Traces each claim, and writes and counts the texts that have left.

    `older` are versions before the parent, of whose texts it has kept no list.
    """
    versions = [job.parent, *older] if job.parent else []
    earlier, threshold = _parts(versions, job), job.settings["dedup"]["threshold"]
    claims = [_Claims(chunk, standings, Banding.for_threshold(threshold)) for chunk in chunks]
    known = sum(each.metrics["records"] + each.metrics.get("departed", 0) for each in versions)
    records = known + sum(chunk.records for chunk in chunks)
    tracing = Tracing.run(claims, earlier, records, threshold, crew)
    departures = crew.exchange("departures", _DEPARTURE, crew.partitions_for(known))
    parts = list(enumerate(earlier))
    if not sum(crew.map("Listing what has left", partial(_list, tracing, departures), parts)):
        return tracing, 0
    write = partial(_write, departures, job.output)
    return tracing, sum(crew.map("Noting what has left", write, departures.numbers))


def inherit(standings: pa.Table, found: pa.Table, records: int) -> pa.Table:
    """A chunk's standings with the sides and tiers that their texts give them, and `edit_of`."""
    ranks = values(standings["rank"])
    found = spread(found, values(found["row"]), records).take(row_of(ranks))
    pasts = values(found["past"].fill_null(0))
    by_text = pa.array(pasts & _Was.HELD_OUT.value > 0, mask=pasts & _Was.SIDES.value == 0)
    held = pc.coalesce(by_text, standings["held"])
    tiers = np.select(
        [pasts & _Was.KEPT.value > 0, values(held.is_valid())],
        [Tier.SUCCESSOR, Tier.KNOWN],
        Tier.NEW,
    )
    is_edited = pc.not_equal(found["first"], pa.array(digest_keys(standings["digest"])))
    return with_columns(
        standings,
        rank=with_tier(ranks, np.minimum(tier_of(ranks), tiers)),
        held=held,
        edit_of=only(is_edited, found["first"]),
    )


def _parts(versions: Sequence[Artifact], job: Job) -> list[Part]:
    parts: list[Part] = []
    flags = _Was.SIDES | _Was.IN_PARENT | _Was.KEPT
    for version in versions:
        if version.manifest.settings["holdout"] != job.settings["holdout"]:
            flags &= ~_Was.SIDES  # they are drawn afresh
        store = version.store
        parts += [_Ledger(store, path, flags) for path in ledger_paths(store)]
        parts += [_Departed(store, f"{DEPARTED}/{name}", flags) for name in store.names(DEPARTED)]
        flags &= _Was.SIDES
    return parts


def _list(tracing: Tracing, departures: Exchange, numbered_part: tuple[int, Part]) -> int:
    number, part = numbered_part
    if len(rows := tracing.left(number)):
        texts = part.texts()
        texts = texts.filter(np.isin(values(texts["row"]), rows))
        departures.scatter(
            number, values(texts["first"]), with_columns(texts, marks=part.marks(rows))
        )
    return len(rows)


def _write(departures: Exchange, output: Store, partition: int) -> int:
    """Only a document's latest text stays, so that daily edits do not add up."""
    order = [("first", "ascending"), ("past", "descending"), ("key", "ascending")]
    texts = departures.receive(partition).sort_by(order)
    texts = texts.take(np.unique(values(texts["first"]), return_index=True)[1])
    if len(texts):
        write_table(output, f"{DEPARTED}/{partition:06}.parquet", texts)
    return len(texts)
