"""What `danlu predict` reads: the column or two that a head needs, chosen once for the file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from danlu.datasets.columns import PAIR, TEXT, TEXT_HEADINGS, Field, named_pair, prose_columns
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
        prose = prose_columns(records)
        likely = [*records.columns] if len(records.columns) == 1 + reads_two else []
        if reads_two:
            likely = is_classifier * (named_pair(records) or likely or prose * (len(prose) == 2))
        chosen: list[str] = []
        for place, each in enumerate([first, second][: 1 + reads_two]):
            trained = head.columns.get(each.key, "") if records.has_header else ""
            name = (
                self.given[place] or records.find([trained]) or (likely[place] if likely else None)
            )
            try:
                chosen.append(each.choose(records, name, chosen).value)
            except InputError as error:
                fix = f"give {_OPTIONS[place]}, one of: {', '.join(records.columns)}"
                raise InputError(error.cause, error.place, fix) from None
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


def _id(cell: Any) -> str | int | None:
    return cell if cell is None or isinstance(cell, int) else as_text(cell)
