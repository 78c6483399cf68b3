"""A set of 64-bit keys that some tasks fill, and others search ledgers for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from danlu.io.store import Store
from danlu.text.overlap import RunIndex
from danlu.text.word_hashes import Hashes, distinct
from tasks.engines.mapreduce import Executor

MOST_RECORDS = 1_000_000  # whose keys a set may have, since every worker holds it
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # the index wants its keys' top bits even


@dataclass(frozen=True)
class KeySet:
    store: Store

    def add(self, sender: int | str, keys: Iterable[np.ndarray]) -> None:
        joined = np.concatenate([each.ravel().view(np.uint64) for each in keys])
        self.store.write(f"parts/{sender}", distinct(joined * _SPREAD).tobytes())

    def close(self, executor: Executor) -> None:
        """Joins what was added, after which it can be searched."""
        executor.map("Sorting keys", _join, [self.store])

    def has_any(self, keys: np.ndarray) -> np.ndarray:
        """Flags each row of a matrix that has a key of the set."""
        rows = Hashes(keys.ravel() * _SPREAD, np.arange(len(keys) + 1) * keys.shape[1])
        return np.asarray(_index(self.store).find(rows)[1] > 0)


def _join(store: Store) -> None:
    parts = store / "parts"
    keys = np.frombuffer(b"".join(parts.each(parts.read, parts.names())), np.uint64)
    store.write("all", distinct(keys).tobytes())


@lru_cache(maxsize=1)
def _index(store: Store) -> RunIndex:
    return RunIndex(np.frombuffer(store.read("all"), np.uint64).copy())
