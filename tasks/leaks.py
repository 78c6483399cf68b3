"""Searches training text for held-out text, a part a task.

The driver holds the hashes of the holdout, which `corpus.holdout.max_bytes` bounds, and a count
for each of them.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np

from danlu.formats.corpus import CorpusShard, read_table
from danlu.text.leaks import HeldOutText, RunIndex, Sharers
from danlu.text.overlap import word_runs
from danlu.text.word_hashes import Hashes, Texts
from danlu.workspace import Store
from tasks.crew import Crew

Part = Callable[[], Texts]

_INDEX = "index"


@dataclass(frozen=True)
class Search:
    """What a search of some parts has found."""

    store: Store
    runs: int
    documents: list[int]  # of each part

    @classmethod
    def run(cls, held_out: HeldOutText, parts: Sequence[Part], crew: Crew) -> Self:
        store = publish(held_out.index, crew)
        numbered = list(enumerate(parts))
        documents = crew.map("Looking for held-out text", partial(_count, store), numbered)
        return cls(store, len(held_out.index.runs), documents)

    def sharers(self, parts: Iterable[int] | None = None) -> Sharers:
        """Among all the parts, or those with these numbers."""
        counts, documents = np.zeros(self.runs, np.int64), 0
        for part in range(len(self.documents)) if parts is None else parts:
            places, found = np.frombuffer(self.store.read(str(part)), np.uint32).reshape(2, -1)
            counts[places] += found
            documents += self.documents[part]
        return Sharers(counts, documents)


def shard_part(corpus: Store, shard: CorpusShard) -> Part:
    return partial(_shard_texts, corpus, shard.path)


def read_held_out(parts: Sequence[Part], crew: Crew) -> HeldOutText:
    return HeldOutText.of(crew.map("Reading the holdout", _hash, parts))


def publish(index: RunIndex, crew: Crew) -> Store:
    """A new folder, from which tasks can `fetch` it."""
    store = crew.scratch / f"leaks/{uuid.uuid4().hex[:8]}"
    store.write(_INDEX, index.runs.tobytes())
    return store


@lru_cache(maxsize=1)
def fetch(store: Store) -> RunIndex:
    return RunIndex(np.frombuffer(store.read(_INDEX), np.uint64))


def _shard_texts(corpus: Store, path: str) -> Texts:
    return read_table(corpus, path, ["text"])["text"].fill_null("")


def _hash(part: Part) -> Hashes:
    return word_runs(part())


def _count(store: Store, numbered_part: tuple[int, Part]) -> int:
    number, part = numbered_part
    runs = _hash(part)
    counted = np.unique(fetch(store).find(runs)[1], return_counts=True)
    store.write(str(number), np.array(counted, np.uint32).tobytes())
    return len(runs)
