"""Which held-out texts have leaked: half of their own words lie in passages of training text.

It takes no account of where documents begin and end, so it finds the text that is spread over
several training documents, or is a small part of one. The words of a footer or a template, which
many training documents have, are nobody's own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from danlu.text.overlap import RUN_WORDS
from danlu.text.word_hashes import Hashes

_PASSAGE_WORDS = 13  # fewer recur by chance in formulaic text
_TEMPLATE_SHARERS = 20  # a run that more training documents have belongs to a template
# A long text with next to no unseen word has leaked, however common each of its parts is.
_LONG_WORDS, _NEXT_TO_NONE = 200, 0.02
_MOST_SIEVE_BITS = 26


@dataclass(frozen=True)
class RunIndex:
    """Runs of words, which are known by their place in it."""

    runs: np.ndarray  # sorted and distinct

    def find(self, runs: Hashes) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a text and an indexed run that it has, once, as two arrays."""
        sieve, shift = self._sieve
        passed = np.flatnonzero(sieve[(runs.values >> shift).view(np.int64)])
        passed = passed[np.argsort(runs.values[passed])]  # a search in order stays in the cache
        places = np.searchsorted(self.runs, runs.values[passed])
        found = self.runs.take(places, mode="clip") == runs.values[passed]
        texts = np.searchsorted(runs.starts, passed[found], "right") - 1
        return np.divmod(np.unique(texts << 32 | places[found], return_counts=True)[0], 1 << 32)

    @cached_property
    def _sieve(self) -> tuple[np.ndarray, np.uint64]:
        bits = min(len(self.runs).bit_length() + 4, _MOST_SIEVE_BITS)
        sieve, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
        sieve[self.runs >> shift] = True
        return sieve, shift


@dataclass(frozen=True)
class Sharers:
    """How many training documents have each run of an index, and how many there are in all."""

    counts: np.ndarray
    documents: int

    def __add__(self, other: "Sharers") -> "Sharers":
        return Sharers(self.counts + other.counts, self.documents + other.documents)

    def __or__(self, other: "Sharers") -> "Sharers":
        """For corpora that may have the same documents, which must not count twice."""
        return Sharers(np.maximum(self.counts, other.counts), max(self.documents, other.documents))


@dataclass(frozen=True)
class HeldOutText:
    """Texts are known by their number in the order given. It holds hashes only."""

    index: RunIndex
    places: np.ndarray  # in the index, of each text's runs, end to end
    lengths: np.ndarray  # of each text, in runs

    @classmethod
    def of(cls, parts: list[Hashes]) -> Self:
        """Each part is the `word_runs` of some texts."""
        runs = np.concatenate([np.zeros(0, np.uint64), *(part.values for part in parts)])
        lengths = np.concatenate([np.zeros(0, np.int64), *(part.counts for part in parts)])
        distinct, places = np.unique(runs, return_inverse=True)
        return cls(RunIndex(distinct), places, lengths)

    def leaked(self, sharers: Sharers) -> np.ndarray:
        """A flag for each text."""
        template, copied = self._classify(sharers)
        seen = _covered(self._at_first_words(sharers.counts > 0), RUN_WORDS)
        words = self.lengths + RUN_WORDS - 1
        own, copies, unseen = (self._totals(flags) for flags in (~template, copied, ~seen))
        is_all_seen = (words >= _LONG_WORDS) & (unseen < _NEXT_TO_NONE * words)
        return np.asarray((copies > 0) & (2 * copies >= own) | is_all_seen)

    def copied_runs(self, sharers: Sharers, chosen: np.ndarray) -> RunIndex:
        """Of the chosen texts, the runs of the passages that training has too."""
        copied = _unbroken(self._classify(sharers)[1], RUN_WORDS)[self._first_words]
        places = self.places[copied & np.repeat(chosen, self.lengths)]
        return RunIndex(self.index.runs[np.unique(places)])

    def as_training(self, chosen: np.ndarray) -> Sharers:
        """What the chosen texts would add to training."""
        texts = np.repeat(np.flatnonzero(chosen), self.lengths[chosen])
        pairs = np.unique(texts << 32 | self.places[np.repeat(chosen, self.lengths)])
        counts = np.bincount(pairs & 0xFFFFFFFF, minlength=len(self.index.runs))
        return Sharers(counts, int(chosen.sum()))

    def _classify(self, sharers: Sharers) -> tuple[np.ndarray, np.ndarray]:
        """For each word, whether it is a template's, and whether it is in a copied passage."""
        most = min(_TEMPLATE_SHARERS, max(2, sharers.documents // 2))
        template = _covered(self._at_first_words(sharers.counts > most), RUN_WORDS)
        shared = self._at_first_words(sharers.counts > 0) & _unbroken(~template, RUN_WORDS)
        passages = _covered(_unbroken(shared, _PASSAGE_WORDS - RUN_WORDS + 1), _PASSAGE_WORDS)
        # A text that is shorter than a passage counts if the whole of it is shared.
        is_whole = (self._totals(shared) == self.lengths) & (self.lengths > 0)
        return template, passages | np.repeat(is_whole, self.lengths + RUN_WORDS - 1)

    @cached_property
    def _first_words(self) -> np.ndarray:
        """Where each run begins, among the words of all the texts end to end."""
        skipped = (RUN_WORDS - 1) * np.arange(len(self.lengths))
        return np.asarray(np.arange(len(self.places)) + np.repeat(skipped, self.lengths))

    def _at_first_words(self, by_place: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(self.places) + (RUN_WORDS - 1) * len(self.lengths), bool)
        flags[self._first_words] = by_place[self.places]
        return flags

    def _totals(self, by_word: np.ndarray) -> np.ndarray:
        words = self.lengths + RUN_WORDS - 1
        return np.add.reduceat(by_word, np.cumsum(words) - words, dtype=np.int64)


def _covered(firsts: np.ndarray, width: int) -> np.ndarray:
    """Flags the `width` places from each flag on."""
    covered = firsts.copy()
    for step in range(1, width):
        covered[step:] |= firsts[:-step]
    return covered


def _unbroken(flags: np.ndarray, width: int) -> np.ndarray:
    """Flags each place from which the next `width` are all flagged."""
    return ~_covered(~flags[::-1], width)[::-1]
