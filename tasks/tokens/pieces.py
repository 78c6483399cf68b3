"""Any tokenizer's ids, by the library: each distinct piece of the text is encoded once.

Text is cut only where the tokenizer would cut it anyway, so the pieces' ids, end to end, are the
whole text's. A tokenizer whose rules are not known here gets whole documents for pieces.
"""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import Tokenizer

from danlu.formats.tokenizer import WORD_PATTERN
from tasks.tokens.joined import CharClass, Encoded, JoinedText, id_type, pair_table, pairs

_LETTERS = (CharClass.ASCII_LETTER, CharClass.HAN)
_BEFORE_SPACES = (
    (*_LETTERS, CharClass.PUNCTUATION, CharClass.WORD, CharClass.VISIBLE),
    (CharClass.SPACE,),
)
_AROUND_PUNCTUATION = (_LETTERS, (CharClass.PUNCTUATION,)), ((CharClass.PUNCTUATION,), _LETTERS)

_REMEMBERED_CHARACTERS = 5_000_000
_OFFSET_SHIFT = 32


class PieceEncoder:
    """Remembers the pieces that it has met."""

    def __init__(self, tokenizer: Tokenizer, spec: dict[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._dtype = id_type(max(tokenizer.get_vocab().values()))
        self._cuts = _safe_cuts(spec)
        self._known: dict[str, list[int]] = {}
        self._known_characters = 0

    def encode(self, text: JoinedText) -> Encoded:
        starts = self._piece_starts(text)
        pieces = _slices(text.joined, starts).dictionary_encode()
        by_piece = self._encode_distinct(pieces.dictionary.to_pylist()).take(pieces.indices)
        values, first_tokens = by_piece.values.to_numpy(), by_piece.offsets.to_numpy()
        positions = np.repeat(starts, np.diff(first_tokens)) + (values >> _OFFSET_SHIFT)
        document_starts = first_tokens[np.searchsorted(starts, text.document_starts)]
        return Encoded.from_offsets(values.astype(self._dtype), document_starts, positions)

    def _piece_starts(self, text: JoinedText) -> NDArray[np.int64]:
        cut = np.zeros(len(text.classes) + 1, np.bool_)
        cut[1:-1] = self._cuts[pairs(text.classes[:-1], text.classes[1:])]
        cut[text.document_starts] = True
        return np.flatnonzero(cut[:-1])

    def _encode_distinct(self, pieces: list[str]) -> pa.LargeListArray:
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
        # These tokens do not tell their own length, so each carries its offset above its id.
        return [
            [id_ | at << _OFFSET_SHIFT for id_, (at, _) in zip(e.ids, e.offsets, strict=True)]
            for e in self._tokenizer.encode_batch(pieces, add_special_tokens=False)
        ]


def _slices(text: str, starts: NDArray[np.int64]) -> pa.LargeStringArray:
    data = text.encode()
    if not text.isascii():
        lead_bytes = np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
        starts = lead_bytes[starts]
    offsets = pa.py_buffer(np.append(starts, len(data)))
    return pa.LargeStringArray.from_buffers(len(starts), offsets, pa.py_buffer(data))


def _is_character_level(spec: dict[str, Any]) -> bool:
    splitter = spec["pre_tokenizer"] or {}
    return (
        splitter.get("pattern") == {"Regex": WORD_PATTERN}
        and splitter["behavior"] == "Isolated"
        and spec["normalizer"] is None
    )


def _safe_cuts(spec: dict[str, Any]) -> NDArray[np.bool_]:
    """Gives the pairs of classes between which this tokenizer always cuts."""
    types = [(spec[part] or {}).get("type") for part in ("normalizer", "pre_tokenizer")]
    is_bert = types == ["BertNormalizer", "BertPreTokenizer"]
    if not (is_bert or _is_character_level(spec)):
        return pair_table()
    added = [token["content"] for token in spec["added_tokens"] if not token["special"]]
    if any(len(word.split()) != 1 or word != word.rstrip() for word in added):
        return pair_table()
    # An added word may hold punctuation, as in COVID-19.
    return pair_table(_BEFORE_SPACES, *(() if added else _AROUND_PUNCTUATION))
