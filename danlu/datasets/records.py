"""A task's file of records, in any format, held in memory as named columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any, Self

from danlu.datasets.files import MAX_BYTES, read_bytes, suffix_of
from danlu.errors import InputError
from danlu.io import json_items
from danlu.io.columnar import arrow_items, class_names, is_arrow, is_parquet, parquet_items
from danlu.io.compression import BLOCK_BYTES, MAX_EXPANSION
from danlu.io.decoding import decode, repair
from danlu.io.tables import Item, Table, find_column, read_table
from danlu.io.workbooks import is_workbook, read_sheets


@dataclass(frozen=True)
class Records:
    """The records of one file, by column."""

    location: str
    columns: dict[str, list[Any]]  # without a header, they are named 1, 2 and so on
    numbers: Sequence[int]  # of each record in its file
    unit: str = "line"
    has_header: bool = True
    sheets: Sequence[str] = ()  # of each record, in a workbook
    unread_sheets: Sequence[str] = ()
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of `ClassLabel` columns

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        sheet = f", sheet {self.sheets[row]}" if self.sheets else ""
        return f"{self.location}{sheet}, {self.unit} {self.numbers[row]}"

    def find(self, usual: Iterable[str]) -> str | None:
        """The first of these names that a column has, whatever its case and spaces."""
        names = list(self.columns)
        found = find_column(names, usual)
        return None if found is None else names[found]

    def texts(self, column: str) -> list[str]:
        return [as_text(value) for value in self.columns[column]]

    def with_nested(self, paths: Iterable[str]) -> Self:
        """With a column for each of these paths that leads into objects, as `data.text` does."""
        columns = dict(self.columns)
        for path in paths:
            name, *keys = path.split(".")
            cells = self.columns.get(name, [])
            for key in keys:
                cells = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
            if any(cell is not None for cell in cells):
                columns.setdefault(path, cells)
        return replace(self, columns=columns)


@dataclass(frozen=True, kw_only=True)
class GatheredRecords(Records):
    """Records that were no rows of a table, such as documents or nested questions."""

    ids: Sequence[str | None]
    places: Sequence[str]

    def place(self, row: int) -> str:
        return self.places[row]


def as_text(value: Any) -> str:
    """A list stands for its items, one a line."""
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    return "" if value is None else repair(str(value))[0].strip()


def read_records(location: str, usual_names: Iterable[str] = ()) -> Records:
    """The format is known by content. A row that holds a usual name is a table's header."""
    data, suffix = read_bytes(location), suffix_of(location)
    if is_workbook(data, suffix):
        return _from_workbook(data, location, list(usual_names))
    if is_binary_table(data, location):
        read = parquet_items if is_parquet(data, suffix) else arrow_items
        records = gathered(read(BytesIO(data), location, MAX_EXPANSION), location)
        return replace(records, class_names=class_names(data))
    return parse_records(decode(data, location), location, usual_names)


def is_binary_table(data: bytes, location: str) -> bool:
    """Whether these bytes are for `read_records` alone: Parquet, Arrow or a workbook."""
    return any(is_a(data, suffix_of(location)) for is_a in (is_parquet, is_arrow, is_workbook))


def is_json(text: str, location: str) -> bool:
    return json_items.is_json(text[:BLOCK_BYTES], suffix_of(location))


def parse_records(text: str, location: str, usual_names: Iterable[str] = ()) -> Records:
    usual = list(usual_names)
    if not is_json(text, location):
        delimiter = "," if suffix_of(location) == ".csv" else "\t"
        table = read_table(text.split("\n"), usual, delimiter)
        return _from_tables([(table, list(table.items()))], location)
    if json_items.is_json_lines(text[:BLOCK_BYTES], suffix_of(location)):
        return gathered(json_items.line_items(text.split("\n"), MAX_BYTES), location)

    blocks = (text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))
    return gathered(document_items(blocks, location, MAX_BYTES, usual), location)


def document_items(
    blocks: Iterable[str], location: str, max_bytes: int, usual: list[str]
) -> Iterator[Item]:
    """The examples of one JSON document, wherever its wrappers have them."""

    def is_record(value: dict[str, Any]) -> bool:
        plain = [name for name, inner in value.items() if isinstance(inner, str)]
        is_wrapper = any(isinstance(value.get(name), list) for name in ("data", "examples"))
        return not is_wrapper and find_column(plain, usual or plain) is not None

    items = json_items.document_items(blocks, location, max_bytes, is_record)
    return (item for item in items if item.unit != json_items.ASIDE)


def _from_workbook(data: bytes, location: str, usual: list[str]) -> Records:
    """Sheets that have the same columns are joined. One with no usual name yields to the others."""
    tables = read_sheets(BytesIO(data), location, MAX_EXPANSION, usual)
    sheets = [(table, items) for table in tables if (items := list(table.items()))]
    named = [sheet for sheet in sheets if find_column(sheet[0].header or [], usual) is not None]
    chosen = named or sheets
    if len({frozenset(filter(None, table.header or table.names)) for table, _ in chosen}) > 1:
        listed = ", ".join(f"`{table.sheet}`" for table, _ in chosen)
        cause = f"the sheets {listed} have different columns, and any could hold the examples"
        raise InputError(cause, location, "save the one that does as a file of its own")
    read = [table.sheet for table, items in chosen for _ in items]
    unread = [table.sheet for table, _ in sheets if table.sheet not in read]
    records = _from_tables(chosen, location)
    if len(chosen) > 1:
        records.columns.setdefault("sheet", read)
    return replace(records, unit="row", sheets=read, unread_sheets=unread)


def _from_tables(tables: list[tuple[Table, list[Item]]], location: str) -> Records:
    fix = "mend the row; a cell that holds the delimiter needs quotation marks around it"
    records = gathered((item for _, items in tables for item in items), location, fix)
    header = tables[0][0].header or []
    columns = {
        name: cells
        for name, cells in records.columns.items()
        if name in header or any(map(as_text, cells))
    }
    return replace(records, columns=columns, has_header=bool(header))


def gathered(items: Iterable[Item], location: str, fix: str = "mend or remove it") -> Records:
    """A task is scored on all of its examples, so one that cannot be read stops it."""
    rows = list(items)
    for item in rows:
        if item.problem or not isinstance(item.fields, dict):
            cause = item.problem or "an example must be a JSON object with named fields"
            raise InputError(cause, f"{location}, {item.position}", fix)
    if not rows:
        raise InputError("this file holds no examples", location)
    names = dict.fromkeys(name for item in rows for name in item.fields)
    columns = {name: [item.fields.get(name) for item in rows] for name in names}
    return Records(location, columns, [item.number for item in rows], rows[0].unit)
