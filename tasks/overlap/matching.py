"""Record linkage: finds what each record was in earlier corpora, whatever its id and file are now.

Texts are first joined by their digests. An earlier text that matches none has left, and may have
been edited. So its marks, which are its MinHash bands and a hash of its id, are then joined with
those of the texts that are new.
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
from tasks.engines.mapreduce import Executor, Shuffle

MARKS = pa.large_list(pa.uint32())

_KEY, _NUMBER = pa.uint64(), pa.int32()
_PLACE = {"part": _NUMBER, "row": _NUMBER}
_PAST = {"first": _KEY, "past": pa.int64()}
_ROW = pa.schema({"row": _NUMBER})
_MATCH = pa.schema({"row": _NUMBER} | _PAST)
_ALIAS = -1  # in place of the row of a text that is only known to have been there once
_MOST_HOLDERS = 4  # a mark that more texts have, on either side, is a template's
_MARK_ROWS_A_RECORD = 8  # a mark's row is this much lighter than a record's


class RecordPart(Protocol):
    """As many records of a corpus, earlier or current, as one task can hold."""

    def texts(self) -> pa.Table:
        """Returns each record's `row`, its digest's `key`, and its `first` key before any edit.

        An earlier part also gives `past`, a number that matches inherit and of which the highest
        counts. A current one gives `stands`, which is false if a later text has superseded it.
        """

    def marks(self, rows: np.ndarray) -> pa.Array:
        """Returns the marks of these rows, as `marks_of` makes them."""


def marks_of(ids: pa.Array | pa.ChunkedArray, bands: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Lists what may outlast an edit: a hash of each record's id, then the ledger's `bands`."""
    pairs = zip(ids.cast(pa.binary()).to_pylist(), bands.to_pylist(), strict=True)
    packed = [
        xxh32_intdigest(id_).to_bytes(4, "little") + own if own else b"" for id_, own in pairs
    ]
    starts = np.cumsum([0, *map(len, packed)]) // 4
    return pa.LargeListArray.from_arrays(starts, np.frombuffer(b"".join(packed), np.uint32))


@dataclass(frozen=True)
class Matching:
    """Which current records match earlier ones, and which earlier texts have left."""

    matches: Shuffle  # by current part: `first` and `past` of each row that is not new
    gone: Shuffle  # by earlier part: a row for each text that has left

    @classmethod
    def run(
        cls,
        current: Sequence[RecordPart],
        earlier: Sequence[RecordPart],
        records: int,  # of both
        threshold: float,
        executor: Executor,
    ) -> Self:
        def shuffle(name: str, columns: dict[str, pa.DataType], partitions: int) -> Shuffle:
            return executor.shuffle(f"matching/{name}", pa.schema(columns), partitions)

        self = cls(
            executor.shuffle("matching/matches", _MATCH, max(len(current), 1)),
            executor.shuffle("matching/gone", _ROW, max(len(earlier), 1)),
        )
        if not earlier:
            return self
        now, then = list(enumerate(current)), list(enumerate(earlier))
        key, partitions = {"key": _KEY}, executor.partitions_for(records)
        old_texts = shuffle("old-texts", key | _PLACE | _PAST, partitions)
        new_texts = shuffle("new-texts", key | _PLACE | {"stands": pa.bool_()}, partitions)
        listings = [(old_texts, each) for each in then] + [(new_texts, each) for each in now]
        executor.map("Listing earlier texts", _list_texts, listings)
        counts = executor.map(
            "Finding what is new",
            partial(self._match_digests, old_texts, new_texts),
            old_texts.numbers,
        )
        left, arrived = map(sum, zip(*counts, strict=True))
        if not left or not arrived:
            return self

        marks = Banding.for_threshold(threshold).bands + 1
        partitions = executor.partitions_for((left + arrived) * marks / _MARK_ROWS_A_RECORD)
        old = shuffle("old-marks", key | _PAST, partitions)
        new = shuffle("new-marks", key | _PLACE | {"text": _KEY}, partitions)
        votes = shuffle("votes", {"row": _NUMBER, "rare": pa.bool_()} | _PAST, len(now))
        executor.map("Reading what has left", partial(self._mark_old, old), then)
        executor.map("Reading what has come", partial(self._mark_new, new), now)
        executor.map("Finding edits", partial(_vote, old, new, votes), old.numbers)
        executor.map(
            "Settling edits", partial(self._choose_originals, votes, threshold), votes.numbers
        )
        return self

    def found(self, part: int) -> pa.Table:
        """Returns `row`, `first` and `past` for each record of a current part that is not new."""
        return _best(self.matches.receive(part), "row")

    def left(self, part: int) -> np.ndarray:
        """Returns an earlier part's rows that have left. A text that several had is in one."""
        return np.sort(self.gone.receive(part)["row"].to_numpy())

    def _match_digests(
        self, old_texts: Shuffle, new_texts: Shuffle, partition: int
    ) -> tuple[int, int]:
        """Joins one partition by key, and counts the texts that have left and that have come."""
        earlier, current = old_texts.receive(partition), new_texts.receive(partition)
        pasts = _best(earlier, "key").select(["key", *_PAST])
        found = current.join(pasts, "key", join_type="inner", use_threads=False)
        self.matches.send(partition, found["part"].to_numpy(), found)
        texts = _best(earlier.filter(pc.not_equal(earlier["row"], _ALIAS)), "key")
        standing = current["key"].filter(current["stands"]).combine_chunks()
        gone = texts.filter(pc.invert(pc.is_in(texts["key"], standing)))
        self.gone.send(partition, gone["part"].to_numpy(), gone)
        return len(gone), len(current) - len(found)

    def _mark_old(self, marks: Shuffle, numbered_part: tuple[int, RecordPart]) -> None:
        number, part = numbered_part
        if len(rows := self.left(number)):
            _send_marks(marks, number, part, _among(part.texts(), rows))

    def _mark_new(self, marks: Shuffle, numbered_part: tuple[int, RecordPart]) -> None:
        number, part = numbered_part
        texts = _placed(part.texts(), number)
        rows = np.setdiff1d(texts["row"].to_numpy(), self.found(number)["row"].to_numpy())
        if len(rows):
            _send_marks(marks, number, part, _among(texts, rows))

    def _choose_originals(self, votes: Shuffle, threshold: float, part: int) -> None:
        self.matches.put("edits", part, _originals(votes.receive(part), threshold))


def _list_texts(listing: tuple[Shuffle, tuple[int, RecordPart]]) -> None:
    """Sends a part's texts by key, and an edited one by its first key too, so edits may pile up."""
    shuffle, (number, part) = listing
    texts = _placed(part.texts(), number)
    aliases = texts.filter(pc.not_equal(texts["key"], texts["first"]))
    aliases = _with(aliases, "key", aliases["first"])
    name, value = ("stands", False) if "stands" in texts.column_names else ("row", _ALIAS)
    aliases = _with(aliases, name, pa.repeat(pa.scalar(value, texts[name].type), len(aliases)))
    rows = pa.concat_tables([texts, aliases])
    shuffle.scatter(number, rows["key"].to_numpy(), rows)


def _send_marks(shuffle: Shuffle, number: int, part: RecordPart, texts: pa.Table) -> None:
    marks = part.marks(texts["row"].to_numpy())
    owners, starts = pc.list_parent_indices(marks).to_numpy(), marks.offsets.to_numpy()
    places = (np.arange(len(owners)) + starts[0] - starts[owners]).astype(np.uint64)
    keys = places << np.uint64(32) | marks.flatten().to_numpy()
    rows = texts.rename_columns({"key": "text"}).take(owners).append_column("key", [keys])
    shuffle.scatter(number, keys, rows)


def _vote(old: Shuffle, new: Shuffle, votes: Shuffle, partition: int) -> None:
    """Casts a vote for each mark that a new text shares with one that has left."""
    earlier, later = _best(old.receive(partition), "key", "first"), new.receive(partition)
    their_keys, keys = earlier["key"].to_numpy(), later["key"].to_numpy()
    starts = np.searchsorted(their_keys, keys)
    old_holders = np.searchsorted(their_keys, keys, "right") - starts
    new_keys = np.sort(later.group_by(["key", "text"]).aggregate([])["key"].to_numpy())
    new_holders = np.searchsorted(new_keys, keys, "right") - np.searchsorted(new_keys, keys)
    rare = (old_holders <= _MOST_HOLDERS) & (new_holders <= _MOST_HOLDERS)
    ours, steps = np.nonzero(old_holders[:, None] > np.arange(_MOST_HOLDERS))
    rows = earlier.select(list(_PAST)).take(starts[ours] + steps)
    rows = rows.append_column("row", later["row"].take(ours)).append_column("rare", [rare[ours]])
    votes.send(partition, later["part"].to_numpy()[ours], rows)


def _originals(votes: pa.Table, threshold: float) -> pa.Table:
    """Picks for each row the earlier text that it shares most marks with, if those are enough.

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
    """Sorts by these columns, and of the rows that are equal in them keeps the highest in `by`."""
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
