"""What `danlu predict` reads: the column or two that a head needs, chosen once for the file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from danlu.datasets.columns import (
    PAIR,
    TEXT,
    TEXT_HEADINGS,
    Field,
    is_id,
    named_pair,
    prose_columns,
)
from danlu.datasets.conll import spaced
from danlu.datasets.questions import by_question
from danlu.datasets.records import Records, as_text
from danlu.datasets.streaming import stream_records
from danlu.errors import InputError
from danlu.formats.finetuned import Head
from danlu.io.decoding import repair
from tasks.downstream.kinds.squad import PASSAGE, QUESTION
from tasks.downstream.kinds.summarize import DOCUMENT

Input = tuple[str | int | None, str, str | None]  # its id if the file has any, a text, a second

_OPTIONS = ("--text-field", "--pair-field")
_LONGEST_HEADER = 24  # bytes
_FIELDS = {"squad": (PASSAGE, QUESTION), "summarize": (DOCUMENT, PAIR)}


@dataclass
class InputFile:
    location: str
    head: Head
    given: tuple[str | None, str | None]  # the columns that the user has named
    columns: list[str] = field(default_factory=list)  # those that are read, once the first are

    def parts(self) -> Iterator[list[Input]]:
        usual = [*filter(None, self.given), *self.head.columns.values(), *TEXT_HEADINGS]
        usual += (name for each in self._fields for name in each.names)
        has_columns = any(self.given) or self.head.kind == "squad" or bool(self.head.pairs)
        for records in stream_records(self.location, usual, has_columns):
            records = by_question(records) if self.head.kind == "squad" else records
            records = records.with_nested([*filter(None, self.given), *self.head.columns.values()])
            self.columns = self.columns or self._choose(records)
            first, *second = (self._texts(records, name) for name in self.columns)
            nothing = [None] * len(first)
            ids = map(_id, records.columns.get(records.find(["id", "_id"]) or "", nothing))
            yield [*zip(ids, first, second[0] if second else nothing, strict=True)]

    @property
    def _fields(self) -> tuple[Field, Field]:
        return _FIELDS.get(self.head.kind, (TEXT, PAIR))

    def _choose(self, records: Records) -> list[str]:
        head, (first, second) = self.head, self._fields
        is_classifier = head.kind == "classify"
        if head.kind == "squad" or (is_classifier and head.pairs is not None):
            reads_two = head.kind == "squad" or bool(head.pairs)
        else:  # a classifier from elsewhere does not say
            reads_two = is_classifier and bool(
                self.given[1] or (named_pair(records) and not self.given[0])
            )
        if self.given[1] and not reads_two:
            raise InputError("this model reads one text", _OPTIONS[1], "leave the option out")
        trained = (head.columns.get(each.key, "") * records.has_header for each in (first, second))
        names = [
            given or records.find([own]) for given, own in zip(self.given, trained, strict=True)
        ]
        free = [n for n, cells in records.columns.items() if not (n in names or is_id(n, cells))]
        if is_classifier and reads_two:
            usual = named_pair(records) or free
            likely = [
                name
                for name in (usual if len(usual) <= 2 else prose_columns(records))
                if name not in names
            ]
            if len(likely) == names.count(None):
                names = [name or likely.pop(0) for name in names]
        elif len(records.columns) == 1 and not names[0]:
            names[0] = _lone_column(records)
        chosen: list[str] = []
        for place, each in enumerate([first, second][: 1 + reads_two]):
            name = names[place]
            try:
                chosen.append(each.choose(records, name, chosen).value)
            except InputError as error:
                fix = f"give {_OPTIONS[place]}, one of: {', '.join(records.columns)}"
                raise InputError(error.cause, error.place, fix) from None
        if len(set(chosen)) < len(chosen):
            raise InputError("the two texts are one column", records.location, "name two columns")
        return chosen

    def _texts(self, records: Records, column: str) -> list[str]:
        """Where the answer points into a text, the text stays as it is, spaces and all."""
        if column not in records.columns:
            raise InputError(
                f"there is no `{column}` from here on", records.place(0), "mend the file"
            )
        points = self.head.kind in ("tag", "squad")
        texts = []
        for row, cell in enumerate(records.columns[column]):
            if isinstance(cell, dict):
                fix = f"name a field within it, as in --text-field {column}.text"
                raise InputError(f"`{column}` is not text", records.place(row), fix)
            if points and isinstance(cell, list):  # words
                cell = "".join(spaced([*map(as_text, cell)]))
            texts.append(repair(cell)[0] if points and isinstance(cell, str) else as_text(cell))
        return texts


def _lone_column(records: Records) -> str:
    """With no usual name, a header looks like any short row, and would shift all the others."""
    [(name, cells)] = records.columns.items()
    first = as_text(cells[0])
    is_brief = len(first.split()) <= 2 and len(first.encode()) <= _LONGEST_HEADER
    if not records.has_header and is_brief and first[-1:].isalnum():
        fix = f"give --text-field '{first}' if it is, or --text-field 1 if it is a text"
        raise InputError(f"cannot tell whether `{first}` is a header", records.location, fix)
    return name


def _id(cell: Any) -> str | int | None:
    if isinstance(cell, float) and cell.is_integer():  # as pandas has them once one is missing
        return int(cell)
    return cell if cell is None or isinstance(cell, int) else as_text(cell)
