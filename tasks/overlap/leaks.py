"""Searches training text for the runs of words that held-out text has.

A shard is searched through its index of runs, which is made the first time. What a search found
is kept for the next, which then asks the shards only about held-out documents that are new, and
counts in full only the training text that has come or gone.

Workers hold the hashes of the whole holdout, which `corpus.holdout.max_bytes` bounds.
"""

import io
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, Self, TypeVar
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from danlu.formats.corpus import read_table, write_table
from danlu.io.store import Store
from danlu.storage.layout import RUN_INDEXES
from danlu.storage.sharing import StoredFile
from danlu.text.overlap import HeldOutText, RunIndex, Sharers
from danlu.text.word_hashes import distinct
from tasks.engines.mapreduce import Executor
from tasks.engines.memo import Memo
from tasks.overlap.run_index import ShardRuns, leak_runs

Result = TypeVar("Result")

_MOST_CHANGED = 256  # parts, which one worker counts in turn


@dataclass(frozen=True)
class TextPart:
    """As much text as one task can hold."""

    read: Callable[[], pa.ChunkedArray]
    shard: str | None = None  # the SHA-256 of the shard that it is, if it has been written

    @classmethod
    def of(cls, shard: StoredFile) -> Self:
        return cls(partial(_texts_in, shard.store, ""), shard.checksum.sha256)


class _Known(NamedTuple):
    """What a search found: in how many documents of some shards each run of some texts is."""

    shards: np.ndarray
    documents: np.ndarray  # of each
    texts: np.ndarray  # their hashes
    runs: np.ndarray  # only those that were found
    counts: np.ndarray

    @classmethod
    def nothing(cls) -> "_Known":
        return cls(*(np.zeros(0, kind) for kind in (str, np.int64, np.uint64, np.uint64, np.int32)))


@dataclass(frozen=True, eq=False)
class LeakSearch:
    """The outcome of a search. Its arrays stay in the store, and only workers read them."""

    store: Store
    memo: Memo
    held: Sequence[TextPart]
    training: Sequence[TextPart]
    changed: Collection[int]  # the parts that are counted in full, when the search is analysed
    leaving: Sequence[str]  # the shards whose counts are taken from what was known
    remember: bool

    @classmethod
    def run(
        cls,
        held_out: Sequence[TextPart],
        training: Sequence[TextPart],
        executor: Executor,
        apart: Collection[str] | None = None,
    ) -> Self:
        """`apart` are the shards that `sharers` may be asked to leave out.

        A search that is given it looks back at earlier versions, and is not kept for the next.
        """
        store, memo = executor.scratch / f"leaks/{uuid.uuid4().hex[:8]}", executor.memo
        known = _recall(memo)
        shards = set(known.shards.tolist())
        steady = shards.intersection(each.shard for each in training).difference(apart or ())
        changed = {n for n, each in enumerate(training) if each.shard not in steady}
        leaving, indexes = sorted(shards - steady), memo.store / RUN_INDEXES
        is_near = steady and len(changed) + len(leaving) <= min(_MOST_CHANGED, 4 * len(steady))
        if not is_near or not all(indexes.each(indexes.exists, leaving)):
            known, changed, leaving = _Known.nothing(), set(), []
        _save(store, "known", *known)

        if written := [training[n] for n in changed if training[n].shard]:
            executor.map("Indexing new shards", partial(_make_index, memo), written)
        parts = list(enumerate(held_out))
        held = executor.map_light("Reading the holdout", partial(_list_unknown, store), parts)
        [asked] = executor.map("Indexing the holdout", _index_unknown, [store])
        if asked or not len(known.shards):
            parts = [(n, each) for n, each in enumerate(training) if n not in changed]
            executor.map_light("Searching for the holdout", partial(_search, store, memo), parts)
        return cls(store, memo, held, training, changed, leaving, apart is None)

    def analyse(self, function: Callable[[Self], Result], executor: Executor) -> Result:
        """Calls the function on a worker, where it may use `held_out` and `sharers`."""
        return executor.map("Weighing what was found", function, [self])[0]

    def held_out(self) -> HeldOutText:
        return self._tally.text

    def sharers(self, parts: Iterable[int] | None = None) -> Sharers:
        """Counts the training documents that have each run, in these parts or else in all."""
        return self._tally.sum(range(len(self.training)) if parts is None else parts)

    @cached_property
    def _tally(self) -> "_Tally":
        return _Tally(self)


class _Found(NamedTuple):
    """The runs that one part has, by their places, and how many of its documents have each."""

    places: np.ndarray
    counts: np.ndarray
    documents: int


class _Tally:
    """Adds up what was known, what the tasks have found, and the parts that have changed."""

    def __init__(self, search: LeakSearch) -> None:
        texts, known = [part.read() for part in search.held], _Known(*_load(search.store, "known"))
        self._search, self.text = search, HeldOutText.of(list(map(leak_runs, texts)))
        self._runs = runs = self.text.index.runs
        self._asked = np.searchsorted(runs, _unknown(search.store))
        self._documents = dict(zip(known.shards.tolist(), known.documents.tolist(), strict=True))
        self._changed = {
            n: _find(_index_of(search.training[n], search.memo), runs) for n in search.changed
        }

        self._steady, places = np.zeros(len(runs), np.int64), np.searchsorted(runs, known.runs)
        is_still_held = np.append(runs, np.uint64(1))[places] == known.runs
        self._steady[places[is_still_held]] = known.counts[is_still_held]
        for shard in search.leaving:
            self._steady -= _stored_index(search.memo, shard).sharers(runs)
        self._steady[self._asked] = 0  # the tasks have counted these
        if search.remember:
            self._remember(texts)

    def sum(self, parts: Iterable[int]) -> Sharers:
        counts, documents = self._add_up(parts)
        return Sharers(counts, sum(documents))

    def _add_up(self, parts: Iterable[int]) -> tuple[np.ndarray, list[int]]:
        counts, documents = self._steady.copy(), []
        for found in map(self._found_in, parts):
            counts[found.places] += found.counts
            documents.append(found.documents)
        return counts, documents

    def _found_in(self, part: int) -> _Found:
        if part in self._changed:
            return self._changed[part]
        if not len(self._asked) and (shard := self._search.training[part].shard) in self._documents:
            return _Found(self._asked, self._asked, self._documents[shard])
        places, counts, documents = _load(self._search.store, f"found/{part}")
        return _Found(self._asked[places], counts, int(documents))

    def _remember(self, texts: Sequence[pa.ChunkedArray]) -> None:
        shards = {each.shard: n for n, each in enumerate(self._search.training) if each.shard}
        if shards:
            counts, documents = self._add_up(shards.values())
            known = _Known(
                np.array([*shards]),
                np.array(documents),
                np.concatenate([np.zeros(0, np.uint64), *map(_hashes, texts)]),
                self._runs[counts > 0],
                counts[counts > 0].astype(np.int32),
            )
            _save(self._search.memo.store, _known_path(self._search.memo), *known)


def save_index(store: Store, index: RunIndex) -> None:
    _save(store, "index", index.runs)


@lru_cache(maxsize=1)
def load_index(store: Store) -> RunIndex:
    return RunIndex(*_load(store, "index"))


def _known_path(memo: Memo) -> str:
    return f"leaks/{memo.line}.npz"


def _recall(memo: Memo) -> _Known:
    with suppress(FileNotFoundError, BadZipFile, EOFError):
        return _Known(*_load(memo.store, _known_path(memo)))
    return _Known.nothing()


def _list_unknown(store: Store, numbered_part: tuple[int, TextPart]) -> TextPart:
    """Lists the runs of the texts that are new. Returns the part, made cheap to read again."""
    number, part = numbered_part
    texts = part.read()
    known = _known_texts(store)
    if len(new := [n for n, key in enumerate(_hashes(texts).tolist()) if key not in known]):
        store.write(f"unknown/{number}", leak_runs(texts.take(new)).values.tobytes())
    if part.shard:
        return part
    write_table(store, path := f"held-out/{number}", pa.table({"text": texts}))
    return TextPart(partial(_texts_in, store, path))


@lru_cache(maxsize=1)
def _known_texts(store: Store) -> set[int]:
    return set(_Known(*_load(store, "known")).texts.tolist())


def _index_unknown(store: Store) -> int:
    folder = store / "unknown"
    runs = np.frombuffer(b"".join(folder.each(folder.read, folder.names())), np.uint64)
    _save(store, "asked", distinct(runs))
    return len(runs)


@lru_cache(maxsize=1)
def _unknown(store: Store) -> np.ndarray:
    return _load(store, "asked")[0]


def _search(store: Store, memo: Memo, numbered_part: tuple[int, TextPart]) -> None:
    number, part = numbered_part
    _save(store, f"found/{number}", *map(np.asarray, _find(_index_of(part, memo), _unknown(store))))


def _find(index: ShardRuns, runs: np.ndarray) -> _Found:
    counts = index.sharers(runs)
    places = np.flatnonzero(counts).astype(np.int32)
    return _Found(places, counts[places], index.documents)


def _index_of(part: TextPart, memo: Memo) -> ShardRuns:
    if part.shard:
        with suppress(FileNotFoundError, ValueError):
            return _stored_index(memo, part.shard)
    index = ShardRuns.of(part.read())
    if part.shard:
        memo.store.write(f"{RUN_INDEXES}/{part.shard}", index.encode())
    return index


def _make_index(memo: Memo, part: TextPart) -> None:
    if not memo.store.exists(f"{RUN_INDEXES}/{part.shard}"):
        _index_of(part, memo)


def _stored_index(memo: Memo, shard: str) -> ShardRuns:
    try:
        return ShardRuns.decode(memo.store.view(path := f"{RUN_INDEXES}/{shard}"))
    except ValueError:
        memo.store.remove(path)  # so that the next search does not count on it
        raise


def _texts_in(store: Store, path: str) -> pa.ChunkedArray:
    return read_table(store, path, ["text"])["text"].fill_null("")


def _hashes(texts: pa.ChunkedArray) -> np.ndarray:
    encoded = texts.cast(pa.large_binary()).to_pylist()
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))


def _save(store: Store, path: str, *arrays: np.ndarray) -> None:
    stream = io.BytesIO()
    np.savez(stream, *arrays)
    store.write(path, stream.getvalue())


def _load(store: Store, path: str) -> list[np.ndarray]:
    return list(np.load(io.BytesIO(store.read(path))).values())
