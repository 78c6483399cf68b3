"""Excel and OpenDocument workbooks, each sheet a table."""

import json
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator
from io import SEEK_END
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO

from danlu.errors import InputError
from danlu.io.compression import Unpacker, refusing_damage
from danlu.io.tables import Row, Table, table_of

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FREE_MEMORY = 500 * 10**6  # what any workbook may take, however small it is


def is_workbook(head: bytes, suffix: str) -> bool:
    """Goes by content too, since many an exported `.xls` is really a TSV file or a web page."""
    return suffix in SUFFIXES and head.startswith(_MAGICS)


def read_sheets(
    file: IO[bytes], place: str, max_expansion: int, usual_names: Iterable[str] = ()
) -> Iterator[Table]:
    """Yields the sheets that are not empty. Each must be read before the next is asked for."""
    usual = list(usual_names)
    with TemporaryFile() as dump:
        _dump(file, dump, place, max_expansion)
        dump.seek(0)
        for sheet, lines in groupby(map(json.loads, dump), itemgetter(0)):
            rows = (Row(number, cells) for _, number, cells in lines if "".join(cells).strip())
            yield table_of(rows, usual, sheet)


def _dump(file: IO[bytes], dump: IO[bytes], place: str, max_expansion: int) -> None:
    from danlu.io import sheet_dump

    size = file.seek(0, SEEK_END)
    with refusing_damage(place):
        if zipfile.is_zipfile(file):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            Unpacker(file, max_expansion).admit(size, unpacked, place)
        file.seek(0)
        memory = _FREE_MEMORY + max_expansion * size
        command = [sys.executable, "-P", sheet_dump.__file__, str(memory), str(memory // 10**7)]
        child = subprocess.run(command, input=file.read(), stdout=dump, stderr=subprocess.PIPE)
        if child.returncode == sheet_dump.DAMAGED or b"PanicException" in child.stderr:
            raise EOFError(child.stderr.decode(errors="replace").strip().splitlines()[-1])
    if child.returncode == sheet_dump.ENCRYPTED:
        raise InputError("the workbook is encrypted", place, "save it without a password")
    if child.returncode:
        cause = f"the workbook's sheets are past the limit of {memory / 1e6:,.0f} MB in memory"
        fix = "delete any cells that lie far from the rest, or raise `max_expansion`"
        raise InputError(cause, place, fix)
