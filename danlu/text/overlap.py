"""Finds evaluation texts inside documents.

A document contains a text when it has half of the text's runs of 8 words, or 50 of them. A text
of fewer words is too common a phrase to search for, and matches only a document of those words.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from danlu.text.word_hashes import Hashes, Texts, shingle_hashes, word_hashes

RUN_WORDS = 8
_ENOUGH_RUNS = 50
_BOILERPLATE = 100  # a run that more texts share says nothing about any of them
_SIEVE_BITS = 24


@dataclass(frozen=True)
class OverlapIndex:
    """Texts are known by their number in the order given. It holds hashes only."""

    runs: np.ndarray  # sorted
    owners: np.ndarray  # the text of each run
    needed: np.ndarray  # for each text, the runs that a document must have

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        runs = word_runs(list(texts)).as_sets()
        order = np.argsort(runs.values, kind="stable")
        values, owners = runs.values[order], np.repeat(np.arange(len(runs)), runs.counts)[order]
        sharers = np.searchsorted(values, values, "right") - np.searchsorted(values, values)
        values, owners = values[sharers <= _BOILERPLATE], owners[sharers <= _BOILERPLATE]
        half = (np.bincount(owners, minlength=len(runs)) + 1) // 2
        return cls(values, owners, np.minimum(half, _ENOUGH_RUNS))

    def __len__(self) -> int:
        return len(self.needed)

    def find(self, documents: Texts) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a document's number and that of a text in it, as two arrays, by document."""
        runs, shift = word_runs(documents), np.uint64(64 - _SIEVE_BITS)
        sieve = np.zeros(1 << _SIEVE_BITS, bool)
        sieve[self.runs >> shift] = True
        passed = np.flatnonzero(sieve[(runs.values >> shift).view(np.int64)])
        likely = Hashes(runs.values[passed], np.searchsorted(passed, runs.starts)).as_sets()

        first = np.searchsorted(self.runs, likely.values)
        hits = np.searchsorted(self.runs, likely.values, "right") - first
        holders = np.repeat(np.repeat(np.arange(len(likely)), likely.counts), hits)
        entries = np.repeat(first - np.cumsum(hits) + hits, hits) + np.arange(hits.sum())
        pairs, shared = np.unique(holders << 32 | self.owners[entries], return_counts=True)
        holders, texts = np.divmod(pairs, 1 << 32)
        enough = shared >= self.needed[texts]
        return holders[enough], texts[enough]

    def encode(self) -> bytes:
        stream = io.BytesIO()
        for field in fields(self):
            np.save(stream, getattr(self, field.name))
        return stream.getvalue()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        stream = io.BytesIO(data)
        return cls(*(np.load(stream) for _ in fields(cls)))


def word_runs(texts: Texts) -> Hashes:
    """Each text's runs; for a text too short to have one, a single hash of all its words."""
    hashed = word_hashes(texts)
    runs, counts = shingle_hashes(hashed, RUN_WORDS), hashed.counts
    short = np.flatnonzero((counts > 0) & (counts < RUN_WORDS))
    wholes = np.zeros(len(short), np.uint64)
    for place in range(RUN_WORDS - 1):
        going = counts[short] > place
        word = hashed.values[hashed.starts[short[going]] + place]
        wholes[going] = (wholes[going] + (word ^ word >> 32)) * np.uint64(0xC4CEB9FE1A85EC53)
    added_before = np.searchsorted(short, np.arange(len(runs) + 1))
    return Hashes(np.insert(runs.values, runs.starts[short], wholes), runs.starts + added_before)
