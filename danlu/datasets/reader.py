"""How every kind of task is read: one choice of files and one of columns, for all its splits."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import isclose
from typing import Any, ClassVar, Generic, TypeVar, get_args

from danlu.datasets.columns import (
    PAIR,
    SPLIT_COLUMNS,
    TEXT,
    Field,
    NoExamplesError,
    is_id,
    named_pair,
    prose_columns,
)
from danlu.datasets.examples import (
    Dataset,
    Example,
    FileRead,
    Guess,
    Locations,
    ReadReport,
    Split,
    some_of,
)
from danlu.datasets.files import (
    BOOKKEEPING,
    TABLES,
    Role,
    file_roles,
    require_one_language,
    split_of,
    stem_of,
    suffix_of,
)
from danlu.datasets.labels import as_number, plain_label
from danlu.datasets.records import GatheredRecords, Records, as_text, read_records
from danlu.errors import InputError
from danlu.recipe.evaluate import Task

TaskKeys = TypeVar("TaskKeys", bound=Task)
Known = TypeVar("Known")  # what a kind of task learns of its data

_ORDER: tuple[Role, ...] = (*get_args(Split), "all", "unclear")


@dataclass
class TaskFile:
    """One file of a task: its records, and the examples that were made of them."""

    name: str
    role: Role
    records: Records
    examples: dict[int, Example] = field(default_factory=dict)  # by row

    def id(self, row: int) -> str:
        records = self.records
        own = records.ids[row] if isinstance(records, GatheredRecords) else None
        sheet = f"[{records.sheets[row]}]" if "sheet" in records.columns and records.sheets else ""
        return own or f"{self.name}{sheet}:{records.numbers[row]}"

    def roles(self) -> list[Role]:
        """Of its rows. Where no file is named for a split, a column may say."""
        column = self.records.find(SPLIT_COLUMNS) if self.role == "all" else None
        cells = self.records.texts(column) if column else []
        named = {cell: split for cell in set(cells) if (split := split_of(cell))}
        odd = next((row for row, cell in enumerate(cells) if cell not in named), None)
        if odd is not None and len(set(named.values())) > 1:
            cause = f"`{cells[odd]:.40}` names no split, as the rest of `{column}` does"
            fix = "write train, dev or test; or set the task's `splits` to {train: '*'} to join all"
            raise InputError(cause, self.records.place(odd), fix)
        if cells and odd is None:
            return [named[cell] for cell in cells]
        return [self.role] * len(self.records)


class Reader(ABC, Generic[TaskKeys]):
    """The base of a kind's reader, which declares its `fields` and makes its `examples`.

    Making one reads the files. The first that has examples decides the columns of all.
    """

    fields: ClassVar[Sequence[Field]]  # the answer's is last
    headings: ClassVar[Sequence[str]] = ()  # other names that show a row to be a header
    has_one_language: ClassVar[bool] = False

    def __init__(self, files: Locations, task: TaskKeys) -> None:
        self.files, self.task, self.report = files, task, ReadReport()
        self.parts: list[TaskFile] = []
        self.unanswered: dict[str, Records] = {}
        self._roles, refusals = self.roles(), []
        if self.has_one_language:
            require_one_language(
                {n: files[n] for n, role in self._roles.items() if role != "unclear"}
            )
        for name in sorted(self._roles, key=lambda name: (_ORDER.index(self._roles[name]), name)):
            try:
                self._add(name, self._roles[name])
            except InputError as error:
                if not self._may_pass_over(name, error):
                    raise
                self.report.passed_over[error.cause].append(name)
                refusals.append(error)
        if not any(part.role != "unclear" for part in self.parts):
            cause = f"there are no files of a `{task.kind}` task here"
            fix = "point it at one file, or at a folder of files named train, dev or test"
            raise refusals[0] if refusals else InputError(cause, task.path, fix)
        self._drop_copies()
        if unread := sorted(
            n for n in files.keys() - self.report.opened if not BOOKKEEPING.search(n)
        ):
            reason = "not in the task's `splits`" if task.splits else "no part of the task, by name"
            self.report.passed_over[reason] += unread

    def roles(self) -> dict[str, Role]:
        """The split of each file that is to be read."""
        return file_roles(self.files, self.task.splits)

    def parse(self, name: str) -> Records:
        return read_records(self.open(name), self.usual_names())

    def choose(self, records: Records) -> Iterable[Guess]:
        """A column for each field, by its key."""
        taken: list[str] = []
        for each in self.fields:
            yield (guess := each.choose(records, getattr(self.task, each.key), taken))
            taken.append(guess.value)

    @abstractmethod
    def examples(self, part: TaskFile) -> Iterable[Example | None]:
        """One for each row, or None where it is skipped."""

    def open(self, name: str) -> str:
        self.report.opened.add(name)
        return self.files[name]

    def usual_names(self) -> list[str]:
        given = _flat(getattr(self.task, each.key, None) or [] for each in self.fields)
        usual = _flat(each.names for each in self.fields)
        return [*usual, *self.headings, *(name for name in given if not name.isdigit())]

    def column(self, part: TaskFile, key: str) -> str:
        """What this file calls the task's column, which may differ in case and spaces."""
        return part.records.find(_flat([self.report.columns[key]])) or ""

    def texts(self, part: TaskFile, key: str) -> list[str]:
        records, column = part.records, self.column(part, key)
        if inner := next((cell for cell in records.columns[column] if type(cell) is dict), None):
            fix = f"set the task's `{key}` to one of: {some_of([f'{column}.{k}' for k in inner])}"
            raise InputError(f"`{column}` holds objects, not text", records.location, fix)
        return records.texts(column)

    def choose_texts(self, records: Records, taken: Collection[str], paired: bool) -> list[Guess]:
        """A text, and a second if the names say so or, where `paired`, two hold sentences."""
        text, pair = (getattr(self.task, each.key) for each in (TEXT, PAIR))
        prose = [name for name in prose_columns(records) if name not in taken]
        found, evidence = named_pair(records), "one of a pair of usual names"
        if not found and paired and len(prose) == 2:
            found, evidence = prose, "one of the two columns of sentences"
        if found and not (text or pair):
            return [Guess(TEXT.key, found[0], evidence), Guess(PAIR.key, found[1], evidence)]
        first = TEXT.choose(records, text, [*taken, records.find([pair or ""]) or ""])
        return [first, PAIR.choose(records, pair)] if pair else [first]

    def may_lack_answers(self, name: str) -> bool:
        """A test split, or a copy of another file, such as `dev.words` beside `dev.gold`."""
        stems = [*map(stem_of, self._roles)]
        is_test = self._roles[name] in ("test", "unclear") or "unlabel" in name.lower()
        return is_test or stems.count(stem_of(name)) > 1

    def skip(self, part: TaskFile, row: int, reason: str) -> None:
        self.report.skipped[reason].append(part.id(row))

    def rows(self) -> Iterator[tuple[TaskFile, int, Example]]:
        return ((part, *each) for part in self.parts for each in [*part.examples.items()])

    def dataset(self, problem: str, facts: Known) -> Dataset[Known]:
        """`problem` is in words. Examples that no split holds out are the ones to be scored."""
        splits: dict[Split, list[Example]] = {}
        for part in self.parts:
            roles = part.roles()
            for role in sorted(set(roles), key=_ORDER.index):
                if own := [each for row, each in part.examples.items() if roles[row] == role]:
                    splits.setdefault(split_of(role) or "test", []).extend(own)
                    self.report.files.append(FileRead(part.name, role, len(own)))
        self.report.problem = problem
        splits = {"test": splits["train"]} if splits.keys() == {"train"} else splits
        return Dataset(splits, facts, report=self.report)

    def _may_pass_over(self, name: str, error: InputError) -> bool:
        if isinstance(error, NoExamplesError):
            return self.may_lack_answers(name)
        # A broken table may be the loss of many examples.
        return self._roles[name] == "unclear" and suffix_of(name) not in TABLES

    def _add(self, name: str, role: Role) -> None:
        part = TaskFile(name, role, self.parse(name).with_nested(self.usual_names()))
        if role != "unclear":
            self.unanswered[name] = part.records
        if self.parts:
            self._require_columns(part.records)
        else:
            chosen = [*self.choose(part.records)]
            self.report.columns = {k: value for k, value, _ in chosen if k.endswith("_field")}
            self.report.guesses = [guess for guess in chosen if guess.evidence]
        if _ends_in_total(part.records):
            self.skip(part, len(part.records) - 1, "being a total")
            part.records = replace(part.records, numbers=part.records.numbers[:-1])
            for cells in part.records.columns.values():
                cells.pop()
        part.examples = {row: each for row, each in enumerate(self.examples(part)) if each}
        self.unanswered.pop(name, None)
        self.parts.append(part)
        for sheet in part.records.unread_sheets:
            self.report.passed_over["it has other columns"].append(f"sheet {sheet} of {name}")

    def _require_columns(self, records: Records) -> None:
        *texts, answers = self.report.columns.values()
        missing = [name for name in _flat([answers, *texts]) if not records.find([name])]
        if not missing:
            return
        first, answer = self.parts[0], self.fields[-1]
        renamed = [name for name in answer.names if not first.records.find([name])]
        has_answers = records.find([*_flat([answers]), *renamed])
        if not records.has_header:
            columns = records.columns.items()
            has_answers = next((n for n, c in columns if answer.fits(c) and not is_id(n, c)), None)
        has_texts = records.find(_flat(texts)) or prose_columns(records)
        fix = f"give it the columns of {first.name}, or leave it out with the task's `splits`"
        error = InputError if has_answers and has_texts else NoExamplesError
        raise error(f"there is no column `{missing[0]}`", records.location, fix)

    def _drop_copies(self) -> None:
        """Such as `dev_0` beside `dev_all`. Shards that share a few rows are left as they are."""
        seen: dict[Role, dict[tuple[str, str | None], set[str]]] = {role: {} for role in _ORDER}
        roles, unclear = Counter(part.role for part in self.parts), []
        for part in sorted(self.parts, key=lambda p: (p.role == "unclear", -len(p.examples))):
            if roles[part.role] == 1 and not roles["unclear"]:
                continue
            known = seen[part.role]
            copies = [row for row, each in part.examples.items() if each[1:3] in known]
            if part.role == "unclear" and len(copies) < len(part.examples):
                unclear.append(part.name)
            elif 2 * len(copies) > len(part.examples):
                self._drop(part, copies, known)
            for each in part.examples.values():
                known.setdefault(each[1:3], set()).add(plain_label(each.target))
                seen["unclear"].setdefault(each[1:3], set())
        if unclear:
            last = next(part for part in reversed(self.parts) if part.role != "unclear")
            held = f", {last.role}: '{last.name}'" if last.role in ("dev", "test") else ""
            cause = f"cannot tell which split to put {some_of(sorted(unclear))} in"
            fix = f"set the task's `splits`, such as {{train: '*'{held}}}; other files are left out"
            raise InputError(cause, self.task.path, fix)

    def _drop(self, part: TaskFile, rows: list[int], known: dict[Any, set[str]]) -> None:
        for row in rows:
            each = part.examples.pop(row)
            if part.role != "unclear" and plain_label(each.target) not in known[each[1:3]]:
                cause = "this file repeats another of its split, but with other answers"
                fix = "keep one of them, or name it in the task's `splits`"
                raise InputError(cause, part.records.place(row), fix)
        if part.examples:
            self.report.skipped["being in another file too"] += map(part.id, rows)
        else:
            self.report.passed_over["every row is in another file"].append(part.name)


def _ends_in_total(records: Records) -> bool:
    """A spreadsheet's last row: that word, and the sum of the numbers above it or more than any."""
    last = {name: as_text(cells[-1]) for name, cells in records.columns.items()}
    sums = {name: n for name, cell in last.items() if (n := as_number(cell)) is not None}
    words = {cell.lower() for name, cell in last.items() if name not in sums} - {""}
    above = ([as_number(cell) or 0 for cell in records.columns[name][:-1]] for name in sums)
    return words in ({"total"}, {"合计"}, {"总计"}) and all(
        isclose(total, sum(numbers)) or total > max(numbers, default=0)
        for total, numbers in zip(sums.values(), above, strict=True)
    )


def _flat(names: Iterable[str | list[str]]) -> list[str]:
    return [name for each in names for name in ([each] if isinstance(each, str) else each)]
