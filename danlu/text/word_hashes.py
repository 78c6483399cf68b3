"""Hashes the words and shingles of many texts at once, straight from their UTF-8 bytes."""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from danlu.text.compiling import compiled
from danlu.text.words import fold, is_unspaced, words

Texts: TypeAlias = Sequence[str] | pa.Array | pa.ChunkedArray

_LETTER_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_WORD_FACTOR = np.uint64(0xD6E8FEB86659FD93)

# What the kernel knows of each code point. Describing all of Unicode would take seconds, so a
# page is described when a text first uses it.
_UNDESCRIBED, _WHOLE_WORD, _NEEDS_CONTEXT = 1, 2, 4
_PAGE_BITS = 10
_traits = np.full(sys.maxunicode + 1, _UNDESCRIBED, np.uint8)
_letters = np.zeros(sys.maxunicode + 1, np.uint32)  # folded; 0 for what parts words


@dataclass(frozen=True)
class Hashes:
    """64-bit hashes of several texts, end to end: text i has `values[starts[i]:starts[i + 1]]`."""

    values: np.ndarray
    starts: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, text: int) -> np.ndarray:
        return self.values[self.starts[text] : self.starts[text + 1]]

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def as_sets(self) -> "Hashes":
        """Each text's hashes sorted, without repeats."""
        return self.as_multisets()[0]

    def as_multisets(self) -> tuple["Hashes", np.ndarray]:
        """The sets, and how often each of their values was in its text."""
        values = self.values.copy()
        for start, stop in pairwise(self.starts.tolist()):
            values[start:stop].sort()
        fresh = np.ones(len(values) + 1, bool)
        fresh[1:-1] = values[1:] != values[:-1]
        fresh[self.starts] = True
        firsts = np.flatnonzero(fresh)
        return Hashes(values[fresh[:-1]], np.searchsorted(firsts, self.starts)), np.diff(firsts)

    def to_arrow(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.starts, self.values)

    @classmethod
    def from_arrow(cls, lists: pa.ChunkedArray) -> Self:
        joined = lists.combine_chunks()
        starts = joined.offsets.to_numpy()
        return cls(joined.flatten().to_numpy().copy(), starts - starts[0])


def distinct(numbers: np.ndarray) -> np.ndarray:
    """Does what `np.unique` does, which hashes and is several times slower on large arrays."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def word_hashes(texts: Texts) -> Hashes:
    """Hashes each of `words(text)`, for every text."""
    array = _as_array(texts)
    hashes, traits = _hash_array(array)
    if (awkward := (traits & _NEEDS_CONTEXT) != 0).any():
        folded = [fold(text) for text in array.filter(awkward).to_pylist()]
        order = np.arange(len(array))
        order[awkward] = len(array) + np.arange(len(folded))
        hashes, _ = _hash_array(pa.concat_arrays([array, _as_array(folded)]).take(order))
    return hashes


def shingle_hashes(hashed_words: Hashes, width: int) -> Hashes:
    """Hashes each run of `width` words. A shorter text has no such run."""
    starts = np.concatenate([[0], np.cumsum(np.maximum(hashed_words.counts - width + 1, 0))])
    values = np.empty(starts[-1], np.uint64)
    leaving_factor = np.uint64(pow(int(_WORD_FACTOR), width, 2**64))
    _roll(hashed_words.values, hashed_words.starts, width, leaving_factor, values)
    return Hashes(values, starts)


def _as_array(texts: Texts) -> pa.Array:
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    if isinstance(texts, pa.Array):
        return texts.cast(pa.large_string())
    return pa.array(texts, pa.large_string())


def _hash_array(texts: pa.Array) -> tuple[Hashes, np.ndarray]:
    """Returns the words' hashes, and the traits that each text's characters have between them."""
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.uint64, len(texts) + 1, 8 * texts.offset).copy()
    data = np.frombuffer(byte_buffer or b"", np.uint8)
    data.flags.writeable = False  # so that one compiled version serves every buffer
    values = np.empty(int(offsets[-1] - offsets[0]) // 2 + len(texts) + 1, np.uint64)
    starts, traits = np.zeros(len(texts) + 1, np.int64), np.zeros(len(texts), np.uint8)
    while True:
        wanted = np.zeros(len(_traits) >> _PAGE_BITS, bool)
        _hash_words(data, offsets, _letters, _traits, values, starts, traits, wanted)
        if not wanted.any():
            return Hashes(values[: starts[-1]], starts), traits
        for page in np.flatnonzero(wanted).tolist():
            _describe(page)


def _describe(page: int) -> None:
    codes = slice(page << _PAGE_BITS, (page + 1) << _PAGE_BITS)
    described = [_folded_letter(chr(code)) for code in range(codes.start, codes.stop)]
    letters, needs_context = np.array(described).T
    _letters[codes] = letters
    _traits[codes] = is_unspaced(letters) * _WHOLE_WORD + needs_context * _NEEDS_CONTEXT


def _folded_letter(character: str) -> tuple[int, bool]:
    """What a character folds to, and whether only folding its whole text can tell."""
    folded = fold(character)
    is_letter = bool(words(character))
    first = unicodedata.normalize("NFKD", character)[0]
    joins_previous = unicodedata.category(first).startswith("M") or "\u1160" <= first <= "\u11ff"
    may_end_a_word = "Σ" in unicodedata.normalize("NFKC", character)  # and then becomes ς
    needs_context = joins_previous or may_end_a_word or (is_letter and len(folded) > 1)
    return ord(folded[0]) if is_letter else 0, needs_context


@compiled
def _hash_words(
    data: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    traits: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    traits_met: np.ndarray,
    wanted_pages: np.ndarray,
) -> None:
    # Indexes are unsigned to spare a test for negative ones. A word's hash is stored at every
    # step, and `count` moves on when it ends: a branch there would be mispredicted.
    zero, one = np.uint64(0), np.uint64(1)
    count = zero
    for text in range(len(offsets) - 1):
        at, end, word, met = offsets[text], offsets[text + 1], zero, 0
        while at < end:
            code = np.uint32(data[at])
            at += one
            if code >= 0x80:
                following = 1 + (code >= 0xE0) + (code >= 0xF0)
                code = np.uint32(code & (0x3F >> following))
                for _ in range(following):
                    code = np.uint32(code << 6 | data[at] & 0x3F)
                    at += one
                trait = traits[code]
                met |= trait
                if trait & _UNDESCRIBED:
                    wanted_pages[code >> _PAGE_BITS] = True
                if trait & _WHOLE_WORD:
                    values[count] = word
                    count += np.uint64(word != zero)
                    values[count] = letters[code] * _LETTER_FACTOR
                    count += one
                    word = zero
                    continue
            letter = np.uint64(letters[code])
            values[count] = word
            count += np.uint64((letter == zero) & (word != zero))
            word = (word ^ letter) * _LETTER_FACTOR & (zero - np.uint64(letter != zero))
        values[count] = word
        count += np.uint64(word != zero)
        starts[text + 1], traits_met[text] = count, met


@compiled
def _roll(
    hashed: np.ndarray, starts: np.ndarray, width: int, leaving_factor: np.uint64, out: np.ndarray
) -> None:
    count, half = 0, np.uint64(32)
    for text in range(len(starts) - 1):
        own, shingle = hashed[starts[text] : starts[text + 1]], np.uint64(0)
        for at in range(len(own)):
            shingle = (shingle + (own[at] ^ own[at] >> half)) * _WORD_FACTOR
            if at >= width - 1:
                out[count] = shingle
                count += 1
                leaving = own[at - width + 1]
                shingle -= (leaving ^ leaving >> half) * leaving_factor


_describe(0)  # the kernel takes ASCII as known
