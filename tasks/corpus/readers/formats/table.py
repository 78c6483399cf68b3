"""CSV, TSV, workbooks, Parquet and Arrow, a row a document."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from danlu.io.columnar import arrow_items, is_arrow, is_parquet, parquet_items
from danlu.io.tables import DELIMITERS, Item, find_column, first_of, read_table
from danlu.io.workbooks import is_workbook, read_sheets
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.file_kinds import writing_bytes
from tasks.corpus.readers.formats.fields import (
    SAMPLE_ITEMS,
    FieldReader,
    Schema,
    all_names,
    names_for,
)
from tasks.corpus.readers.reader import NoWritingError
from tasks.corpus.records import Reason, Record


class TableReader(FieldReader):
    formats = ("csv", "tsv")
    title = "table"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        if entry.suffix in (".csv", ".tsv", ".tab", ".xls"):
            return not entry.is_binary
        # Under another name, as Excel's "Unicode text" is, only a header gives it away.
        wanted = names_for(entry.source, "text")
        top = [cell for cell in re.split(r"[\n\t,;|]", entry.sample[:2000]) if len(cell) < 40]
        if find_column(top, wanted) is None:  # spares most prose the parsing
            return False
        table = read_table(entry.sample_lines, all_names(entry.source))
        header = table.header or []
        if find_column(header, wanted) is None:
            return False
        usual = [name for name in header if find_column([name], all_names(entry.source)) == 0]
        full = [any(row.cells[1:]) for row in islice(table.rows, 100) if not row.problem]
        return len(usual) > 1 or sum(full) > 0.7 * len(full)

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        usual = "\t" if "tsv" in (entry.suffix[1:], self.source.format) else ","
        limit = self.source.max_record_bytes
        self._table = read_table(entry.lines(), all_names(self.source), usual, limit)
        self.start(self._table.items(), named=bool(self._table.header))

    def format(self) -> str:
        return "tsv" if self._table.delimiter == "\t" else "csv"

    def kind(self) -> str:
        delimiter = self._table.delimiter
        unusual = "" if delimiter in "\t," else f" with {DELIMITERS.get(delimiter, delimiter)}"
        return self.format().upper() + unusual + ("" if self._table.header else ", no header")


class WorkbookReader(FieldReader):
    formats = ("excel",)
    title = "workbook"
    binary = True

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return is_workbook(entry.head, entry.suffix)

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        names = all_names(self.source)
        tables = read_sheets(entry.seekable(), entry.place, self.source.max_expansion, names)
        self._sheets = {table.sheet: list(table.items()) for table in tables}
        sample = [item for items in self._sheets.values() for item in items[:SAMPLE_ITEMS]]
        if not sample:
            raise NoWritingError("the workbook has no rows", entry.place, "export it again")
        self.schema = Schema.of(sample, entry)

    def records(self) -> Iterator[Record]:
        """A sheet that lacks the text's column is one row in the ledger."""
        writing = {sheet: _writing_in(items) for sheet, items in self._sheets.items()}
        for sheet, items in self._sheets.items():
            if not items or self.schema.elsewhere(items[0].fields, "text") is not None:
                yield from map(self.schema.record, items)
                continue
            size = self.entry.size() * writing[sheet] // (sum(writing.values()) or 1)
            reason, note = (
                Reason.UNREAD if size else Reason.NOT_TEXT,
                f"it has no column `{self.schema.text}`",
            )
            yield Record(f"sheet {sheet}", reason=reason, note=note, size=size)

    def record_count(self) -> int:
        return sum(map(len, self._sheets.values()))


def _writing_in(items: list[Item]) -> int:
    return sum(writing_bytes("\n".join(item.fields.values())) for item in items)


class ParquetReader(FieldReader):
    formats = ("parquet",)
    title = "Parquet"
    binary = True
    _read = staticmethod(parquet_items)

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return is_parquet(entry.head, entry.suffix)

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._file, self._max_expansion = entry.seekable(), self.source.max_expansion
        items = self._read(self._file, entry.place, self._max_expansion)
        self.schema = Schema.of(first_of(items, SAMPLE_ITEMS), entry)

    def records(self) -> Iterator[Record]:
        schema = self.schema
        paths = [schema.text, schema.id, schema.url, schema.date, *schema.spans.values()]

        def is_needed(column: str) -> bool:
            return any(f"{path}.".startswith(f"{column}.") for path in paths if path)

        items = self._read(self._file, self.entry.place, self._max_expansion, is_needed)
        return map(schema.record, items)

    def record_count(self) -> int:
        import pyarrow.parquet as pq

        return pq.read_metadata(self._file).num_rows


class ArrowReader(ParquetReader):
    formats = ("arrow",)
    title = "Arrow"
    _read = staticmethod(arrow_items)

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return is_arrow(entry.head, entry.suffix)

    def record_count(self) -> int:
        """Estimates the number from the first batch."""
        items = self._read(self._file, self.entry.place, self._max_expansion, lambda column: False)
        place, first_batch = next(groupby(items, lambda item: self._file.tell()), (1, iter(())))
        return sum(1 for _ in first_batch) * self.entry.size() // place
