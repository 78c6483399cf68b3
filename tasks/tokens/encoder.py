"""The ids that `tokenizers` gives, several times faster: each distinct piece is encoded once.

Text is cut only where the tokenizer would cut it anyway, so the pieces' ids, end to end, are the
whole text's. A tokenizer whose rules are not known here gets whole documents for pieces.
"""

import json
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer

from danlu.formats.tokenizer import WORD_PATTERN
from danlu.text.words import is_unspaced
from tasks.tokens.merges import BYTE_LETTERS, MAX_WORD_BYTES, Merges, is_plain_bpe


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


_LETTERS = (CharClass.ASCII_LETTER, CharClass.HAN)
_BEFORE_SPACES = (
    (*_LETTERS, CharClass.PUNCTUATION, CharClass.WORD, CharClass.VISIBLE),
    (CharClass.SPACE,),
)
_AROUND_PUNCTUATION = (_LETTERS, (CharClass.PUNCTUATION,)), ((CharClass.PUNCTUATION,), _LETTERS)

_ONE_WORD = "^ ?[A-Za-z\u4e00-\u9fa5]+$"

_REMEMBERED_CHARACTERS = 5_000_000
_OFFSET_SHIFT = 32


@dataclass(frozen=True)
class JoinedText:
    """Documents laid end to end, with every character's class, for work on whole arrays."""

    documents: Sequence[str]
    joined: str
    document_starts: NDArray[np.int64]  # in characters
    classes: NDArray[np.uint8]

    @classmethod
    def join(cls, documents: Sequence[str]) -> Self:
        joined = "".join(documents)
        lengths = np.fromiter(map(len, documents), np.int64, len(documents))
        classes = _class_table().take(code_points(joined), mode="clip")
        return cls(documents, joined, np.cumsum(lengths) - lengths, classes)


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
def _class_table() -> NDArray[np.uint8]:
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


@dataclass(frozen=True)
class Encoded:
    """The tokens of a `JoinedText`, and where each lies in it."""

    ids: NDArray[Any]
    document_starts: NDArray[np.int64]  # in tokens
    positions: NDArray[np.int64]  # the character at which each token starts
    aligned: NDArray[np.bool_]  # False for a token that starts part-way through a character


class Encoder:
    """Encodes as its tokenizer does, and remembers the pieces that it has met."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        spec = json.loads(tokenizer.to_str())
        self._dtype = np.uint16 if max(tokenizer.get_vocab().values()) < 2**16 else np.uint32
        self._cuts = _safe_cuts(spec)
        self._shapes = _token_shapes(spec) if _is_plain_byte_level(spec) else None
        only_merges = self._shapes and is_plain_bpe(spec["model"]) and not _added_words(spec)
        self._merges = Merges(spec["model"]) if only_merges else None
        self._known: dict[str, list[int]] = {}
        self._known_characters = 0

    def encode(self, text: JoinedText) -> Encoded:
        starts = self._piece_starts(text)
        pieces = _slices(text.joined, starts).dictionary_encode()
        by_piece = self._encode_distinct(pieces.dictionary).take(pieces.indices)
        values, first_tokens = by_piece.values.to_numpy(), by_piece.offsets.to_numpy()
        ids = values.astype(self._dtype)
        if self._shapes:
            widths, aligned = (table[values] for table in self._shapes)
            positions = np.cumsum(widths, dtype=np.int64) - widths - ~aligned
        else:
            positions = np.repeat(starts, np.diff(first_tokens)) + (values >> _OFFSET_SHIFT)
            aligned = np.diff(positions, prepend=-1) > 0
        document_starts = first_tokens[np.searchsorted(starts, text.document_starts)]
        return Encoded(ids, document_starts, positions, aligned)

    def _piece_starts(self, text: JoinedText) -> NDArray[np.int64]:
        cut = np.zeros(len(text.classes) + 1, np.bool_)
        cut[1:-1] = self._cuts[pairs(text.classes[:-1], text.classes[1:])]
        if self._merges:
            gaps = _gaps_before_words(text)
            cut[gaps] = cut[gaps + 1] = True
        cut[text.document_starts] = True
        return np.flatnonzero(cut[:-1])

    def _encode_distinct(self, pieces: pa.LargeStringArray) -> pa.LargeListArray:
        if self._merges is None:
            return self._encode_by_library(pieces.to_pylist())
        is_word = pc.and_(
            pc.match_substring_regex(pieces, _ONE_WORD),
            pc.less_equal(pc.binary_length(pieces), MAX_WORD_BYTES),
        ).to_numpy(zero_copy_only=False)
        others = self._encode_by_library(pieces.filter(~is_word).to_pylist())
        words = self._merges.apply(pieces.filter(is_word))
        places = np.where(is_word, len(others) + np.cumsum(is_word), np.cumsum(~is_word)) - 1
        return pa.concat_arrays([others, words]).take(places)

    def _encode_by_library(self, pieces: list[str]) -> pa.LargeListArray:
        if self._known_characters > _REMEMBERED_CHARACTERS:
            self._known, self._known_characters = {}, 0
        new = [piece for piece in pieces if piece not in self._known]
        self._known.update(zip(new, self._encode_new(new), strict=True))
        self._known_characters += sum(map(len, new))
        encoded = [self._known[piece] for piece in pieces]
        offsets = np.cumsum([0, *map(len, encoded)])
        values = np.fromiter(chain.from_iterable(encoded), np.int64, offsets[-1])
        return pa.LargeListArray.from_arrays(offsets, values)

    def _encode_new(self, pieces: list[str]) -> list[list[int]]:
        if self._shapes:
            encodings = self.tokenizer.encode_batch_fast(pieces, add_special_tokens=False)
            return [each.ids for each in encodings]
        # These tokens do not tell their own length, so each carries its offset above its id.
        return [
            [id_ | at << _OFFSET_SHIFT for id_, (at, _) in zip(e.ids, e.offsets, strict=True)]
            for e in self.tokenizer.encode_batch(pieces, add_special_tokens=False)
        ]


def _gaps_before_words(text: JoinedText) -> NDArray[np.int64]:
    """Finds each line end or wide space before a word, which a byte-level BPE takes by itself."""
    points = code_points(text.joined)[:-1]
    words = np.flatnonzero((points == ord("\n")) | (points == ord("\u3000"))) + 1
    return words[np.isin(text.classes[words], _LETTERS) & ~np.isin(words, text.document_starts)] - 1


def _slices(text: str, starts: NDArray[np.int64]) -> pa.LargeStringArray:
    data = text.encode()
    if not text.isascii():
        lead_bytes = np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
        starts = lead_bytes[starts]
    offsets = pa.py_buffer(np.append(starts, len(data)))
    return pa.LargeStringArray.from_buffers(len(starts), offsets, pa.py_buffer(data))


def _is_plain_byte_level(spec: dict[str, Any]) -> bool:
    """Tells whether the tokens' bytes, end to end, are exactly the text's."""
    splitter = spec["pre_tokenizer"] or {}
    return (
        splitter.get("type") == "ByteLevel"
        and splitter["use_regex"]
        and not splitter["add_prefix_space"]
        and spec["normalizer"] is None
        and not any(token["lstrip"] or token["rstrip"] for token in _added_words(spec))
    )


def _is_character_level(spec: dict[str, Any]) -> bool:
    splitter = spec["pre_tokenizer"] or {}
    return (
        splitter.get("pattern") == {"Regex": WORD_PATTERN}
        and splitter["behavior"] == "Isolated"
        and spec["normalizer"] is None
    )


def _added_words(spec: dict[str, Any]) -> list[dict[str, Any]]:
    return [token for token in spec["added_tokens"] if not token["special"]]


def _safe_cuts(spec: dict[str, Any]) -> NDArray[np.bool_]:
    """Gives the pairs of classes between which this tokenizer always cuts."""
    types = [(spec[part] or {}).get("type") for part in ("normalizer", "pre_tokenizer")]
    is_bert = types == ["BertNormalizer", "BertPreTokenizer"]
    if not (is_bert or _is_plain_byte_level(spec) or _is_character_level(spec)):
        return pair_table()
    added = [token["content"] for token in _added_words(spec)]
    if any(len(word.split()) != 1 or word != word.rstrip() for word in added):
        return pair_table()
    # An added word may hold punctuation, as in COVID-19.
    return pair_table(_BEFORE_SPACES, *(() if added else _AROUND_PUNCTUATION))


def _token_shapes(spec: dict[str, Any]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Gives, for each id, how many characters start in it, and whether it begins with one."""
    continuations = BYTE_LETTERS[0x80:0xC0]
    drop_continuations = dict.fromkeys(map(ord, continuations))
    shapes = {
        id_: (len(token.translate(drop_continuations)), token[0] not in continuations)
        for token, id_ in spec["model"]["vocab"].items()
    } | {token["id"]: (len(token["content"]), True) for token in _added_words(spec)}
    table = np.array([shapes.get(id_, (0, True)) for id_ in range(max(shapes) + 1)], np.int32)
    return table[:, 0].copy(), table[:, 1].astype(np.bool_)
