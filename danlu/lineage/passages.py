"""How much of a passage a text holds, and where.

Words are those of dedup, so case, spacing and punctuation do not count. A word of the passage
matches when it lies in a run of five that the text has too; a shorter passage must be there whole.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.io.arrow import strings, where
from danlu.lineage.answers import Piece
from danlu.text.minhash import SHINGLE_WORDS
from danlu.text.word_hashes import Hashes, shingle_hashes, word_hashes
from danlu.text.words import UNSPACED_CLASS, words

_LETTER = rf"(?:[^\W{UNSPACED_CLASS}]|[\u0300-\u036f])"
_WRITTEN_WORD = re.compile(rf"{_LETTER}+|\S")
_BLOCK = 1000  # characters, at least: a long text is quoted from its best two blocks
_AROUND, _LONGEST_PIECE, _MOST_PIECES = 70, 240, 11  # of a quotation

Span = tuple[int, int]


@dataclass(frozen=True)
class Overlaps:
    """The rows that hold more than half of a passage, the best first."""

    rows: np.ndarray
    shares: np.ndarray  # of the passage's words
    verbatim: np.ndarray  # whether the row has them all, in one piece
    whole: np.ndarray  # whether the passage is most of the row, too


class Passage:
    """The text that is looked for."""

    def __init__(self, text: str) -> None:
        self.text, self._words = text, words(text)
        self._width = min(SHINGLE_WORDS, len(self._words))
        if self._words:
            hashed = word_hashes(strings([text]))
            self._all_words = shingle_hashes(hashed, len(self._words)).values[0]
            runs = shingle_hashes(hashed, self._width).values
            self._runs, self._order, self._repeats = np.unique(
                runs, return_inverse=True, return_counts=True
            )
            # A sieve of the runs' top bits spares nearly every other run the search.
            self._shift = 64 - min(len(runs).bit_length() + 10, 26)
            self._sieve = np.zeros(1 << 64 - self._shift, bool)
            self._sieve[self._runs >> self._shift] = True

    def overlaps(self, texts: pa.Array) -> Overlaps:
        if not self._words:  # signs or emoji, which are looked for as they are
            rows = where(pc.match_substring(texts, self.text.strip()))
            yes = np.ones(len(rows), bool)
            return Overlaps(rows, np.ones(len(rows)), yes, ~yes)
        hashed = word_hashes(texts)
        rows, shares = self._shares(hashed, least=0.5)
        verbatim = shares == 1
        if len(self._words) > self._width and verbatim.any():
            runs = shingle_hashes(hashed, len(self._words))
            verbatim = np.isin(rows, _rows_at(runs, np.flatnonzero(runs.values == self._all_words)))
        whole = hashed.counts[rows] <= 2 * len(self._words)
        order = np.lexsort((~whole, -shares, ~verbatim))
        return Overlaps(rows[order], shares[order], verbatim[order], whole[order])

    def _shares(self, hashed: Hashes, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Finds the rows that hold more than a share of the words, and their shares."""
        theirs, length = shingle_hashes(hashed, self._width), len(self._words)
        places = np.flatnonzero(self._sieve[(theirs.values >> self._shift).view(np.int64)])
        runs = np.searchsorted(self._runs, theirs.values[places]) % len(self._runs)
        known = self._runs[runs] == theirs.values[places]
        rows, runs = _rows_at(theirs, places[known]), runs[known]
        # Most rows have too few runs to be worth laying out word by word.
        at_most = np.bincount(rows, self._repeats[runs]) * self._width
        likely = at_most[rows] > least * length
        rows, numbers = np.unique(rows[likely], return_inverse=True)
        has_run = np.zeros((len(rows), len(self._runs)), bool)
        has_run[numbers, runs[likely]] = True
        starts, matched = has_run[:, self._order], np.zeros((len(rows), length), bool)
        for offset in range(self._width):
            matched[:, offset : offset + len(self._order)] |= starts
        shares = matched.mean(axis=1)
        return rows[shares > least], shares[shares > least]

    def similarity(self, text: str) -> float:
        """Measures as dedup does: texts under five words are alike only if identical."""
        if len(self._words) < SHINGLE_WORDS:
            return float(text in (self.text, self.text.strip()))
        theirs = self._runs_in(text)
        shared = len(np.intersect1d(self._runs, theirs, assume_unique=True))
        return shared / (len(self._runs) + len(theirs) - shared)

    def containment(self, text: str) -> float:
        """Measures the share of the passage's runs that a text has."""
        return float(np.isin(self._runs, self._runs_in(text)).mean()) if self._words else 1.0

    def _runs_in(self, text: str) -> np.ndarray:
        return shingle_hashes(word_hashes(strings([text])), self._width).as_sets().values

    def quotation(self, text: str) -> list[Piece]:
        """Quotes the matching words as the text spells them, and a little around them."""
        start, stop = self._best_window(text)
        edges = [0, *(edge for span in self._spans(text, start, stop) for edge in span), len(text)]
        if len(edges) == 2:
            return []
        edges = [*edges[:_MOST_PIECES], len(text)] if len(edges) > _MOST_PIECES else edges
        before, *middle, after = (re.sub(r"\s+", " ", text[a:b]) for a, b in pairwise(edges))
        parts = [_ending(before.lstrip()), *map(_abridged, middle), _opening(after.rstrip())]
        return [Piece(text=part, matched=n % 2 == 1) for n, part in enumerate(parts) if part]

    def _best_window(self, text: str) -> Span:
        length = max(_BLOCK, 2 * len(self.text))
        if len(text) <= 2 * length or not self._words:
            return 0, len(text)
        blocks = re.finditer(rf"(?s).{{1,{length}}}{_LETTER}*", text)
        edges = [0, *(block.end() for block in blocks)]
        windows = list(zip(edges, edges[2:], strict=False)) or [(0, len(text))]
        texts = strings([text[start:stop] for start, stop in windows])
        if len(rows := self.overlaps(texts).rows):
            return windows[rows[0]]
        rows, shares = self._shares(word_hashes(texts), least=0)  # it is scattered
        return windows[rows[shares.argmax()]] if len(rows) else (0, len(text))

    def _spans(self, text: str, start: int, stop: int) -> Iterator[Span]:
        if not self._words:
            at = text.index(self.text.strip())
            yield at, at + len(self.text.strip())
            return
        written = _WRITTEN_WORD.finditer(text, start, stop)
        spelt = [(word, each.span()) for each in written for word in words(each[0])]
        for first, last in self._stretches([word for word, _ in spelt]):
            yield spelt[first][1][0], spelt[last][1][1]

    def _stretches(self, theirs: list[str]) -> Iterator[Span]:
        """Yields the first and last word of each stretch that matches."""
        before, whole, _ = f" {' '.join(theirs)} ".partition(f" {' '.join(self._words)} ")
        if whole:
            yield before.count(" "), before.count(" ") + len(self._words) - 1
            return
        own, matched = set(_runs_of(self._words, self._width)), [False] * len(theirs)
        for at, run in enumerate(_runs_of(theirs, self._width)):
            if run in own:
                matched[at : at + self._width] = [True] * self._width
        for is_matched, group in groupby(range(len(theirs)), matched.__getitem__):
            if is_matched:
                places = list(group)
                yield places[0], places[-1]


def _runs_of(spelt: list[str], width: int) -> Iterator[tuple[str, ...]]:
    return zip(*(spelt[start:] for start in range(width)), strict=False)


def _rows_at(hashes: Hashes, places: np.ndarray) -> np.ndarray:
    return np.searchsorted(hashes.starts, places, "right") - 1


def _opening(text: str) -> str:
    """Returns the start of a text, cut between words where there is a space near."""
    return text if len(text) <= _AROUND else re.sub(r" \S{0,15}$", "", text[:_AROUND]) + "…"


def _ending(text: str) -> str:
    return _opening(text[-_AROUND - 1 :][::-1])[::-1]


def _abridged(text: str) -> str:
    return text if len(text) <= _LONGEST_PIECE else f"{_opening(text)} {_ending(text)[1:]}"
