"""Reads, filters and signs the parts that the cache does not hold yet.

Small parts share a task and a batch. A task commits by writing an index of its parts' segments,
so what it finished survives a crash, and next month costs what is new.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import orjson

from danlu.formats.corpus import BATCHES, PERMUTATIONS, read_table, write_table
from danlu.io.store import Store
from danlu.recipe.corpus import Corpus
from danlu.storage import digest_of
from danlu.storage.purges import Purge
from danlu.text.minhash import draw_permutations
from tasks.corpus import chunks
from tasks.corpus.batches import Preparer, from_table, to_table
from tasks.corpus.chunks import Chunk, Segment
from tasks.corpus.filters import filter_settings
from tasks.corpus.records import Part, Record
from tasks.crew import Crew

_BATCH_VERSION = 3  # raise it when the same records would give another batch
_TASK_BYTES, _TASK_PARTS = 2 << 20, 500
_LARGE_PART, _LARGE_SHARE = 32 << 20, 0.05  # a part past both would keep the other workers waiting

Index = dict[str, list[Segment]]  # by a part's key


@dataclass(frozen=True)
class Reading:
    chunks: list[Chunk]
    files_read: int
    files_reused: int


@dataclass(frozen=True)
class _Task:
    parts: list[Part]
    shelf: Store  # the cache's folder for one choice of filters
    preparer: Preparer
    # For a part too large to leave to one worker: where its raw records wait for all of them.
    staging: Store | None


def read_sources(
    corpus: Corpus, parts: dict[str, list[Part]], cache: Store, crew: Crew, purges: Sequence[Purge]
) -> Reading:
    shelves = {
        source.name: cache / digest_of(_BATCH_VERSION, filter_settings(corpus.filters_of(source)))
        for source in corpus.sources
    }
    indexes = {shelf: _read_index(shelf) for shelf in set(shelves.values())}
    total = sum(map(len, parts.values()))
    large = max(_LARGE_PART, _LARGE_SHARE * sum(p.size for each in parts.values() for p in each))
    tasks, unread = [], 0
    for source in corpus.sources:
        shelf = shelves[source.name]
        missing = [part for part in parts[source.name] if part.key not in indexes[shelf]]
        unread += len(missing)
        for group in _grouped(missing):
            preparer = Preparer(corpus.filters_of(source), permutations(cache), purges)
            staged = group[0].size > large
            tasks.append(_Task(group, shelf, preparer, crew.scratch / "raw" if staged else None))

    for task, index in zip(tasks, _run(tasks, crew), strict=True):
        indexes[task.shelf] |= index

    laid: list[Chunk] = []
    for source in corpus.sources:
        shelf = shelves[source.name]
        segments = [(p.name, each) for p in parts[source.name] for each in indexes[shelf][p.key]]
        for packed in chunks.pack(segments):
            laid.append(Chunk.of(len(laid), source, shelf, packed))
    return Reading(laid, unread, total - unread)


@lru_cache(maxsize=1)
def permutations(cache: Store) -> np.ndarray:
    """Kept in the workspace, which spares every later run the import of datasketch."""
    if not cache.exists(PERMUTATIONS):
        cache.write_json(PERMUTATIONS, draw_permutations().tolist())
    return np.array(cache.read_json(PERMUTATIONS), np.uint32)


def _read_index(shelf: Store) -> Index:
    present = {f"{BATCHES}/{name}" for name in shelf.names(BATCHES)}

    def sound_entries(name: str) -> Index:
        stored = shelf.read_json(f"index/{name}")
        batches = stored["batches"]
        return {
            key: [Segment(batches[home], *rest) for home, *rest in rows]
            for key, rows in stored["parts"].items()
            if all(batches[home] in present for home, *_ in rows)
        }

    indexes = shelf.each(sound_entries, shelf.names("index"))
    return {key: segments for index in indexes for key, segments in index.items()}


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


def _run(tasks: list[_Task], crew: Crew) -> list[Index]:
    indexes = crew.map("Reading, filtering and signing", _read, tasks)
    for task, index in zip(tasks, indexes, strict=True):
        if task.staging:
            (segments,) = index.values()
            title = f"Filtering and signing {task.parts[0].name}"
            crew.map(title, partial(_prepare_staged, task), [each.batch for each in segments])
            _commit(task.shelf, index)
    return indexes


def _read(task: _Task) -> Index:
    index: Index = {part.key: [] for part in task.parts}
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
        _commit(task.shelf, index)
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
        write_table(task.staging, batch, to_table(records))
    else:
        write_table(task.shelf, batch, task.preparer.batch_of(records))


def _prepare_staged(task: _Task, batch: str) -> None:
    assert task.staging
    records = from_table(read_table(task.staging, batch))
    write_table(task.shelf, batch, task.preparer.batch_of(records))


def _commit(shelf: Store, index: Index) -> None:
    homes: dict[str, int] = {}
    parts = {
        key: [(homes.setdefault(batch, len(homes)), *rest) for batch, *rest in segments]
        for key, segments in index.items()
    }
    stored = orjson.dumps({"batches": list(homes), "parts": parts})
    shelf.write(f"index/{digest_of(sorted(index))}.json", stored)
