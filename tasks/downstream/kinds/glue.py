"""`glue`: GLUE's nine tasks, in their native files or in the columns of the hub's copy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from danlu.datasets.columns import PAIR, TEXT, Field
from danlu.datasets.examples import Dataset, Example, Guess, Locations, Problem
from danlu.datasets.files import Role, read_text, split_of, suffix_of
from danlu.datasets.labels import as_number, plain_label
from danlu.datasets.metrics import Scorer
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records
from danlu.errors import InputError
from danlu.io.tables import plain_name
from danlu.recipe.evaluate import GlueTask
from ray_train.finetune.job import Schedule
from tasks.downstream.kinds.classify import LabelFacts, Labelling
from tasks.downstream.model import ModelFacts

_BINARY = ("0", "1")
_ENTAILMENT = ("entailment", "not_entailment")
_THREE_WAY = ("entailment", "neutral", "contradiction")
_MISMATCHED = "mismatched"  # in the name of MNLI's second dev file
_COLA_COLUMNS = ("source", "label", "mark", "sentence")


@dataclass(frozen=True)
class _Spec:
    columns: tuple[str, ...]  # one or two of text, then the label
    labels: tuple[str, ...]  # in the order that the hub numbers them; none for a regression
    schedule: Schedule  # RoBERTa's. It did not fine-tune on WNLI, which is given those of RTE
    metrics: tuple[str, ...] = ("accuracy",)


_PAIR, _WITH_F1 = ("sentence1", "sentence2"), ("accuracy", "f1")
_TASKS = {
    "mrpc": _Spec(("#1 String", "#2 String", "Quality"), _BINARY, Schedule(1e-5, 16), _WITH_F1),
    "qqp": _Spec(
        ("question1", "question2", "is_duplicate"),
        _BINARY,
        Schedule(1e-5, 32, warmup=0.25),
        _WITH_F1,
    ),
    "mnli": _Spec((*_PAIR, "gold_label"), _THREE_WAY, Schedule(1e-5, 32)),
    "stsb": _Spec((*_PAIR, "score"), (), Schedule(2e-5, 16), ("pearson", "spearman")),
    "qnli": _Spec(("question", "sentence", "label"), _ENTAILMENT, Schedule(1e-5, 32)),
    "rte": _Spec((*_PAIR, "label"), _ENTAILMENT, Schedule(2e-5, 16)),
    "wnli": _Spec((*_PAIR, "label"), _BINARY, Schedule(2e-5, 16)),
    "sst2": _Spec(("sentence", "label"), _BINARY, Schedule(1e-5, 32)),
    "cola": _Spec(("sentence", "label"), _BINARY, Schedule(1e-5, 16), ("matthews", "accuracy")),
}
_ALL_COLUMNS = {name for spec in _TASKS.values() for name in spec.columns}


class Glue(Labelling[GlueTask]):
    picks_epoch_on_scored = True

    def read(self, files: Locations) -> Dataset[LabelFacts]:
        return read_glue(files, self.task)

    @property
    def which(self) -> str:
        return self.dataset.facts["task"]

    @property
    def has_two_dev_sets(self) -> bool:
        names = [file.name for file in self.dataset.report.files if "matched" in file.name]
        return len({_MISMATCHED in name for name in names}) == 2

    @property
    def metrics(self) -> Sequence[str]:
        return _TASKS[self.which].metrics + ("accuracy_mismatched",) * self.has_two_dev_sets

    @property
    def schedule(self) -> Schedule:
        return _TASKS[self.which].schedule

    @property
    def meanings(self) -> Mapping[str, str]:
        unnamed = {f"label_{number}": label for number, label in enumerate(self.labels)}
        return {**super().meanings, **unnamed, "negative": "0", "positive": "1"}

    def wants_training(self, model: ModelFacts) -> bool:
        return super().wants_training(model) and plain_name(model.trained_for) != self.which

    def hold_out(self, examples: list[Example]) -> tuple[list[Example], list[Example]]:
        cause = (
            f"there is no train.tsv, and the model has no head for {self.which} to score as it is"
        )
        raise self.refusal(
            cause, "add the file, or use the kind `classify`, which holds out a fifth"
        )

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        score = super().scorer(examples, predictions)
        if not self.has_two_dev_sets:
            return score
        is_mismatched = np.array([_MISMATCHED in each.id for each in examples])
        return lambda chosen: {
            "accuracy": score(chosen[~is_mismatched[chosen]])["accuracy"],
            "accuracy_mismatched": score(chosen[is_mismatched[chosen]])["accuracy"],
        }


def read_glue(files: Locations, task: GlueTask) -> Dataset[LabelFacts]:
    reader = _Glue(files, task)
    if all(part.role != "dev" for part in reader.parts):
        fix = "point it at the folder that holds train.tsv and dev.tsv"
        raise InputError("GLUE is scored on a dev file, and there is none", task.path, fix)
    labels = list(_TASKS[reader.which].labels)
    problem: Problem = "single-label" if labels else "regression"
    told = f"GLUE's {reader.which}, {problem}"
    return reader.dataset(told, LabelFacts(task=reader.which, problem=problem, labels=labels))


class _Glue(Reader[GlueTask]):
    fields = (TEXT, PAIR, Field("label_field", []))
    headings = tuple(_ALL_COLUMNS)

    def roles(self) -> dict[str, Role]:
        """Test files have no labels, and MRPC's folder also holds the corpus it is cut from."""
        roles = super().roles()
        if len(roles) == 1 or self.task.splits:
            return {name: "train" if role == "train" else "dev" for name, role in roles.items()}
        labelled = [name for name, role in roles.items() if role in ("train", "dev")]
        names = [name for name in labelled if split_of(PurePosixPath(name).name[:5])] or labelled
        folders = {name.rpartition("/")[0] for name in names}
        if len(tasks := {folder for folder in folders if not split_of(folder)}) > 1:
            fix = f"point it at one task's folder, such as {max(tasks)}"
            raise InputError("these are the files of several tasks", self.task.path, fix)
        return {name: roles[name] for name in names}

    def parse(self, name: str) -> Records:
        text = read_text(self.open(name)) if suffix_of(name) == ".tsv" else ""
        if not (records := _read_native(text, self.files[name])):
            return super().parse(name)
        lines = range(records.numbers[0], text.rstrip("\n").count("\n") + 2)
        if broken := sorted({*lines} - {*records.numbers}):
            self.report.skipped["being broken"] += (f"{name}:{line}" for line in broken)
        return records

    def choose(self, records: Records) -> Iterator[Guess]:
        self.which = self.task.task or _recognise(records)
        if not (columns := _columns(records, self.which)):
            cause = f"{self.which} needs the columns {', '.join(_TASKS[self.which].columns)}"
            fix = "use GLUE's own files; its test files have no labels"
            raise InputError(cause, records.location, fix)
        yield Guess("task", self.which, "" if self.task.task else "by its columns and its folder")
        keys = [*[TEXT.key, PAIR.key][: len(columns) - 1], "label_field"]
        yield from (Guess(key, name, "") for key, name in zip(keys, columns, strict=True))

    def examples(self, part: TaskFile) -> Iterator[Example | None]:
        records, columns = part.records, self.report.columns
        texts = [self.texts(part, key) for key in (TEXT.key, PAIR.key) if key in columns]
        if not all(map(any, texts)):
            raise InputError("a column of texts is empty", records.location)
        pairs = texts[1] if len(texts) == 2 else [None] * len(records)
        targets = _targets(records, self.column(part, "label_field"), self.which)
        for row, target in enumerate(targets):
            if target == "-":
                self.skip(part, row, "having no gold label")
            yield (
                None if target == "-" else Example(part.id(row), texts[0][row], pairs[row], target)
            )


def _read_native(text: str, location: str) -> Records | None:
    """Split on tabs, and nothing else. None for a file that has been saved in some other way."""
    lines = text.rstrip("\n").split("\n")
    header, start = lines[0].split("\t"), 1
    if len(header) == len(_COLA_COLUMNS) and header[1] in _BINARY:
        header, start = list(_COLA_COLUMNS), 0
    elif _ALL_COLUMNS.isdisjoint(header):
        return None
    numbered = {n: line.split("\t") for n, line in enumerate(lines[start:], start + 1)}
    if "is_duplicate" in header:  # QQP's first release has broken rows, which the field skips
        numbered = {n: row for n, row in numbered.items() if len(row) == len(header)}
    rows = numbered.values()
    if not rows or any(len(row) != len(header) or not row[-1] for row in rows) or _is_quoted(text):
        return None
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header)}
    return Records(location, columns, list(numbered))


def _is_quoted(text: str) -> bool:
    """A spreadsheet doubles every quotation mark in a cell."""
    return 5 * text.count('""') > text.count('"') > 0


def _recognise(records: Records) -> str:
    """By its columns and labels, and between look-alikes by the name of its folder."""
    if not records.has_header or records.find(["mark"]):
        return "cola"
    fitting = [task for task in _TASKS if _columns(records, task)]
    *folders, file = map(plain_name, records.location.split("/"))
    named = [task for task in fitting if task in folders[-1] or task in file]
    native = [
        task
        for task in fitting
        if all(records.find([name]) for name in _TASKS[task].columns)
        and (not _TASKS[task].labels or _has_its_labels(records, task))
    ]
    if named or native:
        return (named or native)[0]
    fix = "set the task's `task`, or use the kind `classify` for your own data"
    cause = f"the columns {', '.join(records.columns):.200} are not those of a GLUE task"
    raise InputError(cause, records.location, fix)


def _has_its_labels(records: Records, task: str) -> bool:
    column = _columns(records, task)[-1]
    first = [*records.columns[column][:20], *range(len(records.class_names.get(column, [])))]
    return any(plain_label(cell) in _TASKS[task].labels for cell in first)


def _columns(records: Records, task: str) -> list[str]:
    """Empty unless all are there."""
    if task == "cola" and not records.has_header:
        return ["4", "2"] if {"4", "2"} <= records.columns.keys() else []
    *texts, label = _TASKS[task].columns
    wanted = [[name] for name in texts] + [[label, "label"]]
    if task in ("mnli", "mrpc"):
        wanted[0] += ["premise", "sentence1"]
        wanted[1] += ["hypothesis", "sentence2"]
    found = [name for name in map(records.find, wanted) if name]
    return found if len(found) == len(wanted) else []


def _targets(records: Records, column: str, task: str) -> list[Any]:
    labels, cells = _TASKS[task].labels, records.texts(column)
    names = [name.lower() for name in records.class_names.get(column, [])]
    known = {str(n): label for n, label in enumerate(labels)}
    known |= dict(zip(names, labels, strict=False)) | {label: label for label in labels}
    meanings = {
        cell: known.get(plain_label(cell).lower()) if labels else as_number(cell)
        for cell in dict.fromkeys(cells)
    } | {"-": "-"}
    for cell, meaning in meanings.items():
        if meaning is None:
            fix = f"its labels are {', '.join(labels) or 'numbers'}"
            place = records.place(cells.index(cell))
            cause = f"`{cell:.40}` is not a label of {task}" if cell else "this row has no label"
            raise InputError(cause, place, fix)
    return [meanings[cell] for cell in cells]
