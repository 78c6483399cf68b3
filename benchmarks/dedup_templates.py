"""Dedup on pages made from templates: the twins that it leaves, and how its cost grows."""

import argparse
import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks import text
from benchmarks.deduplicators import THRESHOLD, in_process, with_danlu
from benchmarks.timing import measured, print_table
from danlu.text.minhash import SHINGLE_WORDS, draw_permutations
from danlu.text.words import words

Maker = Callable[[random.Random], str]
Deduplicator = Callable[[Sequence[str]], set[int]]

_FOOTER_WORDS = (100, 300, 1000)
_ROWS_AT_ONCE = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text.add_data_flag(parser)
    parser.add_argument("--pages", type=int, default=100_000, help="of each template")
    arguments = parser.parse_args()
    stories = list(text.news(arguments.data).values())
    english = words(max(text.english(arguments.data), key=len))
    chinese = words(max(text.chinese(arguments.data), key=len))
    danlu = partial(with_danlu, in_process, draw_permutations())
    danlu(_pages(_form(english, 200, 12, 4), 1000))  # loads the kernels
    header = ["", "CPU s for a tenth", "Kept", "CPU s for all", "Kept", "Growth"]
    print_table(
        f"{arguments.pages:,} pages of one template",
        [*header, "Twins left in the tenth"],
        (
            (name, *_growth(danlu, pages), _twins_left(danlu, pages[: len(pages) // 10]))
            for name, make in _templates(english, chinese).items()
            for pages in [_pages(make, arguments.pages)]
        ),
    )
    print_table(
        f"The {len(stories):,} Reuters stories with one footer",
        [*header, "Twins left in all"],
        (
            (f"{length:,} words", *_growth(danlu, pages), _twins_left(danlu, pages))
            for length in _FOOTER_WORDS
            for pages in [[" ".join([story, *english[:length]]) for story in stories]]
        ),
    )


def _templates(english: list[str], chinese: list[str]) -> dict[str, Maker]:
    return {
        "Identical": _with_own_words(english, 200, 0, 0),
        "Near-copies": _with_own_words(english, 200, 1, 1),
        "Up to 8 words changed anywhere": _edited(english, 200, 8),
        "Own words, 60 to 78% alike": _with_own_words(english, 200, 28, 65),
        "Own words, 60 to 99% alike": _with_own_words(english, 200, 1, 65),
        "A form of 12 fields × 4 values": _form(english, 200, 12, 4),
        "The same in Chinese": _form(chinese, 200, 12, 4),
        "8 fields × 1,000 values": _form(english, 200, 8, 1000),
        "8 fields × 100 values": _form(english, 200, 8, 100),
        "10 fields × 20 values": _form(english, 200, 10, 20),
        "20 fields × 10 values, in 400 words": _form(english, 400, 20, 10),
    }


def _word(dice: random.Random) -> str:
    return dice.randbytes(4).hex()


def _with_own_words(source: list[str], length: int, fewest: int, most: int) -> Maker:
    def make(dice: random.Random) -> str:
        own = (_word(dice) for _ in range(dice.randint(fewest, most)))
        return " ".join([*source[:length], *own])

    return make


def _edited(source: list[str], length: int, most: int) -> Maker:
    def make(dice: random.Random) -> str:
        page = source[:length]
        for place in dice.sample(range(length), dice.randint(1, most)):
            page[place] = _word(dice)
        return " ".join(page)

    return make


def _form(source: list[str], length: int, fields: int, choices: int) -> Maker:
    gap = length // fields

    def make(dice: random.Random) -> str:
        page = source[:length]
        for number in range(fields):
            page[number * gap + gap // 2] = f"value{dice.randrange(choices)}"
        return " ".join(page)

    return make


def _pages(make: Maker, pages: int) -> list[str]:
    dice = random.Random(1)
    return [make(dice) for _ in range(pages)]


def _growth(danlu: Deduplicator, pages: list[str]) -> tuple[float, int, float, int, float]:
    few, rounds = pages[: len(pages) // 10], 3
    with measured() as tenths:
        kept_of_few = min(len(few) - len(danlu(few)) for _ in range(rounds))
    with measured() as whole:
        kept = len(pages) - len(danlu(pages))
    tenth = tenths.cpu_seconds / rounds
    return tenth, kept_of_few, whole.cpu_seconds, kept, whole.cpu_seconds / tenth


def _twins_left(danlu: Deduplicator, pages: list[str]) -> int:
    """How many survivors are similar to an earlier one: every pair, by the plain definition."""
    dropped, numbers, columns, starts = danlu(pages), dict[str, int](), list[int](), [0]
    for number, page in enumerate(pages):
        if number not in dropped:
            own = words(page)
            runs = zip(*(own[skip:] for skip in range(SHINGLE_WORDS)), strict=False)
            columns += {numbers.setdefault(" ".join(run), len(numbers)) for run in runs}
            starts.append(len(columns))
    sets = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))
    sizes, twins = np.diff(starts), 0
    # A dense product is far faster for the shingles that many pages have.
    is_common = sets.sum(axis=0) > len(sizes) / 20
    common, rare = sets[:, is_common].toarray(), sets[:, ~is_common]
    for first in range(0, len(sizes), _ROWS_AT_ONCE):
        last = first + _ROWS_AT_ONCE
        shared = common[first:last] @ common[:last].T + (rare[first:last] @ rare[:last].T)
        either = np.maximum(sizes[first:last, None] + sizes[:last] - shared, 1)
        twins += int(np.tril(shared / either >= THRESHOLD, first - 1).any(axis=1).sum())
    return twins


if __name__ == "__main__":
    main()
