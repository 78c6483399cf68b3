"""A script that prints the rows of the workbook on its standard input, as JSON Lines.

calamine lays a sheet out in full, so one far cell or one much repeated string in a file of a few
kB can take gigabytes. Only a process of its own can be held to a limit.
"""

import io
import json
import resource
import sys
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, PasswordError, load_workbook

DAMAGED, ENCRYPTED = 3, 4  # exit statuses


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def main(max_bytes: int, max_seconds: int) -> None:
    limits = {resource.RLIMIT_AS: max_bytes, resource.RLIMIT_CPU: max_seconds}
    for kind, limit in {**limits, resource.RLIMIT_CORE: 0}.items():
        with suppress(ValueError):  # a lower one holds already
            resource.setrlimit(kind, (limit, limit))
    workbook = load_workbook(io.BytesIO(sys.stdin.buffer.read()))
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name)
        rows = {
            number: cells
            for number, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1)
            if cells.count("") < len(cells)
        }
        columns = zip(*rows.values(), strict=True)
        # The first ones keep their numbers, even if they are empty.
        kept = [n for n, column in enumerate(columns) if n < 50 or column.count("") < len(column)]
        for number, cells in rows.items():
            print(json.dumps([name, number, [_text(cells[n]) for n in kept]]))


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except PasswordError:
        sys.exit(ENCRYPTED)
    except CalamineError as error:
        print(error, file=sys.stderr)
        sys.exit(1 if "limit exceeded" in str(error) else DAMAGED)
