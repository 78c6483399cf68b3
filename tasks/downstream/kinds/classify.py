"""`classify`: a user's own texts or pairs, each with a label, several labels or a number."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NotRequired, TypedDict

import numpy as np

from danlu.datasets import labels as cells
from danlu.datasets.class_folders import ClassFolders
from danlu.datasets.columns import (
    PAIR,
    TEXT,
    TEXT_HEADINGS,
    Field,
    NoExamplesError,
    is_id,
    is_prose,
    require,
)
from danlu.datasets.examples import Dataset, Example, Guess, Locations, Problem, some_of
from danlu.datasets.files import Role
from danlu.datasets.labels import Heading, positive_class
from danlu.datasets.metrics import Scorer, multi_label, regression, single_label
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records, as_text
from danlu.errors import InputError
from danlu.recipe.evaluate import ClassifyTask
from ray_train.finetune.job import JobInputs, Predictions, Schedule, Tuning
from tasks.downstream.kind import Baseline, Plan
from tasks.downstream.model import ModelFacts
from tasks.downstream.supervised import Supervised, SupervisedJob, TaskKeys

_METRICS = {
    "single-label": ("accuracy", "f1", "matthews"),
    "multi-label": ("f1", "macro_f1", "accuracy"),
    "regression": ("pearson", "spearman"),
}
_HEADINGS: dict[Heading, str] = {
    "class": "class folder category categories topic topics intent tags 类别 分类",
    "score": "score similarity relatedness_score rating stars 分数 评分",
    None: "target sentiment is_duplicate quality y",
}
_MAX_LABEL_LENGTH = 100


class LabelFacts(TypedDict):
    problem: Problem
    labels: NotRequired[list[str]]
    class_names: NotRequired[list[str]]  # in the order that the files number them
    task: NotRequired[str]  # which of GLUE's


@dataclass(frozen=True)
class ClassifyJob(SupervisedJob):
    cache_name = "downstream.classify:classify"

    problem: Problem
    labels: list[str]  # of the head's outputs

    def run(self, inputs: JobInputs) -> Predictions:
        from ray_train.finetune.classify import classify

        return classify(inputs, self.tuning, self.problem, self.labels)

    def main_score(
        self, targets: list[Any], predictions: list[Any], facts: Mapping[str, Any]
    ) -> float:
        scorer = _scorer(self.problem, self.labels, targets, predictions)
        return scorer(np.arange(len(targets)))[_METRICS[self.problem][0]]


def _scorer(
    problem: Problem, labels: list[str], targets: list[Any], found: Sequence[Any]
) -> Scorer:
    if problem == "regression":
        return regression(targets, found)
    if problem == "multi-label":
        return multi_label(targets, found)
    return single_label(targets, found, positive_class(labels))


class Labelling(Supervised[TaskKeys]):
    """What `classify` and `glue` share, once their files are read."""

    dataset: Dataset[LabelFacts]
    head = "ForSequenceClassification"
    stratifies = True

    @property
    def problem(self) -> Problem:
        return self.dataset.facts["problem"]

    @property
    def labels(self) -> list[str]:
        return list(self.dataset.facts.get("labels", []))

    @property
    def meanings(self) -> Mapping[str, str]:
        """The task's labels, by the lower-cased names that a head may have for them."""
        return {label.lower(): label for label in self.labels}

    def _labels_of_head(self, model: ModelFacts) -> list[str] | None:
        """The task's name for each of the head's outputs, by name or else by number."""
        if model.head != self.head or self.problem == "regression":
            return None
        named = [self.meanings.get(name.lower(), name) for name in model.labels]
        numbered = [str(number) for number in range(len(model.labels))]
        if set(named) >= set(self.labels):
            return named
        if len(names := self.dataset.facts.get("class_names", [])) == len(numbered):
            return list(names)
        return numbered if numbered == self.labels else None

    def has_head(self, model: ModelFacts) -> bool:
        if self.problem == "regression":
            return model.head == self.head and len(model.labels) == 1
        return self._labels_of_head(model) is not None

    def job(self, model: ModelFacts, tuning: Tuning) -> ClassifyJob:
        labels = self._labels_of_head(model) if tuning.mode == "as-is" else self.labels
        return ClassifyJob(tuning, self.problem, labels or [])

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return _scorer(self.problem, self.labels, [each.target for each in examples], predictions)

    def baseline(self, plan: Plan[Any]) -> Baseline:
        targets, count = [each.target for each in plan.train or plan.scored], len(plan.scored)
        if self.problem == "regression":
            return Baseline("the mean", [fmean(targets)] * count)
        if self.problem == "multi-label":
            commonest = Counter(label for each in targets for label in each).most_common(1)
            return Baseline("the commonest label", [[label for label, _ in commonest]] * count)
        return Baseline("the majority class", [Counter(targets).most_common(1)[0][0]] * count)


class Classify(Labelling[ClassifyTask]):
    def read(self, files: Locations) -> Dataset[LabelFacts]:
        return read_classification(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return _METRICS[self.problem]

    @property
    def schedule(self) -> Schedule:
        # Clipped, since nobody has tuned the rate for these data.
        return Schedule(learning_rate=2e-5, max_length=256, clip_norm=1)


def _are_labels(values: list[Any]) -> bool:
    return any(map(as_text, values)) and not is_prose(values) and not isinstance(values[0], dict)


_LABEL = Field(
    "label_field",
    ["label labels gold_label 标签", " ".join(_HEADINGS.values())],
    _are_labels,
    "labels",
)


def read_classification(files: Locations, task: ClassifyTask) -> Dataset[LabelFacts]:
    """A target is a label, a sorted list of labels or a number, as `facts["problem"]` says."""
    return _Classification(files, task).labelled()


class _Classification(Reader[ClassifyTask]):
    fields = (TEXT, PAIR, _LABEL)
    headings = TEXT_HEADINGS

    def roles(self) -> dict[str, Role]:
        self._folders = ClassFolders.among(self.files, self.task.splits)
        return self._folders.roles() if self._folders else super().roles()

    def parse(self, name: str) -> Records:
        return self._folders.records(name, self.open) if self._folders else super().parse(name)

    def choose(self, records: Records) -> Iterator[Guess]:
        given = [require(records, name) for name in self.task.label_field or ()]
        named = given or [name for each in _LABEL.names if (name := records.find([each]))]
        yield from (texts := self.choose_texts(records, named, paired=not records.has_header))
        taken = [guess.value for guess in texts]
        others = [n for n, c in records.columns.items() if n not in taken and not is_id(n, c)]
        if len(given) > 1:
            yield Guess(_LABEL.key, given, "")
        elif not named and len(others) > 1 and all(_are_flags(records.columns[n]) for n in others):
            yield Guess(_LABEL.key, others, "the other columns hold only 0 and 1")
        else:
            yield _LABEL.choose(records, given[0] if given else None, taken)

    def examples(self, part: TaskFile) -> Iterator[Example]:
        """Their targets are as the file has them, until all files have shown what they mean."""
        records, texts, labels = part.records, self.texts(part, TEXT.key), self._labels(part)
        if cells.are_withheld(labels) and self.may_lack_answers(part.name):
            raise NoExamplesError("no row has a label", records.location, "give labelled data")
        if not any(texts):
            fix = "set the task's `text_field`"
            raise InputError("the column of texts is empty", records.location, fix)
        pairs = self.texts(part, PAIR.key) if PAIR.key in self.report.columns else None
        for row, text in enumerate(texts):
            yield Example(part.id(row), text, pairs[row] if pairs else None, labels[row])

    def _labels(self, part: TaskFile) -> list[Any]:
        records, names = part.records, self.report.columns[_LABEL.key]
        if isinstance(names, str):
            return records.columns[self.column(part, _LABEL.key)]
        columns = [records.columns[require(records, name)] for name in names]
        for name, flags in zip(names, columns, strict=True):
            if not _are_flags(flags):
                fix = "name one column of labels, or several of 0 and 1"
                raise InputError(f"`{name}` holds more than 0 and 1", records.location, fix)
        return [
            [name for name, x in zip(names, row, strict=True) if cells.is_yes(cells.plain_label(x))]
            for row in zip(*columns, strict=True)
        ]

    def labelled(self) -> Dataset[LabelFacts]:
        first = self.parts[0]
        names = first.records.class_names.get(self.column(first, _LABEL.key), [])
        problem = self.task.problem or self._guess_problem(names)
        unlabelled = self._marks_of_no_label(problem, names)
        for part, row, each in self.rows():
            if not isinstance(each.target, list) and cells.plain_label(each.target) in unlabelled:
                self.skip(part, row, "having no gold label")
                del part.examples[row]
            elif problem != "single-label" or each.target not in names:
                part.examples[row] = each._replace(target=_target(part, row, problem))
        if problem == "regression":
            return self.dataset(problem, LabelFacts(problem=problem))
        labels = self._respell(problem == "multi-label", names)
        told = f"{problem}, {len(labels):,} classes ({some_of(labels)})"
        facts = LabelFacts(problem=problem, labels=labels)
        if names:
            facts["class_names"] = names
        dataset = self.dataset(told, facts)
        _require_shared_labels(dataset, self.task.path)
        return dataset

    def _guess_problem(self, names: list[str]) -> Problem:
        first, skipped = self.parts[0], self.task.skip_labels or []
        values = [each.target for *_, each in self.rows() if as_text(each.target) not in skipped]
        column = self.column(first, _LABEL.key)
        said = (k for k, usual in _HEADINGS.items() if first.records.find(usual.split()) == column)
        problem, evidence = cells.guess_problem(values, next(said, None))
        if (names or self._folders) and not any(isinstance(value, list) for value in values):
            problem, evidence = "single-label", "the files name their classes"
        if problem is None:
            fix = "set the task's `problem` to single-label, multi-label or regression"
            raise InputError(evidence, self.task.path, fix)
        self.report.guesses.append(Guess("problem", problem, evidence))
        return problem

    def _marks_of_no_label(self, problem: Problem, names: list[str]) -> set[str]:
        if self.task.skip_labels is not None:
            return set(map(cells.plain_label, self.task.skip_labels))
        counts = Counter(cells.plain_label(each.target) for *_, each in self.rows())
        if problem != "single-label" or names:
            marks = [each for each in ["-", *["-1"] * bool(names)] if each not in names]
        elif (guessed := cells.guess_no_label(counts)) is None:
            cause = (
                f"the -1 of {counts['-1']:,} rows may be a class, or mean that there is no label"
            )
            fix = "set the task's `skip_labels` to [] to learn it, or to [-1] to skip those rows"
            raise InputError(cause, self.task.path, fix)
        else:
            marks = guessed
        if marks := [mark for mark in marks if counts[mark]]:
            evidence = f"{sum(map(counts.__getitem__, marks)):,} rows seem to have no gold label"
            self.report.guesses.append(Guess("skip_labels", marks, evidence))
        return set(marks)

    def _respell(self, several: bool, declared: list[str]) -> list[str]:
        """Gives each label its usual spelling, unless a file declares it. Returns them all."""
        everything = _labels_of(each for *_, each in self.rows())
        usual = cells.usual_spellings(everything)
        usual |= {name: name for name in declared if name in usual}
        for part, row, each in self.rows():
            target = (
                sorted({usual[name] for name in each.target}) if several else usual[each.target]
            )
            part.examples[row] = each._replace(target=target)
        labels = sorted(set(usual.values()), key=lambda name: (cells.as_number(name) or 0, name))
        fix = "check the task's `label_field`"
        if len(labels) < 2:
            raise InputError(
                f"every example has the label `{''.join(labels)}`", self.task.path, fix
            )
        if len(everything) >= 20 and len(labels) > 0.8 * len(everything):
            raise InputError("nearly every example has a label of its own", self.task.path, fix)
        return labels


def _are_flags(values: Iterable[Any]) -> bool:
    labels = {cells.plain_label(value) for value in values} - {""}
    return all(cells.is_yes(label) is not None for label in labels)


def _target(part: TaskFile, row: int, problem: Problem) -> Any:
    value = part.examples[row].target
    if problem == "multi-label" and not isinstance(value, dict):
        return cells.split_labels(value)
    if cells.is_missing(value) and value != "-":
        fix = f"label it, or set the task's `skip_labels` to ['{as_text(value)}']"
        raise InputError("this example has no label", part.records.place(row), fix)
    if problem == "regression":
        if (number := cells.as_number(value)) is None:
            fix = "mend it, or set the task's `problem` to single-label"
            raise InputError(
                f"`{as_text(value):.40}` is not a number", part.records.place(row), fix
            )
        return number
    if isinstance(value, dict | list) or len(label := cells.plain_label(value)) > _MAX_LABEL_LENGTH:
        fix = "mend the row, or set the task's `label_field`"
        raise InputError(
            f"`{value!s:.40}…` does not look like a label", part.records.place(row), fix
        )
    return label


def _labels_of(examples: Iterable[Example]) -> list[str]:
    targets = (each.target for each in examples)
    return [name for each in targets for name in (each if isinstance(each, list) else [each])]


def _require_shared_labels(dataset: Dataset[LabelFacts], path: str) -> None:
    for split, examples in dataset.splits.items():
        if set(_labels_of(examples)).isdisjoint(_labels_of(dataset.splits.get("train", examples))):
            fix = "write the labels in the same way in every file"
            raise InputError(f"the {split} split shares no label with training", path, fix)
