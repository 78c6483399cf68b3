"""Finds what each record was in earlier corpora, whatever became of its id and its file.

Texts meet by their digests in partitions. An earlier text that meets none has left, and may have
been edited: its MinHash bands and its id are then compared with those of the texts that are new.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest

from danlu.text.minhash import Banding
from tasks.crew import Crew
from tasks.exchange import Exchange

MARKS = pa.large_list(pa.uint32())

_KEY, _NUMBER = pa.uint64(), pa.int32()
_PLACE = {"part": _NUMBER, "row": _NUMBER}
_PAST = {"first": _KEY, "past": pa.int64()}
_ROW = pa.schema({"row": _NUMBER})
_ANSWER = pa.schema({"row": _NUMBER} | _PAST)
_ALIAS = -1  # in place of the row of a text that is only known to have been there once
_CROWD = 4  # a mark that more texts have, on either side, is a template's
_MARK_ROWS_A_RECORD = 8  # a mark's row is this much lighter than a record's


class Part(Protocol):
    """Records that one task can hold."""

    def texts(self) -> pa.Table:
        """`row`; `key`, from its digest; and `first`, the key that it had before any edit.

        An earlier part also gives `past`, a number of which the highest counts. A current one
        gives `stands`, which is false if a later text has taken the record's place.
        """

    def marks(self, rows: np.ndarray) -> pa.Array:
        """As `marks_of` gives them."""


def marks_of(ids: pa.Array | pa.ChunkedArray, bands: pa.Array | pa.ChunkedArray) -> pa.Array:
    """What may outlast an edit: a hash of each record's id, then the ledger's `bands`."""
    pairs = zip(ids.cast(pa.binary()).to_pylist(), bands.to_pylist(), strict=True)
    packed = [
        xxh32_intdigest(id_).to_bytes(4, "little") + own if own else b"" for id_, own in pairs
    ]
    starts = np.cumsum([0, *map(len, packed)]) // 4
    return pa.LargeListArray.from_arrays(starts, np.frombuffer(b"".join(packed), np.uint32))


@dataclass(frozen=True)
class Tracing:
    answers: Exchange  # by current part: `first` and `past` of each row that is not new
    gone: Exchange  # by earlier part: a row for each text that has left

    @classmethod
    def run(
        cls,
        current: Sequence[Part],
        earlier: Sequence[Part],
        records: int,  # of both
        threshold: float,
        crew: Crew,
    ) -> Self:
        def exchange(name: str, columns: dict[str, pa.DataType], partitions: int) -> Exchange:
            return crew.exchange(f"tracing/{name}", pa.schema(columns), partitions)

        self = cls(
            crew.exchange("tracing/answers", _ANSWER, max(len(current), 1)),
            crew.exchange("tracing/gone", _ROW, max(len(earlier), 1)),
        )
        if not earlier:
            return self
        now, then = list(enumerate(current)), list(enumerate(earlier))
        key, partitions = {"key": _KEY}, crew.partitions_for(records)
        known = exchange("known", key | _PLACE | _PAST, partitions)
        asked = exchange("asked", key | _PLACE | {"stands": pa.bool_()}, partitions)
        listings = [(known, each) for each in then] + [(asked, each) for each in now]
        crew.map("Listing earlier texts", _list_texts, listings)
        counts = crew.map("Finding what is new", partial(self._meet, known, asked), known.numbers)
        left, arrived = map(sum, zip(*counts, strict=True))
        if not left or not arrived:
            return self

        marks = Banding.for_threshold(threshold).bands + 1
        partitions = crew.partitions_for((left + arrived) * marks / _MARK_ROWS_A_RECORD)
        old = exchange("old-marks", key | _PAST, partitions)
        new = exchange("new-marks", key | _PLACE | {"text": _KEY}, partitions)
        votes = exchange("votes", {"row": _NUMBER, "rare": pa.bool_()} | _PAST, len(now))
        crew.map("Reading what has left", partial(self._mark_old, old), then)
        crew.map("Reading what has come", partial(self._mark_new, new), now)
        crew.map("Finding edits", partial(_vote, old, new, votes), old.numbers)
        crew.map("Settling edits", partial(self._settle, votes, threshold), votes.numbers)
        return self

    def found(self, part: int) -> pa.Table:
        """`row`, `first` and `past`, once for each record that is not new."""
        return _best(self.answers.receive(part), "row")

    def left(self, part: int) -> np.ndarray:
        """Rows of an earlier part. A text that several had is named in one of them."""
        return np.sort(self.gone.receive(part)["row"].to_numpy())

    def _meet(self, known: Exchange, asked: Exchange, partition: int) -> tuple[int, int]:
        """Counts the texts that have left, and those that have come."""
        told, asking = known.receive(partition), asked.receive(partition)
        pasts = _best(told, "key").select(["key", *_PAST])
        found = asking.join(pasts, "key", join_type="inner", use_threads=False)
        self.answers.send(partition, found["part"].to_numpy(), found)
        texts = _best(told.filter(pc.not_equal(told["row"], _ALIAS)), "key")
        standing = asking["key"].filter(asking["stands"]).combine_chunks()
        gone = texts.filter(pc.invert(pc.is_in(texts["key"], standing)))
        self.gone.send(partition, gone["part"].to_numpy(), gone)
        return len(gone), len(asking) - len(found)

    def _mark_old(self, marks: Exchange, numbered_part: tuple[int, Part]) -> None:
        number, part = numbered_part
        if len(rows := self.left(number)):
            _send_marks(marks, number, part, _among(part.texts(), rows))

    def _mark_new(self, marks: Exchange, numbered_part: tuple[int, Part]) -> None:
        number, part = numbered_part
        texts = _placed(part.texts(), number)
        rows = np.setdiff1d(texts["row"].to_numpy(), self.found(number)["row"].to_numpy())
        if len(rows):
            _send_marks(marks, number, part, _among(texts, rows))

    def _settle(self, votes: Exchange, threshold: float, part: int) -> None:
        self.answers.put("edits", part, _originals(votes.receive(part), threshold))


def _list_texts(listing: tuple[Exchange, tuple[int, Part]]) -> None:
    """An edited text goes by its first key as well, so that edits may pile up."""
    exchange, (number, part) = listing
    texts = _placed(part.texts(), number)
    aliases = texts.filter(pc.not_equal(texts["key"], texts["first"]))
    aliases = _with(aliases, "key", aliases["first"])
    name, value = ("stands", False) if "stands" in texts.column_names else ("row", _ALIAS)
    aliases = _with(aliases, name, pa.repeat(pa.scalar(value, texts[name].type), len(aliases)))
    rows = pa.concat_tables([texts, aliases])
    exchange.scatter(number, rows["key"].to_numpy(), rows)


def _send_marks(exchange: Exchange, number: int, part: Part, texts: pa.Table) -> None:
    marks = part.marks(texts["row"].to_numpy())
    owners, starts = pc.list_parent_indices(marks).to_numpy(), marks.offsets.to_numpy()
    places = (np.arange(len(owners)) + starts[0] - starts[owners]).astype(np.uint64)
    keys = places << np.uint64(32) | marks.flatten().to_numpy()
    rows = texts.rename_columns({"key": "text"}).take(owners).append_column("key", [keys])
    exchange.scatter(number, keys, rows)


def _vote(old: Exchange, new: Exchange, votes: Exchange, partition: int) -> None:
    """A vote for each mark that a new text shares with one that has left."""
    earlier, later = _best(old.receive(partition), "key", "first"), new.receive(partition)
    their_keys, keys = earlier["key"].to_numpy(), later["key"].to_numpy()
    starts = np.searchsorted(their_keys, keys)
    rivals = np.searchsorted(their_keys, keys, "right") - starts
    claimed = np.sort(later.group_by(["key", "text"]).aggregate([])["key"].to_numpy())
    claimants = np.searchsorted(claimed, keys, "right") - np.searchsorted(claimed, keys)
    rare = (rivals <= _CROWD) & (claimants <= _CROWD)
    ours, steps = np.nonzero(rivals[:, None] > np.arange(_CROWD))
    rows = earlier.select(list(_PAST)).take(starts[ours] + steps)
    rows = rows.append_column("row", later["row"].take(ours)).append_column("rare", [rare[ours]])
    votes.send(partition, later["part"].to_numpy()[ours], rows)


def _originals(votes: pa.Table, threshold: float) -> pa.Table:
    """For each row, the earlier text that it shares most with, if that is enough.

    Bands only estimate similarity. So that a near-duplicate is all but never missed, three
    quarters of the threshold will do, unless it is a template that the two have in common.
    """
    banding = Banding.for_threshold(threshold)
    rare_marks = max(2, round(banding.bands * (0.75 * threshold) ** banding.rows))
    any_marks = max(2, math.ceil(1.2 * banding.bands * threshold**banding.rows))
    sums = [("rare", "sum"), ("rare", "count"), ("past", "max")]
    pairs = votes.group_by(["row", "first"]).aggregate(sums).rename_columns({"past_max": "past"})
    enough = (pc.field("rare_sum") >= rare_marks) | (pc.field("rare_count") >= any_marks)
    return _best(pairs.filter(enough), "row", by="rare_count")


def _best(table: pa.Table, *names: str, by: str = "past") -> pa.Table:
    """Sorted by these columns, with only the highest of the rows that are equal in them."""
    ties = [name for name in ("first", *_PLACE) if name in table.column_names]
    order = [(name, "descending" if name == by else "ascending") for name in (*names, by, *ties)]
    table, firsts = table.sort_by(order), np.arange(len(table)) == 0
    for column in (table[name].to_numpy() for name in names):
        firsts[1:] |= column[1:] != column[:-1]
    return table.filter(firsts)


def _among(texts: pa.Table, rows: np.ndarray) -> pa.Table:
    return texts.filter(np.isin(texts["row"].to_numpy(), rows))


def _placed(texts: pa.Table, number: int) -> pa.Table:
    return texts.append_column("part", [np.full(len(texts), number)])


def _with(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)
