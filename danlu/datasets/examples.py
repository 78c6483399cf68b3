"""What every kind of task is read into, and the ways in which its examples are divided."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from danlu.text.words import fold

Split = Literal["train", "dev", "test"]
Problem = Literal["single-label", "multi-label", "regression"]
Locations = Mapping[str, str]  # of a task's files, by name
Facts = TypeVar("Facts", covariant=True)

_MAX_NAMED = 3


class Example(NamedTuple):
    id: str  # its file and its place there, or its own
    text: str
    pair: str | None  # a second text, or the question about a passage
    target: Any  # JSON, as its kind defines it


class Guess(NamedTuple):
    """A key that the task left out, and the value that its files suggest."""

    key: str  # of the task, in a recipe
    value: Any
    evidence: str


class FileRead(NamedTuple):
    name: str
    split: str
    examples: int


@dataclass
class ReadReport:
    """What was read of a task's files, what was not, and what had to be guessed."""

    files: list[FileRead] = field(default_factory=list)
    columns: dict[str, str | list[str]] = field(default_factory=dict)  # by the keys that name them
    problem: str = ""
    guesses: list[Guess] = field(default_factory=list)
    # Names of files, and ids of rows, by the reason.
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    opened: set[str] = field(default_factory=set)  # the files on whose content all this depends

    @property
    def has_held_out_files(self) -> bool:
        return any(file.split in ("dev", "test") for file in self.files)

    def summary(self) -> str:
        splits = []
        for split in dict.fromkeys(file.split for file in self.files):
            names, _, counts = zip(*(f for f in self.files if f.split == split), strict=True)
            splits.append(f"{split}: {sum(counts):,} from {some_of(names)}")
        columns = (
            f"{key.removesuffix('_field')} `{names if isinstance(names, str) else some_of(names)}`"
            for key, names in self.columns.items()
        )
        return "; ".join([*splits, ", ".join(columns), self.problem])

    def notes(self) -> Iterator[str]:
        for reason, names in self.passed_over.items():
            yield f"passed over {some_of(names)}: {reason}"
        for reason, ids in self.skipped.items():
            yield f"rows skipped for {reason}: {len(ids):,}, such as {ids[0]}"

    def as_json(self) -> dict[str, Any]:
        def counted(found: dict[str, list[str]]) -> list[dict[str, Any]]:
            return [{"reason": k, "count": len(v), "first": v[:20]} for k, v in found.items()]

        return {
            "summary": self.summary(),
            "files": [file._asdict() for file in self.files],
            "columns": self.columns,
            "problem": self.problem,
            "passed_over": counted(self.passed_over),
            "skipped": counted(self.skipped),
        }


@dataclass(frozen=True)
class Dataset(Generic[Facts]):
    """A task's examples. A split that has no file, or no labels, is left out."""

    splits: dict[Split, list[Example]]
    facts: Facts  # what holds for them all, such as the labels: a TypedDict of JSON values
    report: ReadReport = field(default_factory=ReadReport, kw_only=True)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED + 1 else ""
    return ", ".join(names[:_MAX_NAMED] if more else names) + more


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


def subsample(examples: list[Example], size: int | None) -> list[Example]:
    """The same for every model and seed, so that their scores can be compared."""
    if size is None or size >= len(examples):
        return examples
    return [examples[n] for n in sorted(random.Random(0).sample(range(len(examples)), size))]


def _question(example: Example) -> frozenset[str]:
    return frozenset(_plain(text) for text in (example.text, example.pair) if text is not None)


def _plain(text: str) -> str:
    """Texts that differ only in case or spacing are equal."""
    return "".join(fold(text).casefold().split())


def _shuffling_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
