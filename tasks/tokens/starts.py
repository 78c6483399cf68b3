"""Which tokens begin a sentence or a word."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray

from danlu.text.compiling import compiled
from danlu.text.sentences import sentence_starts
from tasks.tokens.joined import CharClass, Encoded, JoinedText, class_table, pair_table

_SPACED = (CharClass.ASCII_LETTER, CharClass.WORD)
_WITHIN_A_WORD = pair_table((_SPACED, _SPACED), ((CharClass.HAN,), (CharClass.HAN,)))
_CLASSES = len(CharClass)
_FIRST_HAN = 0x4E00


def find_starts(text: JoinedText, encoded: Encoded) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Finds the tokens that begin a sentence, and flags each that begins a word."""
    positions, aligned = encoded.positions, encoded.aligned
    holders = _holders(_sentence_positions(text), positions, aligned)
    sentences = np.sort(np.concatenate([holders, encoded.document_starts]), stable=True)
    sentences = sentences[(np.diff(sentences, prepend=-1) > 0) & (sentences < len(positions))]
    words = _flag_words(text.points, class_table(), _WITHIN_A_WORD, positions)
    if text.points.max(initial=0) >= _FIRST_HAN:
        words |= _chinese_words(text)[positions]
    words &= aligned
    words[sentences] = True
    return sentences, words


def _sentence_positions(text: JoinedText) -> NDArray[np.int64]:
    by_document = list(map(sentence_starts, text.documents))
    offsets = np.repeat(text.document_starts, list(map(len, by_document)))
    return offsets + np.fromiter(chain.from_iterable(by_document), np.int64, len(offsets))


@compiled
def _holders(characters: np.ndarray, positions: np.ndarray, aligned: np.ndarray) -> np.ndarray:
    """For each of these characters, in order, the last aligned token that starts by it, or -1."""
    holders, holder, token = np.empty(len(characters), np.int64), -1, 0
    for number, character in enumerate(characters):
        while token < len(positions) and positions[token] <= character:
            if aligned[token]:
                holder = token
            token += 1
        holders[number] = holder
    return holders


@compiled
def _flag_words(
    points: np.ndarray, classes: np.ndarray, within: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Flags each position but those between two characters of one word."""
    flags, last = np.ones(len(positions), np.bool_), len(classes) - 1
    for token, at in enumerate(positions):
        if 0 < at < len(points):
            before, after = classes[min(points[at - 1], last)], classes[min(points[at], last)]
            flags[token] = not within[before * _CLASSES + after]
    return flags


def _chinese_words(text: JoinedText) -> NDArray[np.bool_]:
    """Flags each character at which jieba begins a word."""
    begins = np.zeros(len(text.points) + 1, np.bool_)
    han = text.classes == CharClass.HAN
    if han.any():
        import rjieba  # loads a dictionary, which only Chinese needs

        # Only the runs of Han are segmented, each closed by a line end that stands for the gap.
        kept = np.flatnonzero(han | np.concatenate([[False], han[:-1]]))
        runs = np.where(han[kept], text.points[kept], np.uint32(ord("\n")))
        lengths = np.fromiter(map(len, rjieba.cut(runs.tobytes().decode("utf-32-le"))), np.int64)
        begins[kept[np.cumsum(lengths) - lengths]] = True
    return begins
