"""A corpus: Parquet shards with one row a document, and a ledger with one row an input record.

docs/corpus.md describes the columns.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from danlu.io.arrow import equals
from danlu.io.store import Checksum, Store

Split = Literal["train", "holdout"]
SPLITS: dict[str, Split] = {"kept": "train", "held_out": "holdout"}  # by fate

INDEX = "shards.json"
DOCUMENTS = "documents"
LEDGER = "ledger"
DEPARTED = "departed"
BLOCKED = "blocked.parquet"
CHUNKS = "chunks.json"
PURGED = "purged"  # the reason of a record whose text was taken down

# What the corpus stage keeps in the workspace's cache.
CACHE = "cache/corpus"
BATCHES = "batches"  # within a folder for each choice of filters: every record read, with its text
PERMUTATIONS = "permutations-1.json"
FETCHED = "reddit/fetched"  # the crawl, which cannot be made again

DOCUMENT_COLUMNS = ("id", "text", "source", "split", "language", "url", "date", "own_id", "details")
_DROP_COLUMNS = ("id", "reason", "duplicate_of", "similarity", "note", "source", "file", "position",
                 "fate", "url", "date", "details")  # fmt: skip
_REPETITIVE = ("source", "split", "language", "file", "fate", "reason", "step")
_HASHES = ("digest", "signature", "bands")


@dataclass(frozen=True)
class CorpusShard:
    """Documents of one source and one split, with at least `id`, `text`, `source` and `split`."""

    path: str
    source: str
    split: Split
    documents: int
    bytes: int  # of text, as UTF-8


@dataclass(slots=True)
class Account:
    """What became of the bytes of one file, or one member of an archive, once unpacked.

    A file with no writing in it, such as a picture, is neither read nor unread.
    """

    member: str
    records: int
    text_bytes: int  # that its records gave
    read_bytes: int  # of the file, with the markup and the other columns around that text
    unread_bytes: int
    reason: str | None = None  # with its note: why they were not read
    note: str | None = None


ACCOUNT = pa.struct(
    [
        ("member", pa.string()),
        *((name, pa.int64()) for name in ("records", "text_bytes", "read_bytes", "unread_bytes")),
        ("reason", pa.string()),
        ("note", pa.string()),
    ]
)


def corpus_shards(corpus: Store) -> list[CorpusShard]:
    return [CorpusShard(**entry) for entry in corpus.read_json(INDEX)]


def read_table(corpus: Store, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    """One shard of documents or of the ledger. A shard always fits in memory."""
    with corpus.open(path) as stream:
        return pq.ParquetFile(stream).read(columns=columns, use_threads=False)


def read_columns(corpus: Store, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    """As `read_table`, but only these columns travel from S3."""
    with corpus.open_sparsely(path) if columns else corpus.open(path) as stream:
        return pq.ParquetFile(stream, pre_buffer=False).read(columns=columns, use_threads=False)


def read_rows(corpus: Store, path: str, columns: Sequence[str], rows: np.ndarray) -> pa.Table:
    """Reads some rows, and of the others only those that share their row groups."""
    with corpus.open_sparsely(path) as stream:
        file = pq.ParquetFile(stream, pre_buffer=not corpus.is_local)
        sizes = np.array([file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)])
        groups = np.searchsorted(sizes.cumsum(), rows, "right")
        is_read = np.bincount(groups, minlength=len(sizes)) > 0
        table = file.read_row_groups(np.flatnonzero(is_read).tolist(), columns, use_threads=False)
    rows = rows - (sizes * ~is_read).cumsum()[groups]
    return table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)


def write_table(corpus: Store, path: str, table: pa.Table) -> Checksum:
    return corpus.write(path, encode_table(table))


def encode_table(table: pa.Table, group_rows: int | None = None) -> bytes:
    """Equal tables give equal bytes, however they were put together."""
    sink = pa.BufferOutputStream()
    repetitive = [name for name in table.column_names if name in _REPETITIVE]
    leaves = table.flatten().column_names
    compression = {name: "none" if name in _HASHES else "zstd" for name in leaves}
    pq.write_table(
        table.combine_chunks(),
        sink,
        compression=compression,
        use_dictionary=repetitive,
        write_statistics=False,
        row_group_size=group_rows,
    )
    return bytes(sink.getvalue().to_pybytes())


def cached_batches(workspace: Store) -> list[str]:
    return [f"{CACHE}/{path}" for path in (workspace / CACHE).walk() if f"/{BATCHES}/" in path]


def stored_permutations(workspace: Store) -> np.ndarray:
    """MinHash's, as a build left them, which spares the import of datasketch."""
    try:
        return np.array(workspace.read_json(f"{CACHE}/{PERMUTATIONS}"), np.uint32)
    except FileNotFoundError:
        from danlu.text.minhash import draw_permutations

        return draw_permutations()


def ledger_path(chunk: int) -> str:
    return f"{LEDGER}/{chunk:06}.parquet"


def shard_path(chunk: int, split: str) -> str:
    return f"{DOCUMENTS}/{chunk:06}-{split}.parquet"


def ledger_paths(corpus: Store) -> list[str]:
    return [f"{LEDGER}/{name}" for name in corpus.names(LEDGER)]


def chunk_of_path(path: str) -> int:
    """Returns the number in the path of a ledger's file, or of a shard that it describes."""
    return int(PurePosixPath(path).stem.partition("-")[0])


def read_ledger(corpus: Store, path: str, columns: Sequence[str]) -> pa.Table:
    """Reads columns of a ledger, with those that format 1 lacks made up from its shards."""
    ledger = read_columns(corpus, path, [*dict.fromkeys([*columns, "fate"])])
    if missing := [name for name in columns if name not in ledger.column_names]:
        sizes, languages = np.zeros(len(ledger), np.int64), np.full(len(ledger), None)
        for fate, split in SPLITS.items() if missing != ["edit_of"] else ():
            with suppress(FileNotFoundError):  # there was none, or `gc` has taken it
                shard = read_table(
                    corpus, shard_path(chunk_of_path(path), split), ["text", "language"]
                )
                rows = equals(ledger["fate"], fate)
                sizes[rows] = pc.binary_length(shard["text"]).to_numpy()
                languages[rows] = shard["language"].to_pylist()
        made = {
            "bytes": pa.array(sizes),
            "language": pa.array(languages, pa.string()),
            "edit_of": pa.nulls(len(ledger), pa.uint64()),
        }
        for name in missing:
            ledger = ledger.append_column(name, made[name])
    return ledger


def documents(corpus: Store) -> Iterator[dict[str, Any]]:
    """Every document, as `danlu export` writes it. A purged one is a row without text."""
    for shard in corpus_shards(corpus):
        rows = read_table(corpus, shard.path).to_pylist()
        yield from (_exported(row) for row in rows if row["text"])


def dropped(corpus: Store) -> Iterator[dict[str, Any]]:
    """The ledger's drops, each with at least `id`, `reason` and `duplicate_of`."""
    for path in ledger_paths(corpus):
        for row in read_table(corpus, path, _DROP_COLUMNS).to_pylist():
            if row.pop("fate") == "dropped":
                yield _exported(row)


def _exported(row: dict[str, Any]) -> dict[str, Any]:
    """Details become plain fields, and fields that say nothing are left out."""
    details = json.loads(row.pop("details", None) or "{}")
    fields = {key: value for key, value in row.items() if value or key == "duplicate_of"}
    return fields | {key: value for key, value in details.items() if key not in fields}
