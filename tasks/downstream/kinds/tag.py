"""`tag`: entities, given as CoNLL, as words with their tags, or as spans of characters."""

import ast
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np
import regex

from danlu.datasets import conll
from danlu.datasets.columns import Field, NoExamplesError, is_prose
from danlu.datasets.conll import TAG
from danlu.datasets.entities import Entity, entities_of, tags_of, words_of
from danlu.datasets.examples import Dataset, Example, Guess, Locations, some_of
from danlu.datasets.files import TABLES, read_bytes, suffix_of
from danlu.datasets.labels import are_withheld, usual_spellings
from danlu.datasets.metrics import Scorer, entity_scorer
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records, is_binary_table, is_json, parse_records
from danlu.errors import InputError
from danlu.io.decoding import decode, repair
from danlu.recipe.evaluate import TagTask
from danlu.text.words import UNSPACED_CLASS
from ray_train.finetune.job import JobInputs, Predictions, Schedule, Tuning
from tasks.downstream.kind import Baseline, Plan
from tasks.downstream.model import ModelFacts
from tasks.downstream.supervised import Supervised, SupervisedJob

# To `re`, a combining mark such as a Hindi vowel is no part of a word.
_WORD = regex.compile(rf"[^\W{UNSPACED_CLASS}]+|\S\p{{M}}*")
_LIST = re.compile(r"""\[(['"\[{(].*|\d+(, ?\d+)+)?\]""", re.DOTALL)
_ANY_TAG = re.compile(r"(?<!\w)[BISU][-_]\w|\sO\s*$", re.MULTILINE)


class EntityFacts(TypedDict):
    types: list[str]


@dataclass(frozen=True)
class TagJob(SupervisedJob):
    cache_name = "downstream.tag:tag"
    version = 3

    tags: list[str]  # of the head's outputs

    def run(self, inputs: JobInputs) -> Predictions:
        from ray_train.finetune.tag import tag

        return tag(inputs, self.tuning, self.tags)

    def main_score(
        self, targets: list[Any], predictions: list[Any], facts: Mapping[str, Any]
    ) -> float:
        return entity_scorer(targets, predictions)(np.arange(len(targets)))["f1"]


class Tag(Supervised[TagTask]):
    dataset: Dataset[EntityFacts]
    head = "ForTokenClassification"

    def read(self, files: Locations) -> Dataset[EntityFacts]:
        return read_tagging(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("f1", "precision", "recall")

    @property
    def schedule(self) -> Schedule:
        return Schedule(3e-5, epochs=5, max_length=256, weight_decay=0.01, clip_norm=1)

    def has_head(self, model: ModelFacts) -> bool:
        known = {label[2:] for label in model.labels if TAG.fullmatch(label)}
        return model.head == self.head and known.issuperset(self.dataset.facts["types"])

    def check_model(self, model: ModelFacts) -> None:
        if model.has_decoder:
            raise self.refusal("an encoder-decoder cannot tag words", "choose an encoder")

    def job(self, model: ModelFacts, tuning: Tuning) -> TagJob:
        tags = ["O", *(f"{role}-{kind}" for kind in self.dataset.facts["types"] for role in "BI")]
        return TagJob(tuning, list(model.labels) if tuning.mode == "as-is" else tags)

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return entity_scorer([each.target for each in examples], predictions)

    def baseline(self, plan: Plan[Any]) -> Baseline:
        if not plan.train:
            return Baseline("no entities", [[] for _ in plan.scored])
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for each in plan.train:
            words = words_of(each)
            for word, tag in zip(words, tags_of(each.target, len(words)), strict=True):
                seen[word.strip()][tag] += 1
        usual = {word: tags.most_common(1)[0][0] for word, tags in seen.items()}
        tagged = ([usual.get(word.strip(), "O") for word in words_of(each)] for each in plan.scored)
        return Baseline("each word's commonest tag", [*map(entities_of, tagged)])


def read_tagging(files: Locations, task: TagTask) -> Dataset[EntityFacts]:
    """An example's text is the sentence as it would be written, and its pair a word a line."""
    reader = _Tagging(files, task)
    entities = [entity for *_, each in reader.rows() for entity in each.target]
    usual = usual_spellings([kind.strip() for *_, kind in entities])
    for entity in entities:
        entity[-1] = usual[entity[-1].strip()]
    types = sorted(set(usual.values()))
    problem = (
        f"entities ({some_of(types)})" + ", without the characters' positions" * reader.positions
    )
    return reader.dataset(problem, EntityFacts(types=types))


def _literal(cell: Any) -> Any:
    """A list that was saved in a cell as text."""
    if isinstance(cell, str) and _LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell)
    return cell


def _items(cell: Any) -> Any:
    cell = _literal(cell)
    return cell.split() if isinstance(cell, str) else cell


def _are_tags(cells: list[Any]) -> bool:
    tags = [tag for each in map(_items, cells) if isinstance(each, list) for tag in each]
    return bool(tags) and all(isinstance(tag, str) and TAG.fullmatch(tag) for tag in tags)


_WORDS = Field(
    "text_field",
    ["tokens words", "text sentence text_a"],
    lambda cells: is_prose(cells) and not _are_tags(cells),
    "words",
)
_TAGS = Field(
    "label_field", ["ner_tags ner", "tags labels label", "entities spans"], _are_tags, "tags"
)


class _Tagging(Reader[TagTask]):
    fields = (_WORDS, _TAGS)
    headings = ("word", "token", "tag")
    positions = False

    def parse(self, name: str) -> Records:
        data = read_bytes(location := self.open(name))
        if is_binary_table(data, location) or is_json(text := decode(data, location), location):
            return conll.regrouped(super().parse(name))
        if conll.is_conll(text, location):
            return conll.read_conll(text, location)
        if suffix_of(name) not in TABLES and not _ANY_TAG.search(text):
            raise NoExamplesError("there are no tags", location, "tag words as O, B-PER or I-PER")
        return conll.regrouped(parse_records(text, location, self.usual_names()))

    def choose(self, records: Records) -> Iterator[Guess]:
        task, columns = self.task, records.columns
        if records.unit != conll.SENTENCE:
            yield from super().choose(records)
            return
        words = Guess(_WORDS.key, conll.word_column(records), "the first column of words")
        yield (words := _WORDS.choose(records, task.text_field) if task.text_field else words)
        chunks = [n for n in [*columns][:-1] if any({"B-NP", "I-NP"} & {*x} for x in columns[n])]
        yield _TAGS.choose(records, task.label_field, [words.value, *chunks])
        self.positions = bool(task.positions)
        if task.positions is None and conll.has_positions(columns[words.value]):
            self.positions = True
            yield Guess("positions", True, "each character is followed by a number")

    def examples(self, part: TaskFile) -> list[Example | None]:
        records = part.records
        texts, labels = (records.columns[self.column(part, each.key)] for each in self.fields)
        if records.unit == conll.SENTENCE:
            self._require_same_layout(part)
            texts = [*map(conll.without_positions, texts)] if self.positions else texts
        tags = [tag for each in labels if isinstance(each, list) for tag in each]
        if tags and are_withheld(tags):
            raise NoExamplesError("no word has a tag", records.location, "give tagged data")
        examples = [self._example(part, row, text, labels[row]) for row, text in enumerate(texts)]
        if not any(each and each.target for each in examples):
            fix = "tag them as B-TYPE and I-TYPE"
            raise NoExamplesError("there are no entities", records.location, fix)
        return examples

    def _require_same_layout(self, part: TaskFile) -> None:
        column = self.column(part, _WORDS.key)
        is_moved = not self.task.text_field and conll.word_column(part.records) != column
        is_marked = conll.has_positions(part.records.columns[column])
        if is_moved or (self.task.positions is None and is_marked != self.positions):
            cause = f"its words are not laid out as those of {self.parts[0].name} are"
            raise InputError(cause, part.records.location, "give every file the same columns")

    def _example(self, part: TaskFile, row: int, text: Any, given: Any) -> Example | None:
        try:
            words, entities = _parse(_literal(text), _items(given or []), self.task.tags)
        except ValueError as error:
            raise InputError(
                str(error), part.records.place(row), "see docs/evaluation.md"
            ) from None
        if not words:
            self.skip(part, row, "having no words")
            return None
        written = conll.spaced([" ".join(word.split()) or " " for word in words])
        return Example(part.id(row), "".join(written), "\n".join(written), entities)


def _parse(text: Any, given: Any, names: list[str] | None) -> tuple[list[str], list[Entity]]:
    if not isinstance(text, str | list):
        raise ValueError("this example has no words")
    if not isinstance(given, list | dict):
        raise ValueError("the tags must be a list")
    if isinstance(text, str) and (
        not given or isinstance(given, dict) or isinstance(given[0], dict | list)
    ):
        return _from_spans(repair(text)[0], _spans(given))
    if isinstance(text, str):
        text = list(text) if len(text) == len(given) else _items(text)
    if len(text) != len(given):
        raise ValueError(f"there are {len(text)} words and {len(given)} tags")
    return [repair(str(word))[0] for word in text], entities_of([_tag(t, names) for t in given])


def _tag(given: Any, names: list[str] | None) -> str:
    if isinstance(given, int) or (isinstance(given, str) and given.isdecimal()):
        given = int(given)
        if not 0 <= given < len(names or []):
            raise ValueError(f"the tag {given} has no name: list the names in the task's `tags`")
        given = (names or [])[given]
    if not TAG.fullmatch(str(given)):
        raise ValueError(f"`{given!s:.40}` is not a tag such as O, B-PER or I-PER")
    return str(given)


def _spans(given: Any) -> list[Sequence[Any]]:
    if isinstance(given, dict):  # CLUENER: type, mention, and places that include their end
        try:
            return [
                (start, end + 1, kind)
                for kind, mentions in given.items()
                for places in mentions.values()
                for start, end in places
            ]
        except (AttributeError, TypeError) as error:
            raise ValueError("the entities must be a list of spans") from error
    return [
        (each.get("start"), each.get("end"), each.get("label") or each.get("type"))
        if isinstance(each, dict)
        else each
        for each in given
    ]


def _from_spans(text: str, spans: list[Sequence[Any]]) -> tuple[list[str], list[Entity]]:
    """Words are cut at the ends of entities too."""
    for span in spans:
        match span:
            case [int(start), int(end), str()] if (
                0 <= start < end <= len(text) and text[start:end].strip()
            ):
                pass
            case _:
                raise ValueError(f"{span!s:.60} is not a start, an end and a type within the text")
    cuts = sorted({0, len(text), *(end for span in spans for end in span[:2])})
    words = [word for piece in pairwise(cuts) for word in _WORD.finditer(text, *piece)]
    starts = [word.start() for word in words]
    entities = [[bisect_left(starts, a), bisect_left(starts, b), kind] for a, b, kind in spans]
    return [word[0] for word in words], entities
