"""From the lines of a CSV or TSV file to its rows, such that a stray quote spoils only one."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

MISPLACED_QUOTE = "a quotation mark is misplaced"
UNCLOSED_QUOTE = "a quotation mark is never closed"

csv.field_size_limit(2**31 - 1)  # rows are bounded here instead

_Line = tuple[int, str | None]  # None for one that was too long


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    problem: str | None = None  # why its cells cannot be trusted


def too_large(limit: int) -> str:
    return f"larger than the limit of {limit:,} bytes; raise `max_record_bytes`"


def split_rows(
    lines: Iterable[str | None], delimiter: str, quoted: bool, max_length: int, width: int = 0
) -> Iterator[Row]:
    """Every row that is not blank. `width` is the table's, once it is known."""
    ahead = _Lines(lines)
    for number, line in ahead:
        if line is None:
            row = Row(number, [], too_large(max_length))
        elif quoted and '"' in line:
            row = _quoted_row(number, line, ahead, delimiter, max_length, width)
        else:
            row = Row(number, line.split(delimiter))
        if row.problem or any(cell.strip() for cell in row.cells):
            yield row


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
