"""Small operations on Arrow columns that several steps share."""

from collections import Counter
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from danlu.io.arrow import digest_keys
from danlu.text.compiling import compiled

Column: TypeAlias = pa.Array | pa.ChunkedArray

DIGEST = pa.binary(16)


def values(column: Column) -> np.ndarray:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def counts(column: Column) -> Counter[str]:
    found = pc.value_counts(column.drop_null()).to_pylist()
    return Counter({each["values"]: each["counts"] for each in found})


def with_columns(table: pa.Table, **columns: Column | np.ndarray) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def to_binary(matrix: np.ndarray) -> pa.Array:
    """Packs each row of a matrix into one value. `to_matrix` undoes it."""
    kind = pa.binary(matrix.shape[1] * matrix.itemsize)
    return pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(matrix.reshape(-1))])


def to_matrix(column: Column, dtype: type) -> np.ndarray:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    width = array.type.byte_width // np.dtype(dtype).itemsize
    flat: np.ndarray = np.frombuffer(array.buffers()[1] or b"", dtype)
    return flat[array.offset * width : (array.offset + len(array)) * width].reshape(-1, width)


def digests(texts: Column) -> pa.Array:
    return pa.array(map(xxh3_128_digest, texts.cast(pa.large_binary()).to_pylist()), DIGEST)


def string_keys(strings: Column) -> np.ndarray:
    """Hashes short strings, such as ids, to 64 bits."""
    array = strings.cast(pa.large_binary())
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    _, offsets, data = array.buffers()
    keys = np.empty(len(array), np.uint64)
    if len(keys):
        starts = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset).copy()
        _hash_strings(np.frombuffer(data or b"", np.uint8).copy(), starts, keys)
    return keys


@compiled
def _hash_strings(data: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        key = np.uint64(1)
        for at in range(starts[row], starts[row + 1]):
            key = (key + data[at]) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
        keys[row] = key


def lone_clusters(digests: Column) -> np.ndarray:
    """Returns the cluster of each text for as long as it is the oldest of those linked to it."""
    return digest_keys(digests).view(np.int64)


def draws(digests: Column, seed: int, purpose: str) -> np.ndarray:
    """Returns a number in [0, 1) for each text, which depends on nothing else in the corpus."""
    mixed = digest_keys(digests) ^ np.uint64(xxh3_64_intdigest(purpose.encode(), seed))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> 31) * np.uint64(factor)
    return np.asarray((mixed >> 12) / 2.0**52)


def groups(table: pa.Table, *names: str) -> np.ndarray:
    """Numbers the rows so that those equal in these columns share a number, below `len(table)`."""
    numbers = _codes(table[names[0]].combine_chunks())
    for name in names[1:]:
        numbers = _codes(pa.array(numbers << 32 | _codes(table[name].combine_chunks())))
    return numbers


def _codes(array: pa.Array) -> np.ndarray:
    return values(pc.dictionary_encode(array, null_encoding="encode").indices).astype(np.int64)


def group_max(group: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Returns for each row the largest number in its group."""
    largest = np.full(len(group), np.iinfo(np.int64).min)
    np.maximum.at(largest, group, numbers.astype(np.int64))
    return np.asarray(largest[group])


def group_any(group: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return group_max(group, flags) > 0


def group_first(group: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Returns for each row the one of its group that is first in `order`, a permutation."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return np.asarray(order[-group_max(group, -places)])


def spread(table: pa.Table, rows: np.ndarray, length: int) -> pa.Table:
    """Returns a table of `length` rows that has these at the places given, and nulls elsewhere."""
    picks = np.full(length, -1)
    picks[rows] = np.arange(len(rows))
    return table.take(pa.array(picks, mask=picks < 0))


def only(flags: Column | np.ndarray, value: Column | str) -> Column:
    """Returns the value where the flag is true, and null elsewhere."""
    return pc.if_else(flags, value, None)
