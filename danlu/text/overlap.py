"""Finding one text inside others, by the runs of 8 words that they share.

`OverlapIndex` finds evaluation texts inside documents. A document contains a text when it has half
of the text's runs, or 50 of them. A text of fewer words is too common a phrase to search for, and
matches only a document of those words.

`HeldOutText` finds the held-out texts that have leaked: half of their own words lie in passages of
training text. It takes no account of where documents begin and end, so it finds the text that is
spread over several training documents, or is a small part of one. The words of a footer or a
template, which many training documents have, are nobody's own.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from danlu.text.compiling import compiled
from danlu.text.word_hashes import Hashes, Texts, shingle_hashes, word_hashes

RUN_WORDS = 8
_ENOUGH_RUNS = 50
_BOILERPLATE = 100  # a run that more texts share says nothing about any of them
_SIEVE_BITS = 24


_PASSAGE_WORDS = 13  # fewer recur by chance in formulaic text
_TEMPLATE_SHARERS = 20  # a run that more training documents have belongs to a template
# A long text with next to no unseen word has leaked, however common each of its parts is.
_LONG_WORDS, _NEXT_TO_NONE = 200, 0.02
_LOOK_AHEAD = 1024  # runs


def word_runs(texts: Texts) -> Hashes:
    """Hashes each text's runs. A text too short to have one gets one hash of all its words."""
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


@dataclass(frozen=True)
class OverlapIndex:
    """The hashed runs of some texts, which are known by their number in the order given."""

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
        """Pairs each document's number with that of each text in it: two arrays, by document."""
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


@dataclass(frozen=True)
class RunIndex:
    """Runs of words, which are known by their place in it."""

    runs: np.ndarray  # sorted and distinct

    def find(self, runs: Hashes) -> tuple[np.ndarray, np.ndarray]:
        """How many of the texts have each indexed run, and how many such runs each text has."""
        sharers, shared = np.zeros(len(self.runs), np.int32), np.zeros(len(runs), np.int64)
        _look_up(runs.values, runs.starts, self.runs, *self._directory, sharers, shared)
        return sharers, shared

    @cached_property
    def _directory(self) -> tuple[np.ndarray, np.uint64]:
        """Where the runs with each value of the top bits begin."""
        bits = len(self.runs).bit_length() + 1
        starts, shift = np.zeros((1 << bits) + 1, np.int32), np.uint64(64 - bits)
        np.add.at(starts[1:], (self.runs >> shift).view(np.int64), np.int32(1))
        return np.cumsum(starts, out=starts), shift


@dataclass(frozen=True)
class Sharers:
    """How many training documents have each run of an index, and how many there are in all."""

    counts: np.ndarray
    documents: int

    def __add__(self, other: "Sharers") -> "Sharers":
        return Sharers(self.counts + other.counts, self.documents + other.documents)

    def __or__(self, other: "Sharers") -> "Sharers":
        """Joins the counts of corpora that may have the same documents, none counting twice."""
        return Sharers(np.maximum(self.counts, other.counts), max(self.documents, other.documents))


@dataclass(frozen=True)
class HeldOutText:
    """The hashed runs of held-out texts, which are known by their number in the order given."""

    index: RunIndex
    places: np.ndarray  # in the index, of each text's runs, end to end
    lengths: np.ndarray  # of each text, in runs

    @classmethod
    def of(cls, parts: list[Hashes]) -> Self:
        """Joins parts that are each the `word_runs` of some texts."""
        runs = np.concatenate([np.zeros(0, np.uint64), *(part.values for part in parts)])
        lengths = np.concatenate([np.zeros(0, np.int64), *(part.counts for part in parts)])
        order = _sorting_order(runs)
        is_first = np.append(True, np.diff(ordered := runs[order]) > 0)[: len(runs)]
        places = np.empty(len(runs), np.int32)
        places[order] = is_first.cumsum(dtype=np.int32) - 1
        return cls(RunIndex(ordered[is_first]), places, lengths)

    def leaked(self, sharers: Sharers) -> np.ndarray:
        """Flags each text that has leaked into the training documents counted in `sharers`."""
        template, copied = self._classify(sharers)
        seen = _covered(self._at_first_words(sharers.counts > 0), RUN_WORDS)
        words = self.lengths + RUN_WORDS - 1
        own, copies, unseen = (self._totals(flags) for flags in (~template, copied, ~seen))
        is_all_seen = (words >= _LONG_WORDS) & (unseen < _NEXT_TO_NONE * words)
        return np.asarray((copies > 0) & (2 * copies >= own) | is_all_seen)

    def copied_runs(self, sharers: Sharers, chosen: np.ndarray) -> RunIndex:
        """Indexes the runs of the chosen texts' passages that training has too."""
        copied = _unbroken(self._classify(sharers)[1], RUN_WORDS)[self._first_words]
        places = self.places[copied & np.repeat(chosen, self.lengths)]
        return RunIndex(self.index.runs[np.unique(places)])

    def as_training(self, chosen: np.ndarray) -> Sharers:
        """Counts what the chosen texts would add, were they moved to training."""
        texts = np.repeat(np.flatnonzero(chosen), self.lengths[chosen])
        pairs = np.sort(texts << 32 | self.places[np.repeat(chosen, self.lengths)])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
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


def _sorting_order(hashes: np.ndarray) -> np.ndarray:
    """As `argsort`, in half the time: places are sorted in the low bits of the hashes."""
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    order = (np.sort(hashes & ~low | np.arange(len(hashes), dtype=np.uint64)) & low).view(np.int64)
    return np.asarray(order[np.argsort(hashes[order], stable=True)])  # which is nearly sorted


def _covered(firsts: np.ndarray, width: int) -> np.ndarray:
    """Flags the `width` places from each flag on."""
    covered = firsts.copy()
    for step in range(1, width):
        covered[step:] |= firsts[:-step]
    return covered


def _unbroken(flags: np.ndarray, width: int) -> np.ndarray:
    """Flags each place from which the next `width` are all flagged."""
    return ~_covered(~flags[::-1], width)[::-1]


@compiled
def _look_up(
    runs: np.ndarray,
    starts: np.ndarray,
    indexed: np.ndarray,
    directory: np.ndarray,
    shift: np.uint64,
    sharers: np.ndarray,
    shared: np.ndarray,
) -> None:
    last_sharer, text = np.full(len(indexed), -1, np.int32), 0
    firsts, ends = np.empty(_LOOK_AHEAD, np.int32), np.empty(_LOOK_AHEAD, np.int32)
    for block in range(0, len(runs), _LOOK_AHEAD):
        own = runs[block : block + _LOOK_AHEAD]
        for at in range(len(own)):  # with no branch between them, these reads of memory overlap
            top = np.int64(own[at] >> shift)
            firsts[at], ends[at] = directory[top], directory[top + 1]
        for at in range(len(own)):
            while block + at >= starts[text + 1]:
                text += 1
            for place in range(firsts[at], ends[at]):
                if indexed[place] == own[at] and last_sharer[place] != text:
                    last_sharer[place] = text
                    sharers[place] += 1
                    shared[text] += 1
