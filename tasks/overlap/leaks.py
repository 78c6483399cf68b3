"""Searches training text for the runs of words that held-out text has.

Each task searches one part of the training text. Workers hold the hashes of the whole holdout,
which `corpus.holdout.max_bytes` bounds.
"""

import io
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self, TypeVar

import numpy as np

from danlu.formats.corpus import CorpusShard, read_table
from danlu.io.store import Store
from danlu.text.overlap import HeldOutText, RunIndex, Sharers, word_runs
from danlu.text.word_hashes import Hashes, Texts
from tasks.engines.mapreduce import Executor

TextPart = Callable[[], Texts]  # reads as much text as one task can hold
Result = TypeVar("Result")


@dataclass(frozen=True)
class LeakSearch:
    """The outcome of a search. Its arrays stay in the store, and only workers read them."""

    store: Store
    runs: int  # distinct ones, in the holdout
    documents: list[int]  # of each part of the training text

    @classmethod
    def run(
        cls, held_out: Sequence[TextPart], training: Sequence[TextPart], executor: Executor
    ) -> Self:
        store = executor.scratch / f"leaks/{uuid.uuid4().hex[:8]}"
        executor.map("Reading the holdout", partial(_hash, store), list(enumerate(held_out)))
        [runs] = executor.map("Indexing the holdout", partial(_index, store), [len(held_out)])
        if not runs:
            return cls(store, runs, [0] * len(training))
        parts = list(enumerate(training))
        return cls(
            store, runs, executor.map("Searching for the holdout", partial(_count, store), parts)
        )

    def analyse(self, function: Callable[[Self], Result], executor: Executor) -> Result:
        """Calls the function on a worker, where it may use `held_out` and `sharers`."""
        return executor.map("Weighing what was found", function, [self])[0]

    def held_out(self) -> HeldOutText:
        [runs] = _load(self.store, "index")
        return HeldOutText(RunIndex(runs), *_load(self.store, "texts"))

    def sharers(self, parts: Iterable[int] | None = None) -> Sharers:
        """Counts the training documents that have each run, in these parts or else in all."""
        counts, documents = np.zeros(self.runs, np.int64), 0
        chosen = range(len(self.documents)) if parts is None else parts
        for part in filter(self.documents.__getitem__, chosen):
            places, found = _load(self.store, f"found/{part}")
            counts[places] += found
            documents += self.documents[part]
        return Sharers(counts, documents)


def shard_part(corpus: Store, shard: CorpusShard) -> TextPart:
    return partial(_shard_texts, corpus, shard.path)


def save_index(store: Store, index: RunIndex) -> None:
    _save(store, "index", index.runs)


@lru_cache(maxsize=1)
def load_index(store: Store) -> RunIndex:
    return RunIndex(*_load(store, "index"))


def _shard_texts(corpus: Store, path: str) -> Texts:
    return read_table(corpus, path, ["text"])["text"].fill_null("")


def _hash(store: Store, numbered_part: tuple[int, TextPart]) -> None:
    number, part = numbered_part
    runs = word_runs(part())
    _save(store, f"held-out/{number}", runs.values, runs.starts)


def _index(store: Store, parts: int) -> int:
    text = HeldOutText.of([Hashes(*_load(store, f"held-out/{n}")) for n in range(parts)])
    save_index(store, text.index)
    _save(store, "texts", text.places, text.lengths)
    return len(text.index.runs)


def _count(store: Store, numbered_part: tuple[int, TextPart]) -> int:
    number, part = numbered_part
    runs = word_runs(part())
    sharers, _ = load_index(store).find(runs)
    places = np.flatnonzero(sharers).astype(np.int32)
    _save(store, f"found/{number}", places, sharers[places])
    return len(runs)


def _save(store: Store, path: str, *arrays: np.ndarray) -> None:
    stream = io.BytesIO()
    np.savez(stream, *arrays)
    store.write(path, stream.getvalue())


def _load(store: Store, path: str) -> list[np.ndarray]:
    return list(np.load(io.BytesIO(store.read(path))).values())
