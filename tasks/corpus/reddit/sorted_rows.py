"""Rows that one worker writes to the workspace, and others read back by ranges of a key."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any
from zlib import crc32

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from danlu.io.store import Store
from danlu.text.urls import host_of

KeyRange = tuple[str, str]  # both ends included

_SLOTS = 16**4
_ROWS_PER_GROUP = 4096


def slot_of(canonical_url: str) -> str:
    """Hashes a URL's host, so that one worker sees all links to a site and can pace them."""
    return f"{crc32(host_of(canonical_url).encode()) % _SLOTS:04x}"


def slot_ranges(wanted: int) -> list[KeyRange]:
    bounds = ((_SLOTS * n // wanted, _SLOTS * (n + 1) // wanted - 1) for n in range(wanted))
    return [(f"{first:04x}", f"{last:04x}") for first, last in bounds]


def write_rows(store: Store, path: str, keyed_rows: Iterable[tuple[str, Any]]) -> None:
    """Writes JSON values or dataclasses, sorted by key. Those with one key keep their order."""
    ordered = sorted(keyed_rows, key=itemgetter(0))
    keys = pa.array([key for key, _ in ordered], pa.string())
    # Decoded at once, since each of orjson's results holds on to a buffer of kilobytes.
    rows = pa.array([orjson.dumps(row).decode() for _, row in ordered], pa.large_string())
    sink = pa.BufferOutputStream()
    table = pa.table({"key": keys, "row": rows})
    pq.write_table(table, sink, _ROWS_PER_GROUP, compression="zstd", write_statistics=["key"])
    store.write(path, sink.getvalue().to_pybytes())


def read_rows(store: Store, path: str, keys: KeyRange) -> Iterator[Any]:
    first, last = keys
    with store.open(path) as stream:
        file = pq.ParquetFile(stream)
        for number in range(file.num_row_groups):
            held = file.metadata.row_group(number).column(0).statistics
            if held and held.min <= last and first <= held.max:
                group = file.read_row_group(number, use_threads=False).to_pydict()
                for key, row in zip(group["key"], group["row"], strict=True):
                    if first <= key <= last:
                        yield orjson.loads(row)
