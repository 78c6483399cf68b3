"""Chunks: consecutive records of one source, few enough for one task. Each becomes a shard.

Where chunks begin and end depends only on the records, never on how they came to be stored.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import read_table
from danlu.io.store import Store
from danlu.recipe.sources import Source
from tasks.corpus.columns import with_columns

SEGMENT_BYTES, SEGMENT_RECORDS = 8 << 20, 50_000
CHUNK_BYTES, CHUNK_RECORDS = 16 << 20, 100_000


class Segment(NamedTuple):
    """Consecutive records of one part, and where in the cache they are."""

    batch: str
    start: int
    records: int
    bytes: int


@dataclass(frozen=True, eq=False)
class Chunk:
    """Where a chunk's records lie in the cache's batches.

    It travels to a worker at every step and may hold 100,000 files, so it is made of arrays.
    """

    number: int
    source: Source
    cache: Store
    batches: list[str]
    # For each of its segments: its part's name, its batch's number, its start, its records.
    names: pa.Array
    batch_numbers: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(
        cls, number: int, source: Source, cache: Store, named: list[tuple[str, Segment]]
    ) -> Self:
        names = pa.array([name.encode(errors="replace") for name, _ in named], pa.string())
        batch_numbers: dict[str, int] = {}
        rows = [
            (batch_numbers.setdefault(s.batch, len(batch_numbers)), s.start, s.records)
            for _, s in named
        ]
        return cls(
            number, source, cache, list(batch_numbers), names, *np.array(rows, np.int32).T.copy()
        )

    @property
    def records(self) -> int:
        return int(self.lengths.sum())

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
        pieces = []
        for number, path in enumerate(self.batches):
            batch, wanted = read_table(self.cache, path, columns), rows[batch_numbers == number]
            is_whole = np.array_equal(wanted, np.arange(len(batch)))
            pieces.append(batch if is_whole else batch.take(wanted))
        table = pa.concat_tables(pieces)
        if (np.diff(batch_numbers) >= 0).all():
            return table
        return table.take(np.argsort(np.argsort(batch_numbers, kind="stable")))


def pack(segments: Iterable[tuple[str, Segment]]) -> Iterator[list[tuple[str, Segment]]]:
    """Divides the segments of a source, each with its part's name, among chunks."""
    held: list[tuple[str, Segment]] = []
    size = records = 0
    for name, segment in segments:
        held.append((name, segment))
        size, records = size + segment.bytes, records + segment.records
        if size >= CHUNK_BYTES or records >= CHUNK_RECORDS:
            yield held
            held, size, records = [], 0, 0
    if held:
        yield held
