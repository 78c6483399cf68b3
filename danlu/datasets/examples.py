"""What every kind of task is read into."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NamedTuple

from danlu.datasets.account import Account
from danlu.text.words import fold

Split = Literal["train", "dev", "test"]
Locations = Mapping[str, str]  # of a task's files, by name


class Example(NamedTuple):
    id: str  # its file and its place there, or its own
    text: str
    pair: str | None  # a second text, or the question about a passage
    target: Any  # JSON, as its kind defines it


@dataclass(frozen=True)
class Dataset:
    """A split that has no file, or no labels, is left out."""

    splits: dict[Split, list[Example]]
    facts: dict[str, Any] = field(default_factory=dict)  # JSON that its jobs need, such as labels
    account: Account = field(default_factory=Account, kw_only=True)


def hold_out(
    examples: Sequence[Example], stratified: bool = False
) -> tuple[list[Example], list[Example]]:
    """Four fifths and one fifth, the same for every model. Equal texts stay together.

    If `stratified`, each label gives a fifth of its texts, and so does each range of a number.
    """
    texts = [_plain(each.text) for each in examples]
    targets = defaultdict(list)
    for text, each in zip(texts, examples, strict=True):
        targets[text].append(each.target)
    strata = {
        text: [target for target, _ in groupby(sorted(own))] if stratified else []
        for text, own in targets.items()
    }
    ordered = sorted(strata, key=lambda text: (strata[text], _shuffling_key(text)))
    held, seen = set[str](), 0
    for _, members in groupby(ordered, strata.get):
        stratum = list(members)
        seen += len(stratum)
        held.update(stratum[: seen // 5 - len(held)])  # a remainder passes to the next
    held = held or set(ordered[:1])
    kept = [each for text, each in zip(texts, examples, strict=True) if text not in held]
    return kept, [each for text, each in zip(texts, examples, strict=True) if text in held]


def without(examples: list[Example], others: list[Example]) -> list[Example]:
    """Those that ask what none of the others asks, whatever the answer or the order of a pair."""
    asked = set(map(_question, others))
    return [each for each in examples if _question(each) not in asked]


def _question(example: Example) -> frozenset[str]:
    return frozenset(_plain(text) for text in (example.text, example.pair) if text is not None)


def _plain(text: str) -> str:
    """Texts that differ only in case or spacing are equal."""
    return "".join(fold(text).casefold().split())


def _shuffling_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def subsample(examples: list[Example], size: int | None) -> list[Example]:
    """The same for every model and seed, so that their scores can be compared."""
    if size is None or size >= len(examples):
        return examples
    return [examples[n] for n in sorted(random.Random(0).sample(range(len(examples)), size))]
