"""Conversions between Arrow, NumPy and Python that work on the buffers directly.

Arrow's own conversions import pandas, which takes longer than searching a million records.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def strings(texts: Sequence[str]) -> pa.Array:
    return _binaries([each.encode(errors="replace") for each in texts]).cast(pa.string())


def mask(flags: np.ndarray) -> pa.Array:
    bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, bits])


def where(flags: pa.ChunkedArray) -> np.ndarray:
    """The numbers of the rows that are true."""
    if not len(flags) or not len(rows := pc.indices_nonzero(flags)):
        return np.zeros(0, np.int64)
    return np.frombuffer(rows.buffers()[1], np.int64, len(rows))


def among(column: pa.ChunkedArray, wanted: Collection[bytes]) -> np.ndarray:
    """The numbers of the rows of a binary column that hold one of the wanted values."""
    return where(pc.is_in(column, _binaries(list(wanted)).cast(column.type)))


def equals(column: pa.ChunkedArray, value: str) -> np.ndarray:
    """A flag for each row of a column of strings."""
    flags = np.zeros(len(column), bool)
    flags[where(pc.is_in(column, strings([value])))] = True
    return flags


def integers(column: pa.ChunkedArray) -> np.ndarray:
    return _values(column.cast(pa.int64()), np.int64, 1)


def digest_keys(digests: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The first 64 bits of each 128-bit digest, by which texts are joined and looked up."""
    return _values(digests, np.uint64, 2)


def _values(column: pa.Array | pa.ChunkedArray, dtype: type, width: int) -> np.ndarray:
    """The first of the `width` numbers that each row takes up."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    start, stop = width * array.offset, width * (array.offset + len(array))
    return np.frombuffer(array.buffers()[1] or b"", dtype, stop if len(array) else 0)[start::width]


def _binaries(values: Sequence[bytes]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)
