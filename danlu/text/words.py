"""What a word is, wherever texts are compared.

A word is a run of letters, digits and underscores after NFKC and lower-casing. In scripts
written without spaces, each character is a word.
"""

import re
import unicodedata

import numpy as np
from numpy.typing import ArrayLike, NDArray

_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x0F00, 0x109F),  # Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19FF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x2E80, 0x2FDF),  # Han radicals
    (0x3005, 0x3007),  # 々〆〇
    (0x3021, 0x3029),  # Hangzhou numerals
    (0x3031, 0x303C),  # repetition marks
    (0x3040, 0x312F),  # Hiragana, Katakana, Bopomofo
    (0x31A0, 0x31FF),  # their extensions
    (0x3400, 0x9FFF),  # Han
    (0xA000, 0xA4CF),  # Yi
    (0xF900, 0xFAFF),  # compatibility Han
    (0xFF66, 0xFF9F),  # half-width Katakana
    (0x1AFF0, 0x1B16F),  # historic Kana
    (0x20000, 0x3FFFF),  # rare Han
)
_EDGES = np.array([edge for first, last in _UNSPACED for edge in (first, last + 1)])

UNSPACED_CLASS = "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED)
"""The scripts without spaces, as the inside of a regular expression's `[]`."""

_WORD = re.compile(rf"[^\W{UNSPACED_CLASS}]+|\w")


def is_unspaced(code_points: ArrayLike) -> NDArray[np.bool_]:
    """Whether each code point belongs to a script written without spaces."""
    return np.asarray(np.searchsorted(_EDGES, np.asarray(code_points), side="right") % 2 == 1)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def words(text: str) -> list[str]:
    """Splits a text into words. This is the definition, which `word_hashes` follows, compiled."""
    return _WORD.findall(fold(text))
