"""Counts writing without parsing what holds it, as a check on the readers that do."""

from collections.abc import Iterable, Iterator
from string import ascii_letters
from typing import Any

import orjson

_KINDS = bytes(
    ord("x" if byte > 127 else "a" if chr(byte) in ascii_letters else " " if byte == 32 else ".")
    for byte in range(256)
)
_WORD_BYTES = 6


def writing_bytes(text: str) -> int:
    """Roughly how much is words. Numbers, ids, addresses, keys and tags count for little."""
    if "\\u" in text:
        text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    kinds = text.encode("utf-8", "replace").translate(_KINDS)
    return _WORD_BYTES * kinds.count(b"a a") + kinds.count(b"x")


class Census:
    """Compares the writing in a JSON document with that in the values taken from it as records."""

    def __init__(self) -> None:
        self._seen = self._claimed = 0

    def watch(self, blocks: Iterable[str]) -> Iterator[str]:
        for block in blocks:
            self._seen += writing_bytes(block)
            yield block

    def claim(self, value: Any) -> None:
        try:
            written = orjson.dumps(value, default=str).decode()
        except TypeError:  # a huge number, half a surrogate pair, or deep nesting
            written = str(value)
        self._claimed += writing_bytes(written)

    def coverage(self) -> float:
        return min(1, self._claimed / self._seen) if self._seen > self._claimed + 1000 else 1
