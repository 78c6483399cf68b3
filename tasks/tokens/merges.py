"""A byte-level BPE's merges, compiled. Chinese clauses seldom repeat, so remembering their ids
saves little, and a call to the library for each would take most of the stage's time."""

from typing import Any

import numpy as np
import pyarrow as pa

from danlu.text.compiling import compiled

# Byte-level BPE writes a byte as itself if printable, else as the next letter from U+0100.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
BYTE_LETTERS = "".join(
    chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)
)

MAX_WORD_BYTES = 256  # the time that a word takes grows with the square of its length

_VARIANTS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
_NEVER = 2**31 - 1  # the rank of a pair that does not merge


def is_plain_bpe(model: dict[str, Any]) -> bool:
    """Whether the `model` of a tokenizer.json does nothing but apply its merges to bytes."""
    return (
        model["type"] == "BPE"
        and not any(map(model.get, _VARIANTS))
        and all(letter in model["vocab"] for letter in BYTE_LETTERS)
    )


class Merges:
    """A BPE's merge rules, in a hash table."""

    def __init__(self, model: dict[str, Any]) -> None:
        ids = model["vocab"]
        self._byte_ids = np.array([ids[letter] for letter in BYTE_LETTERS], np.int32)
        rules = [(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]]
        self._rules = np.array(rules, np.int32).reshape(-1, 3)
        self._slots = np.full(4 << len(rules).bit_length(), _NEVER, np.int32)
        _fill_slots(self._rules, self._slots)

    def apply(self, words: pa.LargeStringArray) -> pa.LargeListArray:
        """Returns each word's ids."""
        _, offset_buffer, byte_buffer = words.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(words) + 1, 8 * words.offset).copy()
        ids = self._byte_ids[np.frombuffer(byte_buffer or b"", np.uint8)]
        starts = np.zeros(len(words) + 1, np.int64)
        _merge_words(self._rules, self._slots, ids, offsets, starts)
        return pa.LargeListArray.from_arrays(starts, ids[: starts[-1]].astype(np.int64))


@compiled
def _slot(rules: np.ndarray, slots: np.ndarray, left: int, right: int) -> int:
    """Finds where the hash table holds this pair's rank, or would."""
    last = len(slots) - 1
    slot = (left * 0x9E3779B1 + right * 0x85EBCA77) >> 12 & last
    while slots[slot] != _NEVER:
        if rules[slots[slot], 0] == left and rules[slots[slot], 1] == right:
            break
        slot = (slot + 1) & last
    return slot


@compiled
def _fill_slots(rules: np.ndarray, slots: np.ndarray) -> None:
    for rank in range(len(rules)):
        slots[_slot(rules, slots, rules[rank, 0], rules[rank, 1])] = rank


@compiled
def _merge_words(
    rules: np.ndarray, slots: np.ndarray, ids: np.ndarray, offsets: np.ndarray, starts: np.ndarray
) -> None:
    """Merges each word of `ids`, lowest rank first, and packs the results at its front."""
    ranks = np.empty(len(ids), np.int32)
    for number in range(len(offsets) - 1):
        word = ids[offsets[number] : offsets[number + 1]]
        length = len(word)
        for at in range(length - 1):
            ranks[at] = slots[_slot(rules, slots, word[at], word[at + 1])]
        while True:
            best, place = _NEVER, 0
            for at in range(length - 1):
                if ranks[at] < best:
                    best, place = ranks[at], at
            if best == _NEVER:
                break
            word[place], length = rules[best, 2], length - 1
            for at in range(place + 1, length):
                word[at], ranks[at] = word[at + 1], ranks[at + 1]
            for at in range(max(place - 1, 0), min(place + 1, length - 1)):
                ranks[at] = slots[_slot(rules, slots, word[at], word[at + 1])]
        for at in range(length):
            ids[starts[number] + at] = word[at]
        starts[number + 1] = starts[number] + length
