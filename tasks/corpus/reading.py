"""Reads, filters and signs the parts of the sources that the cache does not hold yet.

The records go into batches: Parquet files in the cache, with a MinHash signature for each text.
Small parts share a task and a batch. A task commits by writing an index of its parts' segments,
so what it finished survives a crash, and next month costs what is new.
"""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import (
    ACCOUNT,
    BATCHES,
    PERMUTATIONS,
    Account,
    encode_table,
    read_table,
    write_table,
)
from danlu.io.arrow import where
from danlu.io.store import Store
from danlu.lineage.ledgers import STORED_OF_LEFT_OUT
from danlu.recipe.corpus import Corpus
from danlu.recipe.filters import FilterChoice
from danlu.storage import digest_of
from danlu.storage.purges import Purge
from danlu.text import minhash
from danlu.text.minhash import draw_permutations
from danlu.text.urls import canonical_url
from danlu.upkeep.purge.shards import BLANK_IN_CACHE, blanked
from danlu.upkeep.purge.traces import Traces
from tasks.corpus import chunks
from tasks.corpus.chunks import Chunk, Extent, Segment
from tasks.corpus.columns import digests, to_binary, with_columns
from tasks.corpus.filters import SELECTION_REASONS, Cleaner, filter_settings
from tasks.corpus.records import Part, Reason, Record
from tasks.engines.mapreduce import Executor

_BATCH_VERSION = 3  # raise it when the same records would give another batch
_TASK_BYTES, _TASK_PARTS = 2 << 20, 500
_LARGE_PART, _LARGE_SHARE = 32 << 20, 0.05  # a part past both would keep the other workers waiting
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_FIELDS = ("position", "text", "id", "url", "date", "reason", "note", "file")
_GROUP_BYTES = 1 << 18  # of text, which is read with any one record that a newcomer resembles
_HUGE_BYTES = 100_000  # of text, in a file that is one document

_Index = dict[str, list[Segment]]  # by a part's key


@dataclass(frozen=True)
class Reading:
    chunks: list[Chunk]
    files_read: int
    files_reused: int


@dataclass(frozen=True)
class _Task:
    parts: list[Part]
    folder: Store  # the cache's folder for one choice of filters
    maker: "_BatchMaker"
    # For a part too large to leave to one worker: where its raw records wait for all of them.
    staging: Store | None


def read_sources(
    corpus: Corpus,
    parts: dict[str, list[Part]],
    cache: Store,
    executor: Executor,
    purges: Sequence[Purge],
    earlier: Sequence[Extent],
) -> Reading:
    """Brings the cache up to date with the parts of each source, and divides it into chunks."""
    folders = {
        source.name: cache / digest_of(_BATCH_VERSION, filter_settings(corpus.filters_of(source)))
        for source in corpus.sources
    }
    indexes = {folder: _read_index(folder) for folder in set(folders.values())}
    total = sum(map(len, parts.values()))
    large = max(_LARGE_PART, _LARGE_SHARE * sum(p.size for each in parts.values() for p in each))
    tasks, unread = [], 0
    for source in corpus.sources:
        folder = folders[source.name]
        missing = [part for part in parts[source.name] if part.key not in indexes[folder]]
        unread += len(missing)
        for group in _grouped(missing):
            maker = _BatchMaker(corpus.filters_of(source), permutations(cache), purges)
            staged = group[0].size > large
            tasks.append(_Task(group, folder, maker, executor.scratch / "raw" if staged else None))

    for task, index in zip(tasks, _run(tasks, executor), strict=True):
        indexes[task.folder] |= index

    all_chunks: list[Chunk] = []
    for source in corpus.sources:
        folder = folders[source.name]
        segments = [
            (part.name, each._replace(key=f"{part.key}/{number}"))
            for part in parts[source.name]
            for number, each in enumerate(indexes[folder][part.key])
        ]
        for packed in chunks.pack(segments, earlier):
            all_chunks.append(Chunk.of(len(all_chunks), source, folder, packed))
    return Reading(all_chunks, unread, total - unread)


@lru_cache(maxsize=1)
def permutations(cache: Store) -> np.ndarray:
    """Returns MinHash's permutations. Storing them spares later runs the import of datasketch."""
    if not cache.exists(PERMUTATIONS):
        cache.write_json(PERMUTATIONS, draw_permutations().tolist())
    return np.array(cache.read_json(PERMUTATIONS), np.uint32)


# The cache's index


def _read_index(folder: Store) -> _Index:
    """Joins the indexes of all tasks, leaving out any part whose batches are not all there."""
    present = {f"{BATCHES}/{name}" for name in folder.names(BATCHES)}

    def sound_entries(name: str) -> _Index:
        stored = folder.read_json(f"index/{name}")
        batches = stored["batches"]
        return {
            key: [Segment(batches[number], *rest) for number, *rest in rows]
            for key, rows in stored["parts"].items()
            if all(batches[number] in present for number, *_ in rows)
        }

    indexes = folder.each(sound_entries, folder.names("index"))
    return {key: segments for index in indexes for key, segments in index.items()}


def _commit(folder: Store, index: _Index) -> None:
    numbers: dict[str, int] = {}
    parts = {
        key: [(numbers.setdefault(batch, len(numbers)), *rest) for batch, *rest, _ in segments]
        for key, segments in index.items()
    }
    stored = orjson.dumps({"batches": list(numbers), "parts": parts})
    folder.write(f"index/{digest_of(sorted(index))}.json", stored)


# Reading parts in tasks


def _grouped(parts: Sequence[Part]) -> Iterator[list[Part]]:
    group: list[Part] = []
    size = 0
    for part in {part.key: part for part in parts}.values():
        if group and (size + part.size > _TASK_BYTES or len(group) == _TASK_PARTS):
            yield group
            group, size = [], 0
        group.append(part)
        size += part.size
    if group:
        yield group


def _run(tasks: list[_Task], executor: Executor) -> list[_Index]:
    indexes = executor.map("Reading, filtering and signing", _read, tasks)
    for task, index in zip(tasks, indexes, strict=True):
        if task.staging:
            (segments,) = index.values()
            title = f"Filtering and signing {task.parts[0].name}"
            executor.map(title, partial(_finish_staged, task), [each.batch for each in segments])
            _commit(task.folder, index)
    return indexes


def _read(task: _Task) -> _Index:
    index: _Index = {part.key: [] for part in task.parts}
    batch, held, size = _new_batch(), list[Record](), 0
    for part in task.parts:
        for records, length in _segments(part):
            index[part.key].append(Segment(batch, len(held), len(records), length))
            held += records
            size += length
            if size >= chunks.SEGMENT_BYTES or len(held) >= chunks.SEGMENT_RECORDS:
                _store(task, batch, held)
                batch, held, size = _new_batch(), [], 0
    if held:
        _store(task, batch, held)
    if not task.staging:
        _commit(task.folder, index)
    return index


def _segments(part: Part) -> Iterator[tuple[list[Record], int]]:
    records: list[Record] = []
    size = 0
    for record in part.read():
        text = record.text
        records.append(record)
        size += len(text) if text.isascii() else len(text.encode(errors="replace"))
        if size >= chunks.SEGMENT_BYTES or len(records) >= chunks.SEGMENT_RECORDS:
            yield records, size
            records, size = [], 0
    if records:
        yield records, size


def _new_batch() -> str:
    return f"{BATCHES}/{uuid.uuid4().hex}.parquet"


def _store(task: _Task, batch: str, records: list[Record]) -> None:
    if task.staging:
        write_table(task.staging, batch, _to_table(records))
    else:
        _write_batch(task, batch, records)


def _finish_staged(task: _Task, batch: str) -> None:
    assert task.staging
    records = _from_table(read_table(task.staging, batch))
    _write_batch(task, batch, records)


def _write_batch(task: _Task, batch: str, records: list[Record]) -> None:
    table = task.maker.batch_of(records)
    group_rows = max(1, len(table) * _GROUP_BYTES // max(table["text"].nbytes, _GROUP_BYTES))
    task.folder.write(batch, encode_table(table, group_rows))


# Making a batch


@dataclass(frozen=True)
class _BatchMaker:
    """Filters and signs records, and blanks the text of any that has been taken down."""

    filters: FilterChoice
    permutations: np.ndarray
    purges: Sequence[Purge] = ()

    def batch_of(self, records: list[Record]) -> pa.Table:
        cleaner = Cleaner(self.filters)
        # The cleaner does not mask what is dropped already.
        excerpt = 0 if filter_settings(self.filters)["mask"] else STORED_OF_LEFT_OUT
        languages, faulted = [], []
        for record in records:
            if arrived_dropped := record.reason is not None:
                record.text = record.text[:excerpt]
            languages.append(cleaner.clean(record))
            selected_out = arrived_dropped or record.reason in SELECTION_REASONS
            faulted.append(record.reason is not None and not selected_out)
            if faulted[-1]:
                _count_as_unread(record)
        table = _to_table(records)
        batch = with_columns(
            table,
            language=pa.array(languages, pa.string()),
            filtered=pa.array(faulted, pa.bool_()),
            bytes=pc.binary_length(table["text"]),
            digest=digests(table["text"]),
            signature=to_binary(minhash.sign(minhash.shingles(table["text"]), self.permutations)),
        )
        return blanked(batch, self._purged(batch), BLANK_IN_CACHE) if self.purges else batch

    def _purged(self, batch: pa.Table) -> np.ndarray:
        flags = Traces(self.purges).copies(batch["text"], batch["digest"])
        # A page that was cut out of the crawl arrives as a record that could not be read.
        urls = {url for purge in self.purges for url in purge.urls}
        for row in where(pc.equal(batch["reason"], Reason.BAD_RECORD)).tolist():
            flags[row] |= canonical_url(batch["url"][row].as_py() or "") in urls
        return flags


def _count_as_unread(record: Record) -> None:
    """A huge file that a filter drops as one document was more likely many, wrongly divided."""
    account = record.account
    if account and account.records == 1 and account.text_bytes > _HUGE_BYTES:
        account.read_bytes, account.unread_bytes = 0, account.read_bytes
        account.reason = record.reason
        account.note = f"taken for one document, and dropped as {record.reason}; see `layout`"


def _to_table(records: list[Record]) -> pa.Table:
    columns = {name: _strings([getattr(each, name) for each in records]) for name in _PLAIN_FIELDS}
    details = [
        json.dumps(each.details, ensure_ascii=False, default=str) if each.details else None
        for each in records
    ]
    accounts = pa.array(
        [each.account and asdict(_encodable(each.account)) for each in records], ACCOUNT
    )
    return pa.table(columns | {"details": _strings(details), "account": accounts})


def _from_table(table: pa.Table) -> list[Record]:
    records = []
    for row in table.to_pylist():
        row["details"] = row["details"] and json.loads(row["details"])
        row["account"] = row["account"] and Account(**row["account"])
        records.append(Record(**row))
    return records


def _encodable(account: Account) -> Account:
    note = account.note and _without_surrogates(account.note)
    return replace(account, member=_without_surrogates(account.member), note=note)


def _strings(texts: list[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON and file names can spell half a character
        return pa.array([text and _without_surrogates(text) for text in texts], pa.string())


def _without_surrogates(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)
