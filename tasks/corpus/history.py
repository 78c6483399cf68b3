"""What a record inherits from earlier versions of the corpus: its tier, its split and its id.

First by id. Records are joined with the others that have their id, in this version and in the
parent's ledger. That gives each its status: whether it is superseded or renamed, and its side.

Then by text, as it is or edited. The parent's ledger tells of the texts that it had, and its
`departed` files of those that had left by then. So a document that is away for some versions still
comes back to its side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import DEPARTED, ledger_paths, read_table, write_table
from danlu.io.arrow import digest_keys
from danlu.io.store import Store
from danlu.storage import Artifact
from danlu.text.minhash import Banding, has_shingles
from tasks.core.stage import Job
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import (
    DIGEST,
    Column,
    group_any,
    group_first,
    group_max,
    groups,
    only,
    spread,
    string_keys,
    to_binary,
    to_matrix,
    values,
    with_columns,
)
from tasks.corpus.ranks import Tier, chunk_of, row_of, tier_of, with_tier
from tasks.engines.mapreduce import Executor, Shuffle
from tasks.overlap.exposure import LedgerPart
from tasks.overlap.matching import MARKS, Matching, RecordPart, marks_of

_IDENTITY = {"id": pa.string(), "digest": DIGEST, "source": pa.string(), "file": pa.string()}
_PAST = {"since": pa.int64(), "held": pa.bool_(), "renamed": pa.bool_()}
_CURRENT = pa.schema(_IDENTITY | {"rank": pa.int64(), "date": pa.string(), "supersede": pa.bool_()})
_EARLIER = pa.schema(_IDENTITY | _PAST | {"kept": pa.bool_()})
# `held` is null unless it is inherited; `since` is the version in which the record arrived.
_STATUS = pa.schema(_PAST | {"rank": pa.int64(), "digest": DIGEST, "superseded": pa.bool_()})
_DEPARTURE = pa.schema(
    {"key": pa.uint64(), "first": pa.uint64(), "past": pa.int8(), "marks": MARKS}
)


@dataclass(frozen=True)
class Parent:
    """What the joins need to know of the corpus's last accepted version."""

    ledgers: list[tuple[Store, str]]  # its rows, but for those that are carried over unjudged
    records: int  # in those
    generation: int  # 1 for a corpus without a parent of its own
    splits_hold: bool  # false if `corpus.holdout` has changed


# By id


@dataclass(frozen=True)
class IdJoin:
    """Joins this version's records with each other and with the parent's ledger, by id."""

    parent: Parent | None
    current: Shuffle
    earlier: Shuffle
    statuses: Shuffle  # by chunk

    @classmethod
    def create(cls, executor: Executor, parent: Parent | None, chunks: int, records: int) -> Self:
        partitions = executor.partitions_for(records + (parent.records if parent else 0))
        return cls(
            parent,
            executor.shuffle("history/current", _CURRENT, partitions),
            executor.shuffle("history/earlier", _EARLIER, partitions),
            executor.shuffle("history/statuses", _STATUS, chunks),
        )

    @property
    def generation(self) -> int:
        return self.parent.generation + 1 if self.parent else 1

    def add(self, chunk: int, records: pa.Table) -> None:
        self.current.scatter(chunk, string_keys(records["id"]), records)

    def resolve(self, executor: Executor) -> None:
        """Gives every record that was added its status."""
        if self.parent:
            paths = list(enumerate(self.parent.ledgers))
            executor.map("Reading the last version", partial(self._add_parent, self.parent), paths)
        executor.map("Comparing ids", self._join, self.current.numbers)

    def _add_parent(self, parent: Parent, numbered: tuple[int, tuple[Store, str]]) -> None:
        number, file = numbered
        ledger = read_table(*file, [*_IDENTITY, "own_id", "fate", "since", "held"])
        ledger = ledger.filter(pc.is_valid(ledger["since"]))
        rows = with_columns(
            ledger,
            id=pc.coalesce(ledger["own_id"], ledger["id"]),
            renamed=pc.is_valid(ledger["own_id"]),
            kept=pc.not_equal(ledger["fate"], "dropped"),
            held=ledger["held"] if parent.splits_hold else pa.nulls(len(ledger), pa.bool_()),
        )
        self.earlier.scatter(number, string_keys(rows["id"]), rows)

    def _join(self, partition: int) -> None:
        current, earlier = self.current.receive(partition), self.earlier.receive(partition)
        statuses = _statuses(current, earlier, self.generation)
        self.statuses.send(partition, chunk_of(values(statuses["rank"])), statuses)


def _statuses(current: pa.Table, earlier: pa.Table, generation: int) -> pa.Table:
    both, own = pa.concat_tables([current, earlier], promote_options="default"), len(current)
    same_id, same_record = groups(both, "source", "id"), groups(both, "source", "id", "digest")
    same_place = groups(both, "source", "id", "file")
    kept, supersede = _flags(both, "kept"), values(current["supersede"])

    arrival = -values(both["since"].fill_null(generation))
    since = -group_max(groups(both, "source", "id", "file", "digest"), arrival)[:own]
    tiers = np.select(
        [group_any(same_record, kept)[:own], supersede & group_any(same_id, kept)[:own]],
        [Tier.KEPT, Tier.SUCCESSOR],
        Tier.NEW,
    )
    ranks = values(current["rank"])
    ranks = with_tier(ranks, np.minimum(tier_of(ranks), tiers))
    # An edited text keeps its split. An unrelated record that reuses the id elsewhere does not.
    sides = np.where(supersede, _side(both, same_id)[:own], _side(both, same_place)[:own])

    superseded = supersede & _is_outdated(current, since) if supersede.any() else supersede
    was_renamed = group_any(same_record, _flags(both, "renamed"))[:own]
    order = np.lexsort([ranks, was_renamed, superseded, tier_of(ranks) == Tier.BLOCKED])
    # A source that supersedes gives its latest text the id back, unless another source holds it.
    renamed = was_renamed & ~supersede
    renamed |= _differs_from(current, group_first(groups(current, "id"), order))
    held = pa.array(sides > 0, mask=sides < 0)
    return with_columns(
        current, rank=ranks, since=since, held=held, renamed=renamed, superseded=superseded
    )


def fallback_ids(ids: Column, digests: Column) -> list[str]:
    """Returns what each document is called when another, with a different text, holds its id."""
    pairs = zip(ids.to_pylist(), digests.to_pylist(), strict=True)
    return [f"{own}~{digest[:6].hex()}" for own, digest in pairs]


def _is_outdated(current: pa.Table, since: np.ndarray) -> np.ndarray:
    """Flags all but the latest text of each id: by date, then arrival, then position."""
    dates = values(pc.rank(current["date"].fill_null(""), tiebreaker="dense")).astype(np.int64)
    # Within one file, position alone tells: a text that comes back is the latest again.
    arrivals = group_max(groups(current, "source", "id", "file"), since)
    latest_first = np.lexsort([with_tier(values(current["rank"]), 0), arrivals, dates])[::-1]
    return _differs_from(current, group_first(groups(current, "source", "id"), latest_first))


def _differs_from(current: pa.Table, others: np.ndarray) -> np.ndarray:
    return values(pc.not_equal(current["digest"], current["digest"].take(others)))


def _flags(table: pa.Table, name: str) -> np.ndarray:
    return values(table[name].fill_null(False))


def _side(both: pa.Table, group: np.ndarray) -> np.ndarray:
    """Returns 1 if the group was held out in the parent, 0 if it was in training, or else -1."""
    return group_max(group, values(both["held"].cast(pa.int8()).fill_null(-1)))


# By text


class _Was(IntFlag):
    """What an earlier version says of a text. Of several sums, the highest counts."""

    HELD_OUT = 1
    IN_TRAINING = 2
    IN_PARENT = 4
    KEPT = 8  # by the parent
    SIDES = HELD_OUT | IN_TRAINING


@dataclass(frozen=True)
class _EarlierLedger(LedgerPart):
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
class _CurrentPart:
    chunk: Chunk
    statuses: Shuffle
    banding: Banding

    def texts(self) -> pa.Table:
        statuses = self.statuses.receive(self.chunk.number)
        rows, keys = row_of(values(statuses["rank"])), digest_keys(statuses["digest"])
        stands = pc.invert(statuses["superseded"])
        return pa.table({"row": rows, "key": keys, "first": keys, "stands": stands})

    def marks(self, rows: np.ndarray) -> pa.Array:
        records = self.chunk.read("id", "signature").take(rows)
        return marks_of(records["id"], ledger_bands(records["signature"], self.banding))


def ledger_bands(signatures: Column, banding: Banding) -> Column:
    """Returns enough of each band's key to find a text's near-copies from the ledger alone."""
    matrix = to_matrix(signatures, np.uint32)
    return only(has_shingles(matrix), to_binary(banding.keys(matrix).astype(np.uint32)))


def match_texts(
    chunks: Sequence[Chunk],
    by_id: IdJoin,
    older: Sequence[Artifact],
    job: Job,
    executor: Executor,
) -> tuple[Matching, int]:
    """Matches each record with earlier texts, and writes and counts the texts that have left.

    `older` are versions before the parent, of whose texts it has kept no list.
    """
    threshold, parent = job.settings["dedup"]["threshold"], by_id.parent
    earlier, known = list[RecordPart](), sum(each.metrics["records"] for each in older)
    if job.parent and parent:
        versions = [job.parent, *older]
        earlier = _earlier_parts(versions, parent, job)
        known += parent.records + sum(each.metrics.get("departed", 0) for each in versions)
    banding = Banding.for_threshold(threshold)
    current = [_CurrentPart(chunk, by_id.statuses, banding) for chunk in chunks]
    records = known + sum(chunk.records for chunk in chunks)
    matching = Matching.run(current, earlier, records, threshold, executor)
    departures = executor.shuffle("departures", _DEPARTURE, executor.partitions_for(known))
    parts = list(enumerate(earlier))
    if not sum(
        executor.map("Listing what has left", partial(_send_departed, matching, departures), parts)
    ):
        return matching, 0
    write = partial(_write_departed, departures, job.output)
    return matching, sum(executor.map("Noting what has left", write, departures.numbers))


def inherit(statuses: pa.Table, found: pa.Table, records: int) -> pa.Table:
    """Adds to a chunk's statuses the sides and tiers that their matches give, and `edit_of`."""
    ranks = values(statuses["rank"])
    found = spread(found, values(found["row"]), records).take(row_of(ranks))
    pasts = values(found["past"].fill_null(0))
    by_text = pa.array(pasts & _Was.HELD_OUT.value > 0, mask=pasts & _Was.SIDES.value == 0)
    held = pc.coalesce(by_text, statuses["held"])
    tiers = np.select(
        [pasts & _Was.KEPT.value > 0, values(held.is_valid())],
        [Tier.SUCCESSOR, Tier.KNOWN],
        Tier.NEW,
    )
    is_edited = pc.not_equal(found["first"], pa.array(digest_keys(statuses["digest"])))
    return with_columns(
        statuses,
        rank=with_tier(ranks, np.minimum(tier_of(ranks), tiers)),
        held=held,
        edit_of=only(is_edited, found["first"]),
    )


def ledgers_of(corpus: Store) -> list[tuple[Store, str]]:
    return [(corpus, path) for path in ledger_paths(corpus)]


def _earlier_parts(versions: Sequence[Artifact], parent: Parent, job: Job) -> list[RecordPart]:
    parts: list[RecordPart] = []
    flags = _Was.SIDES | _Was.IN_PARENT | _Was.KEPT
    for version in versions:
        if version.manifest.settings["holdout"] != job.settings["holdout"]:
            flags &= ~_Was.SIDES  # they are drawn afresh
        store = version.store
        ledgers = parent.ledgers if version is job.parent else ledgers_of(store)
        parts += [_EarlierLedger(*file, flags) for file in ledgers]
        parts += [_Departed(store, f"{DEPARTED}/{name}", flags) for name in store.names(DEPARTED)]
        flags &= _Was.SIDES
    return parts


def _send_departed(
    matching: Matching, departures: Shuffle, numbered_part: tuple[int, RecordPart]
) -> int:
    number, part = numbered_part
    if len(rows := matching.left(number)):
        texts = part.texts()
        texts = texts.filter(np.isin(values(texts["row"]), rows))
        departures.scatter(
            number, values(texts["first"]), with_columns(texts, marks=part.marks(rows))
        )
    return len(rows)


def _write_departed(departures: Shuffle, output: Store, partition: int) -> int:
    """Writes only the latest text of each document, so that daily edits do not add up."""
    order = [("first", "ascending"), ("past", "descending"), ("key", "ascending")]
    texts = departures.receive(partition).sort_by(order)
    texts = texts.take(np.unique(values(texts["first"]), return_index=True)[1])
    if len(texts):
        write_table(output, f"{DEPARTED}/{partition:06}.parquet", texts)
    return len(texts)
