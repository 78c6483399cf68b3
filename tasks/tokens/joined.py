"""Documents laid end to end, and their tokens, for work on whole arrays."""

import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from danlu.text.words import is_unspaced


class CharClass(IntEnum):
    """What a character is, as far as cutting text into pieces and words goes."""

    OTHER = 0  # controls, odd spaces, and all beyond the Basic Multilingual Plane
    SPACE = 1  # space, tab and line ends
    ASCII_LETTER = 2
    HAN = 3  # only those that every version of Unicode has
    PUNCTUATION = 4  # common marks, but not the apostrophe, which joins `'s`
    WORD = 5  # other letters, digits and marks of scripts written with spaces, and `_`
    VISIBLE = 6  # any other visible character


_PUNCTUATION = set(string.punctuation + "，。、；：？！“”‘’（）《》「」『』【】—…") - set("'_")


@dataclass(frozen=True)
class JoinedText:
    documents: Sequence[str]
    joined: str
    points: NDArray[np.uint32]
    document_starts: NDArray[np.int64]  # in characters

    @classmethod
    def join(cls, documents: Sequence[str]) -> Self:
        joined = "".join(documents)
        lengths = np.fromiter(map(len, documents), np.int64, len(documents))
        return cls(documents, joined, code_points(joined), np.cumsum(lengths) - lengths)

    @cached_property
    def classes(self) -> NDArray[np.uint8]:
        return class_table().take(self.points, mode="clip")


@dataclass(frozen=True)
class Encoded:
    """The tokens of a `JoinedText`, and where each lies in it."""

    ids: NDArray[Any]
    document_starts: NDArray[np.int64]  # in tokens
    positions: NDArray[np.int64]  # the character at which each token starts
    aligned: NDArray[np.bool_]  # False for a token that starts part-way through a character

    @classmethod
    def from_offsets(
        cls, ids: NDArray[Any], document_starts: NDArray[np.int64], positions: NDArray[np.int64]
    ) -> Self:
        """The library's offsets show a split character only as tokens that share a position."""
        return cls(ids, document_starts, positions, np.diff(positions, prepend=-1) > 0)


def id_type(last_id: int) -> type[np.unsignedinteger]:
    return np.uint16 if last_id < 2**16 else np.uint32


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def pair_table(*rules: tuple[Sequence[CharClass], Sequence[CharClass]]) -> NDArray[np.bool_]:
    """Flags each pair of neighbouring classes that a rule names. Index it with `pairs`."""
    table = np.zeros((len(CharClass), len(CharClass)), np.bool_)
    for before, after in rules:
        table[np.ix_(before, after)] = True
    return table.ravel()


def pairs(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return before * np.uint8(len(CharClass)) + after


@cache
def class_table() -> NDArray[np.uint8]:
    # The last entry, U+FFFF, is no character; clipping gives its class to all that lie beyond.
    points = np.arange(0x10000, dtype=np.uint32)
    classes = map(_class_of, map(chr, points.tolist()), is_unspaced(points).tolist())
    return np.fromiter(classes, np.uint8, len(points))


def _class_of(character: str, unspaced: bool) -> CharClass:
    category = unicodedata.category(character)[0]
    if character in " \t\n\r":
        return CharClass.SPACE
    if category in "CZ":
        return CharClass.OTHER
    if character in string.ascii_letters:
        return CharClass.ASCII_LETTER
    if "\u4e00" <= character <= "\u9fa5":
        return CharClass.HAN
    if character in _PUNCTUATION:
        return CharClass.PUNCTUATION
    if not unspaced and (category in "LMN" or character == "_"):
        return CharClass.WORD
    return CharClass.VISIBLE
