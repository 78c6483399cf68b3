"""Scored sentence pairs: STS-B, SemEval STS, SICK, QNLI and the like."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from danlu.datasets.account import Guess
from danlu.datasets.columns import (
    PAIR,
    TEXT,
    TEXT_HEADINGS,
    Field,
    NoExamplesError,
    named_pair,
    prose_columns,
)
from danlu.datasets.examples import Dataset, Example, Locations, Split
from danlu.datasets.files import Role, data_files, file_roles
from danlu.datasets.labels import are_withheld, as_number
from danlu.datasets.pair_files import read_pair_file, read_with_gold
from danlu.datasets.reader import Part, Reader
from danlu.datasets.records import Records
from danlu.errors import InputError
from danlu.recipe.embeddings import StsTask

_SCORE = Field(
    "score_field",
    [
        "score relatedness_score similarity_score similarity gold_score 分数 相似度",
        "gold label quality 标签",
    ],
    lambda cells: any(as_number(cell) is not None for cell in cells),
    "numbers",
)
_ENTAILMENT = {"entailment": 1.0, "not_entailment": 0.0}
_HUB_QNLI = ["question", "sentence", "label", "idx"]  # where 0 stands for entailment


@dataclass(frozen=True)
class Pairs(Dataset):
    """An example's id is `FILE:LINE`, and each file of a split is one of its subsets."""

    sentences: list[str] = field(default_factory=list)  # of every split, labelled or not
    is_entailment: bool = False  # its targets are 1 and 0, as QNLI's are

    def first_split(self, *preferred: Split) -> Split:
        return next(split for split in (*preferred, *self.splits) if split in self.splits)


def subset_of(example: Example) -> str:
    return example.id.rpartition(":")[0]


def similarity_files(names: Sequence[str]) -> list[str]:
    """Also knows SemEval's own layout, which has `STS.input.X.txt` beside `STS.gs.X.txt`."""
    golds = gold_files(names)
    return sorted([*golds, *golds.values()]) or data_files(names)


def gold_files(names: Collection[str]) -> dict[str, str]:
    golds = {name: name.replace(".input.", ".gs.") for name in names if ".input." in name}
    return {name: gold for name, gold in golds.items() if gold in names}


def read_file(files: Locations, name: str, headings: Iterable[str] = TEXT_HEADINGS) -> Records:
    if gold := gold_files(files).get(name):
        return read_with_gold(files[name], files[gold])
    return read_pair_file(files[name], headings)


def sentence_pairs(records: Records) -> list[tuple[str, ...]]:
    """Empty unless it has two columns of sentences."""
    columns = named_pair(records) or prose_columns(records)
    return [*zip(*map(records.texts, columns), strict=True)] if len(columns) == 2 else []


def read_pairs(files: Locations, task: StsTask | None = None) -> Pairs:
    place = next(iter(files.values()), ".")
    reader = _Similarity(
        files, task or StsTask.model_construct(name="pairs", kind="sts", path=place)
    )
    pairs = {name: sentence_pairs(records) for name, records in reader.unanswered.items()}
    pairs |= {
        part.name: [(e.text, e.pair or "") for e in part.examples.values()] for part in reader.parts
    }
    sentences = [text for name in sorted(pairs) for pair in pairs[name] for text in pair if text]
    read = reader.dataset("entailment" if reader.is_entailment else "similarity")
    return Pairs(read.splits, {}, sentences, reader.is_entailment, account=read.account)


class _Similarity(Reader[StsTask]):
    fields = (TEXT, PAIR, _SCORE)
    headings = TEXT_HEADINGS
    has_one_language = True
    is_entailment = False

    def roles(self) -> dict[str, Role]:
        return file_roles(gold_files(self.files) or self.files, self.task.splits)

    def may_lack_answers(self, name: str) -> bool:
        return True  # its sentences are still calibrated on

    def parse(self, name: str) -> Records:
        self.account.opened |= {name, gold_files(self.files).get(name, name)}
        return read_file(self.files, name, self.usual_names())

    def choose(self, records: Records) -> Iterator[Guess]:
        yield from (texts := self.choose_texts(records, (), paired=True))
        if len(texts) == 1:
            listed = ", ".join(records.columns)
            fix = f"set the task's `text_field` and `pair_field` to two of: {listed}"
            raise InputError("cannot find two columns of sentences", records.location, fix)
        yield _SCORE.choose(records, self.task.score_field, [guess.value for guess in texts])

    def examples(self, part: Part) -> Iterator[Example | None]:
        records = part.records
        firsts, seconds, cells = (self.texts(part, each.key) for each in self.fields)
        if are_withheld(cells):
            raise NoExamplesError("no pair has a score", records.location, "give gold scores")
        if list(records.columns) == _HUB_QNLI:
            cells = [{"0": "entailment", "1": "not_entailment"}.get(cell, cell) for cell in cells]
        self.is_entailment |= any(cell.lower() == "not_entailment" for cell in cells)
        for row, cell in enumerate("" if cell == "-" else cell for cell in cells):
            score = _ENTAILMENT.get(cell.lower()) if self.is_entailment else as_number(cell)
            if not cell:
                self.skip(part, row, "having no score")
            elif score is None:
                wanted = "entailment or not_entailment" if self.is_entailment else "a number"
                fix = f"write {wanted}, or leave it empty to skip the pair"
                raise InputError(f"`{cell:.40}` is not a score", records.place(row), fix)
            elif not (firsts[row] and seconds[row]):
                fix = "complete the pair, or remove the line"
                raise InputError("a sentence is missing", records.place(row), fix)
            yield Example(part.id(row), firsts[row], seconds[row], score) if cell else None
