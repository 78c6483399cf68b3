"""Which records a build judges: those of new chunks, and the earlier ones that they can affect.

Judging joins records only by id, by text, by MinHash band and by the links found so. The parent's
ledger has all four, and is the index of the old text. It is searched for the keys of the records
that have come or gone, then for those of the rows found, and so on until none is added. Those rows
are copied into excerpts, which are judged as any chunk is. The others cannot change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import ledger_path, read_columns, read_table, write_table
from danlu.io.arrow import digest_keys
from danlu.io.store import Store
from danlu.text.minhash import Banding
from tasks.corpus import chunks as limits
from tasks.corpus.carrying import Carryover
from tasks.corpus.chunks import Chunk, Segment
from tasks.corpus.columns import Column, string_keys, to_matrix, values, with_columns
from tasks.corpus.fates import FATES, JUDGED, ChunkState, HoldoutDraw
from tasks.corpus.history import ledger_bands, ledgers_of
from tasks.corpus.judged import Carried, Fresh, Judged, as_fates, differing
from tasks.engines.mapreduce import Executor, Shuffle
from tasks.overlap.key_set import MOST_RECORDS, KeySet

MOST_SHARE, _MOST_ROUNDS = 0.5, 12  # past either, judging everything is no slower
_CHUNKS_AN_EXCERPT = 64

_REVISION = FATES.append(pa.field("row", pa.int64()))
_KEYED = ["id", "own_id", "digest", "edit_of", "cluster", "component", "since"]
_RECALLED = (*JUDGED.names, "source", "file", "fate", "bands")
_JUDGED_BY = ("id", "file", "position", "url", "date", "digest", "bytes", "reason", "note", "text",
              "signature")  # fmt: skip

File = tuple[Store, str]


class Old(NamedTuple):
    """Some rows of a chunk that is carried over."""

    chunk: Chunk
    number: int  # in the parent
    rows: np.ndarray
    bytes: int = 0


@dataclass(frozen=True)
class Scope:
    """The chunks to judge, numbered afresh in the order of the corpus, and their past."""

    chunks: list[Chunk]
    fresh: dict[int, int]  # for each chunk of the corpus that is judged whole, its number here
    excerpts: dict[int, File]  # for each of the others here, its rows of the parent's ledger
    ledgers: list[File]  # all that the parent says of these records, and of those that have gone
    earlier_records: int  # in those

    def as_judged(
        self,
        carryover: Carryover,
        states: Sequence[ChunkState],
        duplicates: Shuffle,
        draws: Mapping[str, HoldoutDraw],
        executor: Executor,
    ) -> list[Judged]:
        """Returns every chunk of the corpus, once those here have been through dedup."""
        revisions = executor.shuffle("revisions", _REVISION, len(carryover.chunks))
        excerpts = [(states[number], file) for number, file in self.excerpts.items()]
        homes = executor.map("Revising fates", partial(_revise, duplicates, revisions), excerpts)
        revised = set[int]().union(*homes)

        def judged(chunk: Chunk) -> Judged:
            if chunk.number in self.fresh:
                return Fresh(chunk, states[self.fresh[chunk.number]], duplicates)
            files, own = (
                carryover.predecessor(chunk),
                revisions if chunk.number in revised else None,
            )
            assert files
            return Carried(chunk, draws[chunk.source.name], files, own)

        return list(map(judged, carryover.chunks))


def find_scope(carryover: Carryover, banding: Banding, executor: Executor) -> Scope:
    """Leaves out what cannot change, if that is worth the search."""
    parent, everything = carryover.parent, carryover.chunks
    alike = {each.number: each.number for each in everything}
    if parent is None:
        return Scope(everything, alike, {}, [], 0)
    whole = Scope(everything, alike, {}, ledgers_of(parent.store), parent.metrics["records"])
    carried = [
        Old(everything[own], number, np.array(carryover.notes[number].unsettled, int))
        for own, number in carryover.carried.items()
    ]
    fresh = [chunk for chunk in everything if chunk.number not in carryover.carried]
    gone = sorted({*range(len(whole.ledgers))} - {old.number for old in carried})
    gone_records = whole.earlier_records - sum(old.chunk.records for old in carried)
    records = sum(chunk.records for chunk in everything)
    room = min(MOST_SHARE * records, MOST_RECORDS) - sum(chunk.records for chunk in fresh)
    if not carried or room < 0 or gone_records > MOST_RECORDS:
        return whole
    search = _Search(parent.store, banding, executor.scratch / "scope")
    if (reached := search.run(fresh, gone, carried, room, executor)) is None:
        return whole

    groups = list(_grouped(reached))
    copied = executor.map("Recalling earlier records", search.excerpt, groups)
    # An excerpt takes the place of its first chunk, so records keep the order that ranks them.
    places = [*(each.number for each in fresh), *(group[0].chunk.number for group in groups)]
    numbers = np.argsort(np.argsort(places)).tolist()
    chunks = [replace(each, number=n) for each, n in zip([*fresh, *copied], numbers, strict=True)]
    ledgers = {group[0].number: search.ledger_of(group) for group in groups}
    return Scope(
        sorted(chunks, key=lambda chunk: chunk.number),
        dict(zip(places[: len(fresh)], numbers, strict=False)),
        dict(zip(numbers[len(fresh) :], ledgers.values(), strict=True)),
        [file for _, file in sorted((ledgers | {n: whole.ledgers[n] for n in gone}).items())],
        gone_records + sum(each.records for each in copied),
    )


def _revise(duplicates: Shuffle, revisions: Shuffle, excerpt: tuple[ChunkState, File]) -> set[int]:
    """Sends home the fates of an excerpt that are not as they were, and returns those chunks."""
    state, file = excerpt
    ledger, fates = read_table(*file), state.fates(duplicates)
    before = as_fates(ledger)
    flags_matter = differing(fates, before, ["inherited", "newcomer"])
    revised = differing(fates, before, JUDGED.names) | flags_matter & values(
        fates["reason"].is_null()
    )
    homes = values(ledger["home"])[revised]
    revisions.send(state.number, homes, with_columns(fates, row=ledger["row"]).filter(revised))
    return set(homes.tolist())


@dataclass(frozen=True)
class _Search:
    """Each round searches for the keys of the rows that the round before has found."""

    parent: Store
    banding: Banding
    store: Store

    def run(
        self,
        fresh: list[Chunk],
        gone: list[int],
        old: Sequence[Old],
        room: float,
        executor: Executor,
    ) -> list[Old] | None:
        """Returns the rows that are reached, or None if they are too many."""
        executor.map("Listing what has come", self._list_fresh, fresh)
        executor.map_light("Listing what has gone", self._list_gone, gone)
        for round_number in range(_MOST_ROUNDS):
            self._sought(round_number).close(executor)
            searches = [(each.number, each.rows) for each in old]
            found = executor.map_light(
                "Searching the last version", partial(self._search, round_number), searches
            )
            old = [
                Old(each.chunk, each.number, np.union1d(each.rows, rows), each.bytes + size)
                for each, (rows, size) in zip(old, found, strict=True)
            ]
            if sum(len(each.rows) for each in old) > room:
                break
            if not any(len(rows) for rows, _ in found):
                return old
        return None

    def _list_fresh(self, chunk: Chunk) -> None:
        records = chunk.read("id", "digest", "signature")
        bands = ledger_bands(records["signature"], self.banding)
        keys = [string_keys(records["id"]), digest_keys(records["digest"]), _band_keys(bands)[1]]
        self._sought(0).add(f"fresh-{chunk.number}", keys)

    def _list_gone(self, number: int) -> None:
        ledger = read_columns(self.parent, ledger_path(number), _KEYED)
        self._sought(0).add(f"gone-{number}", [_keys(ledger)[values(ledger["since"].is_valid())]])

    def _sought(self, round_number: int) -> KeySet:
        return KeySet(self.store / f"keys-{round_number}")

    def _search(self, round_number: int, known: tuple[int, np.ndarray]) -> tuple[np.ndarray, int]:
        """Returns the rows of a ledger that this round adds, and the bytes of their texts."""
        number, rows = known
        ledger = read_columns(
            self.parent, ledger_path(number), [*_KEYED, "bands", "reason", "bytes"]
        )
        sought, keys = self._sought(round_number), _keys(ledger)
        found = sought.has_any(keys)
        banded, bands = _band_keys(ledger["bands"])
        found[banded] |= sought.has_any(bands)
        found &= values(ledger["since"].is_valid())  # the others never got past the screen
        found[rows] = round_number == 0  # those given at the start have yet to leave their keys
        if found.any():
            # One that was dropped may now stay, and must then meet all that it resembles.
            may_return = (found & values(ledger["reason"].is_valid()))[banded]
            self._sought(round_number + 1).add(number, [keys[found], bands[may_return]])
        return np.flatnonzero(found), int(values(ledger["bytes"])[found].sum())

    def ledger_of(self, group: Sequence[Old]) -> File:
        return self.store, f"ledger-{group[0].number}"

    def excerpt(self, group: Sequence[Old]) -> Chunk:
        ledger = pa.concat_tables(
            with_columns(
                read_columns(self.parent, ledger_path(old.number), _RECALLED).take(old.rows),
                home=np.full(len(old.rows), old.chunk.number),
                row=old.rows,
            )
            for old in group
        )
        write_table(*self.ledger_of(group), ledger)
        records = pa.concat_tables(old.chunk.only(old.rows).read(*_JUDGED_BY) for old in group)
        write_table(self.store, batch := f"records-{group[0].number}", records)
        whole = Segment(batch, 0, len(records), sum(old.bytes for old in group))
        return Chunk.of(0, group[0].chunk.source, self.store, [("", whole)])


def _keys(ledger: pa.Table) -> np.ndarray:
    """Returns a row of keys for each record. A cluster's is that of one of its texts."""
    texts = digest_keys(ledger["digest"])
    component = pc.coalesce(ledger["component"], ledger["cluster"], pa.array(texts.view(np.int64)))
    return np.column_stack(
        [
            string_keys(pc.coalesce(ledger["own_id"], ledger["id"])),
            texts,
            values(pc.coalesce(ledger["edit_of"], pa.array(texts))),
            values(component).view(np.uint64),
        ]
    )


def _band_keys(bands: Column) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows that have bands, and a row of keys for each."""
    rows = np.flatnonzero(values(bands.is_valid()))
    matrix = to_matrix(bands, np.uint32)[rows]
    return rows, matrix | np.arange(matrix.shape[1], dtype=np.uint64) << np.uint64(32)


def _grouped(reached: Sequence[Old]) -> Iterator[list[Old]]:
    """Groups neighbours of one source, so that an excerpt's place among the chunks is theirs."""
    group: list[Old] = []
    for last, old in zip([*reached[:1], *reached], reached, strict=False):
        follows = (old.chunk.number - last.chunk.number, old.number - last.number) == (1, 1)
        is_full = (
            len(group) == _CHUNKS_AN_EXCERPT
            or sum(each.bytes for each in group) >= limits.CHUNK_BYTES
            or sum(len(each.rows) for each in group) >= limits.CHUNK_RECORDS
        )
        if group and (is_full or not follows or old.chunk.source is not last.chunk.source):
            yield group
            group = []
        group += [old] * bool(len(old.rows))
    if group:
        yield group
