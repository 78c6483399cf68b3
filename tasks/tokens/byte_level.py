"""A byte-level tokenizer's ids, by gigatoken wherever they are sure to be the library's."""

import unicodedata
from typing import Any

import gigatoken
import numpy as np
import orjson
from numpy.typing import NDArray
from tokenizers import Tokenizer

from danlu.text.compiling import compiled
from tasks.tokens.joined import CharClass, Encoded, JoinedText, class_table, code_points, id_type

# Byte-level BPE writes a byte as itself if printable, else as the next letter from U+0100.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
BYTE_LETTERS = "".join(
    chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)
)

_UTF8_LETTERS = BYTE_LETTERS[:0xC0] + BYTE_LETTERS[0xC2:0xF5]  # text holds no other byte

_VARIANTS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges",
             "byte_fallback")  # fmt: skip
# gigatoken remembers every word that it meets, which takes up to 20 bytes a token.
_REMEMBERED_TOKENS = 10_000_000


def is_byte_level(spec: dict[str, Any]) -> bool:
    """Tells whether the tokens' bytes, end to end, are exactly the text's, if that is in NFC."""
    splitter = spec["pre_tokenizer"] or {}
    # Text that NFC changes is placed by the library's offsets, which other processors may trim.
    keeps_offsets = (spec["post_processor"] or {}).get("type") in (None, "TemplateProcessing")
    return (
        splitter.get("type") == "ByteLevel"
        and splitter["use_regex"]
        and not splitter["add_prefix_space"]
        and (
            spec["normalizer"] is None
            or (spec["normalizer"] == {"type": "NFC"} and keeps_offsets and _suits_gigatoken(spec))
        )
        and not any(token["lstrip"] or token["rstrip"] for token in _added(spec, special=False))
    )


def _suits_gigatoken(spec: dict[str, Any]) -> bool:
    """Whether the tokenizer only finds its added words, in one pass, and merges bytes."""
    model, words = spec["model"], _added(spec, special=False)
    return (
        model["type"] == "BPE"
        and not any(map(model.get, _VARIANTS))
        and all(letter in model["vocab"] for letter in _UTF8_LETTERS)
        and not any(word["single_word"] for word in words)
        and len({word["normalized"] for word in words}) <= 1
    )


def _added(spec: dict[str, Any], special: bool) -> list[dict[str, Any]]:
    return [token for token in spec["added_tokens"] if token["special"] == special]


class ByteLevelEncoder:
    """Gives the library only the documents on which gigatoken might differ from it."""

    def __init__(self, tokenizer: Tokenizer, spec: dict[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._widths, self._aligned = _token_shapes(spec)
        self._dtype = id_type(len(self._widths) - 1)
        self._composes = spec["normalizer"] is not None
        words = _added(spec, special=False)
        # Without its special tokens, gigatoken takes one that is written in a document as text.
        plain = spec | {"added_tokens": words, "normalizer": None}
        self._fast = _Gigatoken(orjson.dumps(plain)) if _suits_gigatoken(spec) else None
        # But the library finds no added word that overlaps one.
        self._hiding = [token["content"] for token in _added(spec, special=True) if words]
        self._agreed = np.zeros(0x110000, np.bool_)  # the characters that both split alike
        self._agreed[np.flatnonzero(class_table() == CharClass.HAN)] = True

    def encode(self, text: JoinedText) -> Encoded:
        doubted = self._doubted_rows(text)
        slow = {row: self._tokenizer.encode(text.documents[row], add_special_tokens=False)
                for row in doubted}  # fmt: skip
        by_row = [
            self._fast.encode(document)
            if self._fast and row not in slow
            else np.array(slow[row].ids, np.uint32)
            for row, document in enumerate(text.documents)
        ]
        ids = np.concatenate([np.zeros(0, np.uint32), *by_row], dtype=self._dtype)
        bounds = np.cumsum([0, *map(len, by_row)])
        positions, aligned = _place(ids, bounds, text.document_starts, self._widths, self._aligned)
        if not self._composes:
            return Encoded(ids, bounds[:-1], positions, aligned)
        for row, encoding in slow.items():
            offsets = [start for start, _ in encoding.offsets]
            positions[bounds[row] : bounds[row + 1]] = text.document_starts[row] + offsets
        return Encoded.from_offsets(ids, bounds[:-1], positions)

    def _doubted_rows(self, text: JoinedText) -> set[int]:
        if self._fast is None:
            return set(range(len(text.documents)))
        rows = np.searchsorted(text.document_starts, self._disputed_places(text), "right") - 1
        return set(rows.tolist()) | {
            row
            for row, document in enumerate(text.documents if self._hiding or self._composes else ())
            if any(special in document for special in self._hiding)
            or (self._composes and not unicodedata.is_normalized("NFC", document))
        }

    def _disputed_places(self, text: JoinedText) -> NDArray[np.int64]:
        """The two know different versions of Unicode, so each character is tried when first met."""
        places = np.flatnonzero(text.points > 0x7F)
        places = places[~self._agreed[text.points[places]]]
        for point in np.unique(text.points[places]).tolist():
            trial = "".join(f"{before}{chr(point)}\n" for before in "a1!")
            theirs = self._tokenizer.pre_tokenizer.pre_tokenize_str(trial)
            lengths = map(len, gigatoken.pretokenizer(trial.encode()))
            self._agreed[point] = [*lengths] == [len(piece) for piece, _ in theirs]
        return places[~self._agreed[text.points[places]]]


class _Gigatoken:
    """gigatoken on the caller's thread, begun afresh now and then to bound its memory."""

    def __init__(self, spec: bytes) -> None:
        self._spec = spec
        self._renew()

    def _renew(self) -> None:
        self._tokenizer, self._tokens = gigatoken.Tokenizer.from_json(self._spec), 0

    def encode(self, document: str) -> NDArray[np.uint32]:
        if self._tokens > _REMEMBERED_TOKENS:
            self._renew()
        ids = self._tokenizer.encode(document)
        self._tokens += len(ids)
        return ids


def _token_shapes(spec: dict[str, Any]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Gives, for each id, how many characters start in it, and whether it begins with one."""
    vocab = spec["model"]["vocab"]
    ids = np.fromiter(vocab.values(), np.int64, len(vocab))
    size = 1 + max([ids.max(), *(token["id"] for token in spec["added_tokens"])])
    widths, aligned = np.zeros(size, np.int32), np.ones(size, np.bool_)
    tokens = JoinedText.join(list(vocab))
    leads = ~np.isin(tokens.points, code_points(BYTE_LETTERS[0x80:0xC0]))
    widths[ids] = np.add.reduceat(leads, tokens.document_starts)
    aligned[ids] = leads[tokens.document_starts]
    for word in _added(spec, special=False):
        widths[word["id"]], aligned[word["id"]] = len(word["content"]), True
    return widths, aligned


@compiled
def _place(
    ids: np.ndarray, bounds: np.ndarray, starts: np.ndarray, widths: np.ndarray, whole: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each token's position, and whether it begins with a character."""
    positions, aligned = np.empty(len(ids), np.int64), np.empty(len(ids), np.bool_)
    for row in range(len(starts)):
        at = starts[row]
        for token in range(bounds[row], bounds[row + 1]):
            aligned[token] = whole[ids[token]]
            positions[token] = at - 1 + aligned[token]
            at += widths[ids[token]]
    return positions, aligned
