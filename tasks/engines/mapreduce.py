"""Map and shuffle on Dask, for steps whose rows must never pass through the driver.

An `Executor` runs one step at a time. The tasks of a step hand rows to those of later steps
through a `Shuffle`, whose numbered partitions are files in the workspace. A task that runs twice
writes the same files again, so a lost worker loses nothing.

A narrow shuffle writes a file for each sender and partition. For a wide one that would be many
millions, so each sender writes one loose file. Between steps these are merged into bundles, from
which a partition reads its range of bytes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from danlu.io.store import Store
from danlu.storage import digest_of
from tasks.engines.memo import Memo

Item = TypeVar("Item")
Result = TypeVar("Result")

_LOOSE, _BUNDLES, _ADDRESS = "loose", "bundles", "_partition"
_BUNDLE_BYTES = 128 << 20
_FILE_COST = 1 << 17  # so that a bundle has at most a thousand small files
_READS_AT_ONCE = 32
_ITEMS_A_TASK, _FEWEST_TASKS = 16, 8


class Mapper(Protocol):
    """Runs a function on each item under a progress bar, and keeps the results in order."""

    def __call__(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]: ...


@dataclass(frozen=True)
class Shuffle:
    """Rows that the tasks of one step send, and those of a later step receive by partition."""

    store: Store
    schema: pa.Schema
    partitions: int
    is_wide: bool = False

    @property
    def numbers(self) -> range:
        return range(self.partitions)

    def put(self, sender: int | str, partition: int, rows: pa.Table) -> None:
        """Sends all the rows to one partition. A sender may send only once to each."""
        if len(rows):
            self.store.write(f"{partition}/{sender}", _encode(self._conform(rows)))

    def send(self, sender: int | str, partitions: np.ndarray, rows: pa.Table) -> None:
        """Sends each row to the partition given for it."""
        if len(rows) and self.is_wide:
            data = _encode(self._conform(rows).append_column(_ADDRESS, [self._narrow(partitions)]))
            self.store.write(f"{_LOOSE}/{sender}.{len(data)}", data)
        else:
            for partition, own in self._split(partitions, rows):
                self.put(sender, partition, own)

    def scatter(self, sender: int | str, keys: np.ndarray, rows: pa.Table) -> None:
        """Sends rows with equal 64-bit keys to one partition, and spreads the keys evenly."""
        mixed = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 32
        self.send(sender, (mixed * np.uint64(self.partitions) >> 32).view(np.int64), rows)

    def stream(self, partition: int) -> Iterator[pa.Table]:
        """Yields the partition's rows, a bounded amount at a time, in no promised order."""
        for sender in self.store.names(str(partition)):
            yield _decode(self.store.read(f"{partition}/{sender}"))
        bundles = (
            [f"{_BUNDLES}/{name}" for name in self.store.names(_BUNDLES)] if self.is_wide else []
        )
        entries = self.store.read_ranges(
            [(path, 8 * partition, 8 * partition + 16) for path in bundles]
        )
        bounds = (np.frombuffer(entry, "<i8").tolist() for entry in entries)
        ranges = [
            (path, start, stop)
            for path, (start, stop) in zip(bundles, bounds, strict=True)
            if stop > start
        ]
        while ranges:
            sizes = np.cumsum([stop - start for _, start, stop in ranges[:_READS_AT_ONCE]])
            count = max(1, int(np.searchsorted(sizes, _BUNDLE_BYTES)))
            yield pa.concat_tables(map(_decode, self.store.read_ranges(ranges[:count])))
            del ranges[:count]

    def receive(self, partition: int) -> pa.Table:
        tables = list(self.stream(partition)) or [self.schema.empty_table()]
        return pa.concat_tables(tables).combine_chunks()

    def loose_files(self) -> list[str]:
        return self.store.names(_LOOSE)

    def bundle(self, names: Sequence[str]) -> None:
        """Merges loose files into one that begins with where each partition's rows are."""
        rows = pa.concat_tables(_decode(self.store.read(f"{_LOOSE}/{name}")) for name in names)
        sizes, pieces = np.zeros(self.partitions + 1, "<i8"), []
        for partition, own in self._split(rows[_ADDRESS].to_numpy(), rows):
            pieces.append(_encode(own))
            sizes[partition + 1] = len(pieces[-1])
        del rows, own
        offsets = sizes.cumsum() + sizes.nbytes
        self.store.write(f"{_BUNDLES}/{digest_of(names)}", b"".join([offsets.tobytes(), *pieces]))

    def discard(self, names: Sequence[str]) -> None:
        for name in names:
            self.store.remove(f"{_LOOSE}/{name}")

    def _conform(self, rows: pa.Table) -> pa.Table:
        return rows.select(self.schema.names).cast(self.schema)

    def _narrow(self, partitions: np.ndarray) -> np.ndarray:
        return partitions.astype(np.min_scalar_type(self.partitions))  # NumPy sorts these by radix

    def _split(self, partitions: np.ndarray, rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        rows = rows.select(self.schema.names)
        if len(rows) and partitions.min() < partitions.max():
            order = np.argsort(self._narrow(partitions), stable=True)
            rows, partitions = rows.take(order), partitions[order]
        starts = np.flatnonzero(np.diff(partitions.astype(np.int32), prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
            yield int(partitions[start]), rows.slice(start, stop - start)


@dataclass(frozen=True)
class Executor:
    """Runs steps on the workers, and makes their shuffles. No result depends on its two limits."""

    mapper: Mapper
    scratch: Store
    partition_rows: int = 250_000  # documents that one task compares at once
    narrow_partitions: int = 32  # a shuffle with more is wide
    kept: Memo | None = None  # without it, nothing outlasts the scratch folder
    _wide: list[tuple[Shuffle, set[str]]] = field(default_factory=list)

    def map(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Runs one step. What its tasks send can be received from the next step on."""
        results = self.mapper(title, function, items)
        if groups := self._loose_groups():
            self.mapper(f"{title}: bundling", _bundle, groups)
            self.mapper(f"{title}: tidying", _discard, groups)
        return results

    def map_light(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Runs a step whose work on one item may cost less than a task does."""
        size = min(_ITEMS_A_TASK, len(items) // _FEWEST_TASKS + 1)
        groups = [items[start : start + size] for start in range(0, len(items), size)]
        return [each for own in self.map(title, partial(_each, function), groups) for each in own]

    @property
    def memo(self) -> Memo:
        return self.kept or Memo(self.scratch / "memo")

    def _loose_groups(self) -> list[tuple[Shuffle, list[str]]]:
        groups = []
        for shuffle, done in self._wide:
            # A worker that was given up for lost may write a file again, long after.
            names = [name for name in shuffle.loose_files() if name not in done]
            done.update(names)
            groups += [(shuffle, group) for group in _in_bundles(names)]
        return groups

    def shuffle(self, name: str, schema: pa.Schema, partitions: int) -> Shuffle:
        shuffle = Shuffle(
            self.scratch / name, schema, partitions, partitions > self.narrow_partitions
        )
        if shuffle.is_wide:
            self._wide.append((shuffle, set()))
        return shuffle

    def partitions_for(self, rows: float) -> int:
        return max(1, int(-(-rows // self.partition_rows)))


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def _bundle(group: tuple[Shuffle, list[str]]) -> None:
    Shuffle.bundle(*group)


def _discard(group: tuple[Shuffle, list[str]]) -> None:
    Shuffle.discard(*group)


def _in_bundles(names: Sequence[str]) -> Iterator[list[str]]:
    """Yields loose files in groups that fit in memory. Each name ends with the file's size."""
    group: list[str] = []
    size = 0
    for name in names:
        own = max(int(name.rpartition(".")[2]), _FILE_COST)
        if group and size + own > _BUNDLE_BYTES:
            yield group
            group, size = [], 0
        group.append(name)
        size += own
    if group:
        yield group


def _encode(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue().to_pybytes())


def _decode(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
