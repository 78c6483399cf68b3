"""Keeps a source within its `max_documents` and `max_bytes`.

Its documents queue, those of the parent version first and otherwise in a seeded order, and the
queue is cut where the cap is reached. A histogram finds the place without gathering the queue.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from danlu.recipe.sources import Source
from tasks.corpus.columns import draws, values
from tasks.engines.mapreduce import Executor

_BINS = 1024

Fates = Callable[[], pa.Table]  # reads the fates of one chunk


def is_capped(source: Source) -> bool:
    return bool(source.max_documents or source.max_bytes)


def capped_bytes(source: Source, documents: int, size: int) -> float:
    """Estimates how much of this much text the cap lets through."""
    by_count = (source.max_documents or documents) * size / max(documents, 1)
    return min(size, by_count, source.max_bytes or size)


def queue_places(fates: pa.Table, seed: int) -> np.ndarray:
    """Returns each record's place in the queue, in [0, 1)."""
    return np.asarray((values(fates["newcomer"]) + draws(fates["digest"], seed, "cap")) / 2)


def find_cutoff(source: Source, chunks: Sequence[Fates], seed: int, executor: Executor) -> float:
    """Returns the place in the queue from which documents are over the cap."""
    title = f"Capping {source.name}"
    limits = np.array([source.max_documents or math.inf, source.max_bytes or math.inf])
    bins = sum(executor.map_light(title, partial(_histogram, seed), chunks), np.zeros((_BINS, 2)))
    over = (np.cumsum(bins, axis=0) > limits).any(axis=1)
    if not over.any():
        return math.inf
    crossing = int(over.argmax())
    queue = np.concatenate(executor.map_light(title, partial(_within_bin, seed, crossing), chunks))
    queue = queue[np.argsort(queue[:, 0])]
    totals = bins[:crossing].sum(axis=0) + np.cumsum(queue[:, 1:], axis=0)
    return float(queue[(totals > limits).any(axis=1).argmax(), 0])


def _queue(seed: int, fates: Fates) -> np.ndarray:
    """Returns a row for each document that would stay: its place, 1, and its bytes."""
    table = fates()
    kept = table.filter(table["reason"].is_null())
    return np.column_stack([queue_places(kept, seed), np.ones(len(kept)), values(kept["bytes"])])


def _histogram(seed: int, fates: Fates) -> np.ndarray:
    queue, bins = _queue(seed, fates), np.zeros((_BINS, 2))
    np.add.at(bins, (queue[:, 0] * _BINS).astype(int), queue[:, 1:])
    return bins


def _within_bin(seed: int, number: int, fates: Fates) -> np.ndarray:
    queue = _queue(seed, fates)
    return np.asarray(queue[(queue[:, 0] * _BINS).astype(int) == number])
