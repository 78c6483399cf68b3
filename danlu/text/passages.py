"""Samples of text in passages, so that a book counts by its size and not as one example."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
from xxhash import xxh3_64_intdigest

_BREAKS = " \n。！？；，"
_REACH = 40  # characters from the middle within which a break is looked for
_NEAREST_FIRST = sorted(range(-_REACH, _REACH), key=abs)


class Passage(NamedTuple):
    document: str  # its id
    text: str

    @property
    def size(self) -> int:
        return len(self.text.encode())

    def draw(self, seed: int = 0) -> float:
        """A number from 0 to 1 that depends on nothing but the text."""
        return xxh3_64_intdigest(self.text.encode(), seed) / 2**64


def draw_passages(documents: pa.Table, longest: int, share: float, seed: int = 0) -> list[Passage]:
    """About `share` of the text, in passages of up to `longest` bytes."""
    passages = (
        Passage(document["id"], text)
        for document in documents.to_pylist()
        for text in halve(document["text"], lambda part: len(part.encode()) <= longest)
    )
    return [each for each in passages if each.draw(seed) < share]


def halve(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Parts that fit, or are one character, and that add up to the text."""
    if len(text) < 2 or fits(text):
        yield text
        return
    middle, reach = len(text) // 2, min(_REACH, len(text) // 4)
    cut = middle + next(
        (at for at in _NEAREST_FIRST[: 2 * reach] if text[middle + at] in _BREAKS), 0
    )
    cut += not text[cut].isspace() and cut != middle  # a mark ends a part; a space begins one
    yield from halve(text[:cut], fits)
    yield from halve(text[cut:], fits)
