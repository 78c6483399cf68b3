"""Which column holds what: by the task's key, by a usual name, or else by its content."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from danlu.datasets.examples import Guess
from danlu.datasets.records import Records, as_text
from danlu.errors import InputError, suggest
from danlu.io.tables import plain_name

SAMPLE_ROWS = 200

PAIRS = {
    "sentence1": "sentence2", "sentence_a": "sentence_b", "text1": "text2", "text_a": "text_b",
    "premise": "hypothesis", "question1": "question2", "#1 String": "#2 String", "s1": "s2",
    "question": "sentence", "query": "passage", "text": "text_pair", "sent1": "sent2",
    "句子1": "句子2",
}  # fmt: skip
SPLIT_COLUMNS = ("split", "SemEval_set", "set", "sheet")

_IDS = {*map(plain_name, ("id", "idx", "index", "Unnamed: 0", "编号", "序号", *SPLIT_COLUMNS))}
_LETTER = re.compile(r"[^\W\d_]")


class NoExamplesError(InputError):
    """A file is sound, but lacks the task's texts or its answers."""


@dataclass(frozen=True)
class Field:
    """One part of an example, such as its label."""

    key: str  # of the task, which names its column
    usual: Sequence[str]  # each is of names that are as good as each other, and beat the next
    fits: Callable[[list[Any]], bool] = lambda cells: False
    content: str = ""  # that `fits` looks for

    @property
    def names(self) -> list[str]:
        return " ".join(self.usual).split()

    def choose(self, records: Records, given: str | None, taken: Collection[str] = ()) -> Guess:
        """Refuses unless there is just one candidate."""
        if given:
            return Guess(self.key, require(records, given), "")
        free = [name for name in records.columns if name not in taken]
        fitting = [name for name in free if self.fits(records.columns[name][:SAMPLE_ROWS])]
        found = [name for name in fitting if not is_id(name, records.columns[name])]
        evidence = f"the only column of {self.content}"
        for usual in self.usual:
            if named := [n for n in free if plain_name(n) in map(plain_name, usual.split())]:
                found, evidence = (
                    [name for name in named if name in fitting] or named,
                    f"the most usual name of {len(records.columns)}",
                )
                break
        if len(found) == 1:
            return Guess(self.key, found[0], evidence)
        cause = f"cannot tell which column holds the {self.key.removesuffix('_field')}"
        if self.usual and not found:
            cause += f": none is named `{self.names[0]}`"
        fix = f"set the task's `{self.key}` to one of: {', '.join(found or records.columns)}"
        raise (InputError if found else NoExamplesError)(cause, records.location, fix)


def require(records: Records, given: str) -> str:
    if found := records.find([given]):
        return found
    fix = suggest(given, records.columns)
    raise NoExamplesError(f"there is no column `{given}`", records.location, fix)


def is_id(name: str, cells: list[Any]) -> bool:
    texts = [as_text(cell) for cell in cells[:SAMPLE_ROWS]]
    if plain_name(name).endswith(("id", "idx", "index")) and 2 * len(set(texts)) > len(texts):
        return True
    counts_rows = any(texts == [str(n + first) for n in range(len(texts))] for first in (0, 1))
    return plain_name(name) in _IDS or (counts_rows and len(texts) > 2)


def is_prose(cells: list[Any]) -> bool:
    """Sentences, as against numbers, labels and ids."""
    cells = cells[:SAMPLE_ROWS]
    texts = [cell.strip() for cell in cells if isinstance(cell, str) and _LETTER.search(cell)]
    wordy = sum(" " in text or not text.isascii() for text in texts)
    is_long = len("".join(texts).encode(errors="replace")) > 24 * len(texts)
    is_varied = 2 * len(set(texts)) > min(len(texts), 60)
    return 2 * len(texts) > len(cells) and 4 * wordy > len(texts) and (is_long or is_varied)


def prose_columns(records: Records) -> list[str]:
    return [name for name, cells in records.columns.items() if is_prose(cells)]


def named_pair(records: Records) -> list[str]:
    """Empty if no two columns have the usual names of a pair."""
    found = ([name for each in pair if (name := records.find([each]))] for pair in PAIRS.items())
    return next((names for names in found if len(names) == 2), [])


TEXT = Field(
    "text_field",
    [
        "text sentence 文本 句子",
        "content review comment comment_text body document message tweet article 内容 评论 正文",
        "question query description",
    ],
    is_prose,
    "sentences",
)
PAIR = Field("pair_field", [], is_prose, "sentences besides")
TEXT_HEADINGS = (*TEXT.names, *PAIRS, *PAIRS.values(), "title", "标题")
