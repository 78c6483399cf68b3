"""Knowing a purged text again, by its hashes alone."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from danlu.io.arrow import among
from danlu.storage.purges import Purge, Trace
from danlu.text import minhash
from danlu.text.word_hashes import Hashes, Texts

MARK = "[purged]"  # stands in for a quotation

# Runs of five words. A text with fewer is too likely to recur by chance inside another.
_DISTINCTIVE = 40
_QUOTATION = 4  # such runs: eight words
_SIEVE_BITS = 22


def trace_of(digest: bytes, text: str) -> Trace:
    hashes = minhash.shingles([text]).as_sets().values.astype("<u8")
    return Trace(digest=digest.hex(), shingles=base64.b64encode(hashes.tobytes()).decode())


@dataclass(frozen=True)
class Traces:
    """The hashes of all that some purges erased."""

    purges: Sequence[Purge]

    @cached_property
    def digests(self) -> set[bytes]:
        return {bytes.fromhex(digest) for purge in self.purges for digest in purge.digests}

    def copies(self, texts: Texts, digests: pa.ChunkedArray | None = None) -> np.ndarray:
        """Flags a purged text, a near-copy, a long passage of one, and a text that contains one."""
        flags = np.zeros(len(texts), bool)
        if digests is not None:
            flags[among(digests, self.digests)] = True
        if self._sets:
            shingles = minhash.shingles(texts)
            fewest = min(share * min(len(own), _DISTINCTIVE) for own, share in self._sets)
            for row in np.flatnonzero(self._known_runs(shingles) >= fewest).tolist():
                theirs = np.unique(shingles[row])
                flags[row] |= any(_is_copy(theirs, own, share) for own, share in self._sets)
        return flags

    def quotations(self, texts: Sequence[str]) -> np.ndarray:
        """Flags each text that quotes a purged one."""
        if not self._sets or not texts:
            return np.zeros(len(texts), bool)
        return np.asarray(self._known_runs(minhash.shingles(texts)) >= self._fewest_quoted)

    def passages(self, text: str) -> list[range]:
        """Finds each quotation in a longer text, as places of words. A word may be changed."""
        if not self._sets:
            return []
        places = self._known_places(minhash.shingles([text]))
        groups = np.split(places, np.flatnonzero(np.diff(places) > minhash.SHINGLE_WORDS + 1) + 1)
        return [
            range(group[0], group[-1] + minhash.SHINGLE_WORDS)
            for group in groups
            if len(group) >= self._fewest_quoted
        ]

    def is_taken_from(self, text: str) -> bool:
        """Tells whether a text holds a quotation, or is shorter and mostly a purged text's."""
        if not self._sets:
            return False
        shingles = minhash.shingles([text.encode(errors="replace").decode()])
        known = len(self._known_places(shingles))
        return known >= self._fewest_quoted or 2 * known > len(shingles.values)

    @cached_property
    def _fewest_quoted(self) -> int:
        return min(_QUOTATION, *(len(own) for own, _ in self._sets))

    @cached_property
    def _sets(self) -> list[tuple[np.ndarray, float]]:
        return [
            (np.frombuffer(base64.b64decode(trace.shingles), "<u8"), purge.threshold)
            for purge in self.purges
            for trace in purge.traces
            if trace.shingles
        ]

    @cached_property
    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        """Every purged run, and a sieve of their top bits that spares most the search."""
        known = np.unique(np.concatenate([own for own, _ in self._sets]))
        sieve = np.zeros(1 << _SIEVE_BITS, bool)
        sieve[known >> 64 - _SIEVE_BITS] = True
        return known, sieve

    def _known_places(self, shingles: Hashes) -> np.ndarray:
        known, sieve = self._known
        places = np.flatnonzero(sieve[(shingles.values >> 64 - _SIEVE_BITS).view(np.int64)])
        return np.asarray(places[np.isin(shingles.values[places], known)])

    def _known_runs(self, shingles: Hashes) -> np.ndarray:
        return np.diff(np.searchsorted(self._known_places(shingles), shingles.starts))


def _is_copy(one: np.ndarray, other: np.ndarray, threshold: float) -> bool:
    shared, shorter = len(np.intersect1d(one, other, assume_unique=True)), min(len(one), len(other))
    whole = shorter if shorter >= _DISTINCTIVE else len(one) + len(other) - shared
    return shared / whole >= threshold
