"""Chunks: consecutive records of one source, few enough for one task. Each becomes a shard.

A chunk that filled up in the parent version stays as it was while its files do, so that the two
versions share its shards. The other records are packed afresh around those. So a month's small
shard grows until it is full, and no two small ones of a source are ever neighbours.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_rows
from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage import digest_of
from tasks.corpus.columns import with_columns

SEGMENT_BYTES, SEGMENT_RECORDS = 8 << 20, 50_000
CHUNK_BYTES, CHUNK_RECORDS = 16 << 20, 100_000


class Segment(NamedTuple):
    """Consecutive records of one part, and where in the cache they are."""

    batch: str
    start: int
    records: int
    bytes: int
    key: str = ""  # of its part and its place there, however it came to be stored


class Extent(NamedTuple):
    """Which segments a chunk has, in few enough bytes to be kept for the next version."""

    first: str
    segments: int
    digest: str

    @classmethod
    def of(cls, named: Sequence[tuple[str, Segment]]) -> Self:
        keys = [(name, each.key, each.records) for name, each in named]
        return cls(named[0][1].key, len(keys), digest_of(keys))


@dataclass(frozen=True, eq=False)
class Chunk:
    """Where a chunk's records lie in the cache's batches.

    It travels to a worker at every step and may hold 100,000 files, so it is made of arrays.
    """

    number: int
    source: Source
    cache: Store
    extent: Extent
    batches: list[str]
    # For each of its segments: its part's name, its batch's number, its start, its records.
    names: pa.Array
    batch_numbers: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(
        cls, number: int, source: Source, cache: Store, named: Sequence[tuple[str, Segment]]
    ) -> Self:
        names = pa.array([name.encode(errors="replace") for name, _ in named], pa.string())
        batch_numbers: dict[str, int] = {}
        rows = [
            (batch_numbers.setdefault(s.batch, len(batch_numbers)), s.start, s.records)
            for _, s in named
        ]
        places = np.array(rows, np.int32).T.copy()
        return cls(number, source, cache, Extent.of(named), list(batch_numbers), names, *places)

    @property
    def records(self) -> int:
        return int(self.lengths.sum())

    def only(self, rows: np.ndarray) -> Self:
        """Picks some of its records, which can be read without most of the others."""
        ends = np.cumsum(self.lengths)
        segments = np.searchsorted(ends, rows, "right")
        return replace(
            self,
            names=self.names.take(segments),
            batch_numbers=self.batch_numbers[segments],
            starts=(self.starts + self.lengths - ends)[segments] + rows,
            lengths=np.ones(len(rows), np.int32),
        )

    def read(self, *columns: str) -> pa.Table:
        """Reads these columns of its records. Each has a `file` and an `id`, made up if need be."""
        if not {"id", "file"} & set(columns):
            return self._stored(list(columns))
        table = self._stored(sorted({*columns, "id", "file", "position"}))
        names = self.names.take(np.repeat(np.arange(len(self.names)), self.lengths))
        files = pc.coalesce(table["file"], names)
        ids = pc.coalesce(table["id"], self._made_ids(files, table["position"]))
        return with_columns(table, file=files, id=ids).select(columns)

    def _made_ids(self, files: pa.ChunkedArray, positions: pa.ChunkedArray) -> pa.ChunkedArray:
        whole = pc.binary_join_element_wise(self.source.name, files, "/")
        within = pc.binary_join_element_wise(whole, positions, "#")
        return pc.if_else(pc.equal(positions, ""), whole, within)

    def _stored(self, columns: list[str]) -> pa.Table:
        """Reads each batch once, though its segments may lie scattered among others'."""
        places = np.cumsum(self.lengths) - self.lengths
        rows = np.arange(self.records) + np.repeat(self.starts - places, self.lengths)
        batch_numbers = np.repeat(self.batch_numbers, self.lengths)
        table = pa.concat_tables(
            read_rows(self.cache, self.batches[number], columns, rows[batch_numbers == number])
            for number in np.unique(self.batch_numbers)
        )
        if (np.diff(batch_numbers) >= 0).all():
            return table
        return table.take(np.argsort(np.argsort(batch_numbers, kind="stable")))


def pack(
    segments: Sequence[tuple[str, Segment]], earlier: Iterable[Extent] = ()
) -> Iterator[Sequence[tuple[str, Segment]]]:
    """Divides the segments of a source, each with its part's name, among chunks."""
    extents, start, at = {extent.first: extent for extent in earlier}, 0, 0
    size = records = 0
    while at < len(segments):
        extent = extents.get(segments[at][1].key)
        same = segments[at : at + extent.segments] if extent else []
        if same and Extent.of(same) == extent and _is_full(*_totals(same)):
            yield from filter(None, [segments[start:at], same])
            start = at = at + len(same)
            size = records = 0
            continue
        size, records, at = size + segments[at][1].bytes, records + segments[at][1].records, at + 1
        if _is_full(size, records) or at == len(segments):
            yield segments[start:at]
            start, size, records = at, 0, 0


def _totals(named: Sequence[tuple[str, Segment]]) -> tuple[int, int]:
    return sum(each.bytes for _, each in named), sum(each.records for _, each in named)


def _is_full(size: int, records: int) -> bool:
    return size >= CHUNK_BYTES or records >= CHUNK_RECORDS
