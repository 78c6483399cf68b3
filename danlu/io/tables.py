"""CSV and TSV as spreadsheets, scripts and people write them, and their columns by name.

Lines become rows in such a way that a stray quotation mark spoils only one row.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_SAMPLE_LINES, _SAMPLE_ROWS = 500, 100
_MAX_TITLE_ROWS = 12
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_INNER_MARKS = re.compile(r'(?<=[^\t\n"])"+(?=[^\t\r\n"])')
_HEADING = re.compile(r"#?\d? ?[^\W\d][\w .:#%?/()（）\[\]-]{0,58}(?<![.])|#")


MISPLACED_QUOTE = "a quotation mark is misplaced"

UNCLOSED_QUOTE = "a quotation mark is never closed"

csv.field_size_limit(2**31 - 1)  # rows are bounded here instead


_Line = tuple[int, str | None]  # None for one that was too long


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    problem: str | None = None  # why its cells cannot be trusted


class Item(NamedTuple):
    """One record of a file, in whatever format."""

    unit: str  # what `number` counts, from 1: lines, rows or items
    number: int
    fields: Any  # by name, unless JSON holds something else there
    problem: str | None = None  # why it cannot be read

    @property
    def position(self) -> str:
        return f"{self.unit} {self.number}"


@dataclass(frozen=True)
class Table:
    """A CSV file or a sheet, whose rows are read as they are asked for."""

    header: list[str] | None
    width: int
    rows: Iterator[Row]  # padded to the width; no title, header or blank row
    delimiter: str = ""
    sheet: str = ""

    @property
    def names(self) -> list[str]:
        """The columns' names. A column whose name is missing or taken goes by its number."""
        header = self.header or [""] * self.width
        return [
            name if name and header.index(name) == place else str(place + 1)
            for place, name in enumerate(header)
        ]

    def items(self) -> Iterator[Item]:
        names, unit = self.names, f"sheet {self.sheet}, row" if self.sheet else "line"
        for line, cells, problem in self.rows:
            # A header comes again where files were joined, and a fence ends one from a chatbot.
            if cells != self.header and not _is_fence(cells):
                yield Item(unit, line, dict(zip(names, cells, strict=False)), problem)


def plain_name(name: str) -> str:
    """Spells a column's name so that `Article Body`, `article_body` and `articleBody` are equal."""
    return _NOT_ALPHANUMERIC.sub("", name).casefold()


def find_column(names: Sequence[str], wanted: Iterable[str]) -> int | None:
    """Finds the place of the first wanted name that is there, whatever its case and spaces."""
    plain = [plain_name(name) for name in names]
    for name in wanted:
        if name in names:
            return names.index(name)
        if (key := plain_name(name)) and key in plain:
            return plain.index(key)
    return None


def first_of(values: Iterator[T], count: int) -> list[T]:
    """Takes enough lines or records to learn a file's layout from, and fewer if they are long."""
    taken, length = [], 0
    for value in islice(values, count):
        taken.append(value)
        if (length := length + len(str(value))) > 10**6 and len(taken) > 2:
            break
    return taken


def read_table(
    lines: Iterable[str | None],
    usual_names: Iterable[str] = (),
    delimiter: str = ",",
    max_row_length: int = 32_000_000,
    keep_empty: bool = False,
) -> Table:
    """Finds the delimiter, the quoting and the header, then streams the rows.

    Lines may keep their ends; None stands for one that was too long. A row that holds one of the
    `usual_names` is taken for the header. `delimiter` wins when the content does not decide.
    With `keep_empty`, a row of empty cells counts too, unless only such rows follow it.
    """
    whole, lines = lines if isinstance(lines, list) else [], iter(lines)
    head = first_of(lines, _SAMPLE_LINES)
    usual = {plain_name(name) for name in usual_names}
    if head and (declared := re.fullmatch(r"sep=(.)\s*", head[0] or "")):  # Excel's own hint
        head[0], delimiter = "", declared[1]
    else:
        delimiter = _delimiter_of(head, usual, delimiter)
    # In many TSV files, GLUE's among them, quotation marks are simply part of the text.
    seen = filter(None, whole or head)
    marks = _INNER_MARKS.findall("\n".join(seen)) if delimiter == "\t" else []
    quoted = marks.count('"') <= marks.count('""')
    first = list(islice(_split_rows(head, delimiter, quoted, max_row_length), _SAMPLE_ROWS))
    start, header = _find_header(first, usual)
    width = len(header) if header else _usual_width(first)
    # With one column, a comma is only a comma.
    separator = delimiter if width > 1 else "\0"
    keep_empty = keep_empty and any(head[1::2])  # or else the file is only double-spaced
    rows = _split_rows(chain(head, lines), separator, quoted, max_row_length, width, keep_empty)
    if header and any(row.line == start - 1 and _is_spaced(row) for row in first):
        rows = (row._replace(cells=[cell.lstrip(" ") for cell in row.cells]) for row in rows)
    fitted = (_fitted(row, width) for row in rows if row.line >= start)
    return Table(header, width, fitted, delimiter)


def table_of(rows: Iterator[Row], usual_names: Iterable[str], sheet: str) -> Table:
    """Finds the header of a workbook's sheet, whose cells are apart already."""
    first = list(islice(rows, _SAMPLE_ROWS))
    start, header = _find_header(first, set(map(plain_name, usual_names))) if first else (0, None)
    data = (row for row in chain(first, rows) if row.line >= start)
    return Table(header, _usual_width(first), data, sheet=sheet)


def _delimiter_of(head: list[str | None], usual: set[str], default: str) -> str:
    """Of the delimiters that give a header, if any does, picks CleverCSV's most regular."""

    def names_in_header(delimiter: str) -> int:
        rows = list(islice(_split_rows(head, delimiter, True, 10**6), _MAX_TITLE_ROWS))
        place = _named_header(rows, usual)
        return 0 if place is None else min(len(rows[place].cells), 2)

    widths = {delimiter: names_in_header(delimiter) for delimiter in DELIMITERS}
    choices = [delimiter for delimiter, width in widths.items() if width == max(widths.values())]
    if len(choices) == 1:
        return choices[0]
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    def regularity(delimiter: str) -> tuple[float, float, bool]:
        dialect, sample = SimpleDialect(delimiter, '"', ""), "\n".join(filter(None, head))
        unspaced = sample.replace(", ", " ")  # in prose a comma has a space after it
        return (
            pattern_score(unspaced, dialect),
            pattern_score(sample, dialect),
            delimiter == default,
        )

    return max(choices, key=regularity)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _is_fence(cells: list[str]) -> bool:
    return cells[:1] == ["```"] and not any(cells[1:])


def _is_spaced(row: Row) -> bool:
    """Tells whether a space follows each delimiter, as when `id, text` is typed by hand."""
    return len(row.cells) > 1 and all(cell.startswith(" ") for cell in row.cells[1:])


def _is_names(row: Row) -> bool:
    return all(_HEADING.fullmatch(cell) for cell in _filled(row))


def _named_header(rows: list[Row], usual: set[str]) -> int | None:
    """Of the top rows that could be a header, the one with the most usual names."""
    counts = {
        place: sum(plain_name(cell) in usual for cell in row.cells)
        for place, row in enumerate(rows[:_MAX_TITLE_ROWS])
        if all(len(cell) <= 60 for cell in _filled(row))
        and (place == 0 or _is_names(row))
        # A row below a full one is data, even if one of its cells says `text`.
        and all(len(_filled(above)) < max(len(_filled(row)), 3) for above in rows[:place])
    }
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and counts[best] else None


def _find_header(rows: list[Row], usual: set[str]) -> tuple[int, list[str] | None]:
    """The line on which the data starts, and the names of the columns if they have any."""
    place = _named_header(rows, usual)
    if place is None:
        width = _usual_width(rows)
        full = (n for n, row in enumerate(rows[:_MAX_TITLE_ROWS]) if 2 * len(_filled(row)) > width)
        place = next(full, 0)
        if not _heads(rows[place:]):
            return 0, None
    return rows[place].line + 1, [cell.strip() for cell in rows[place].cells]


def _heads(rows: list[Row]) -> bool:
    """Whether the first row is made of names, over a column that is not."""
    if len(rows) < 2 or not _is_names(rows[0]):
        return False
    return 2 * sum(map(_is_names, rows[1:])) < len(rows) - 1


def _fitted(row: Row, width: int) -> Row:
    cells = row.cells
    if row.problem == MISPLACED_QUOTE and len(cells) == width:
        return Row(row.line, cells)
    if row.problem or len(cells) == width:
        return row
    if any(cell.strip() for cell in cells[width:]):
        return Row(row.line, cells, f"the row has {len(cells)} cells where {width} were expected")
    return Row(row.line, (cells + [""] * width)[:width])


def too_large(limit: int) -> str:
    return f"larger than the limit of {limit:,} bytes; raise `max_record_bytes`"


def _split_rows(
    lines: Iterable[str | None],
    delimiter: str,
    quoted: bool,
    max_length: int,
    width: int = 0,
    keep_empty: bool = False,
) -> Iterator[Row]:
    """Yields every row that is not blank. `width` is the table's, once it is known."""
    ahead, empty = _Lines(lines), list[Row]()
    for number, line in ahead:
        if line is None:
            row = Row(number, [], too_large(max_length))
        elif quoted and '"' in line:
            row = _quoted_row(number, line, ahead, delimiter, max_length, width)
        else:
            row = Row(number, line.split(delimiter))
        if row.problem or any(cell.strip() for cell in row.cells):
            yield from [*empty, row]
            empty.clear()
        elif keep_empty and (delimiter in (line or "") or width == 1):
            empty.append(row)


class _Lines:
    """Numbered lines, which can be put back."""

    def __init__(self, lines: Iterable[str | None]) -> None:
        self._numbered = enumerate((line and line.rstrip("\r\n") for line in lines), 1)
        self._returned: deque[_Line] = deque()

    def __iter__(self) -> Iterator[_Line]:
        return self

    def __next__(self) -> _Line:
        return self._returned.popleft() if self._returned else next(self._numbered)

    def put_back(self, lines: list[_Line]) -> None:
        self._returned.extendleft(reversed(lines))


def _quoted_row(
    number: int, first: str, ahead: _Lines, delimiter: str, max_length: int, width: int
) -> Row:
    taken: list[_Line] = []
    length = len(first)

    def more_lines() -> Iterator[str]:
        nonlocal length
        for numbered in ahead:
            taken.append(numbered)
            length += max_length if numbered[1] is None else len(numbered[1]) + 1
            if length > max_length:
                return
            yield f"{numbered[1]}\n"

    cells = first.split(delimiter)
    spaced = delimiter != "\t" and len(cells) > 1 and cells[1].startswith(" ")  # 1, "a, b"
    lines = chain([first + "\n"], more_lines())
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    try:
        row, problem = Row(number, next(reader)), None
    except csv.Error as error:
        problem = UNCLOSED_QUOTE if taken or "end of data" in str(error) else MISPLACED_QUOTE
    if delimiter == "\t" and len(cells) > 1:
        # Many TSV files quote nothing. There a mark must not join whole rows, or cells, into one.
        widths = {(line or "").count("\t") + 1 for _, line in taken if line != ""}
        fits, fits_bare = not problem and len(row.cells) == width, len(cells) == width
        is_bare = (fits_bare or not fits) if widths or problem else (fits_bare and not fits)
        if is_bare and widths <= {len(cells)}:
            problem = MISPLACED_QUOTE
    if not problem:
        return row
    if length > max_length and not _look_like_rows(taken, delimiter):
        _skip_rest_of_cell([first, *(line for _, line in taken)], ahead)
        return Row(number, [], too_large(max_length))
    ahead.put_back(taken)
    return Row(number, cells, problem)


def _look_like_rows(lines: list[_Line], delimiter: str) -> bool:
    return sum(delimiter in (line or "") for _, line in lines) > 0.9 * len(lines)


def _skip_rest_of_cell(read: list[str | None], ahead: _Lines) -> None:
    marks = sum((line or "").count('"') for line in read)
    while marks % 2 and (numbered := next(ahead, None)):
        marks += (numbered[1] or "").count('"')
