"""A file of any size as one run of records after another, so that memory stays flat."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import chain

from danlu.datasets.files import TABLES, suffix_of
from danlu.datasets.records import Records, document_items, gathered, is_binary_table, read_records
from danlu.errors import InputError
from danlu.io import json_items
from danlu.io.columnar import arrow_items, is_arrow, is_parquet, parquet_items
from danlu.io.compression import (
    BLOCK_BYTES,
    MAX_EXPANSION,
    Stream,
    blocks_of,
    open_decompressed,
    uncompressed_name,
)
from danlu.io.decoding import decode_blocks, is_binary, split_lines
from danlu.io.store import open_location
from danlu.io.tables import Item, first_of, read_table

MAX_RECORD_BYTES = 32_000_000
_RECORDS_A_RUN = 4000


def stream_records(location: str, usual: list[str], has_columns: bool) -> Iterator[Records]:
    """A plain text file has a record a line, in the column `text`, unless it `has_columns`."""
    suffix = suffix_of(location)
    with open_decompressed(location) as stream:
        head = stream.peek(BLOCK_BYTES)
        if is_parquet(head, suffix) or is_arrow(head, suffix):
            read = parquet_items if is_parquet(head, suffix) else arrow_items
            is_packed = uncompressed_name(location) != location  # and so cannot be sought in
            with BytesIO(stream.read()) if is_packed else open_location(location) as file:
                yield from _runs(read(file, location, MAX_EXPANSION), location)
        elif is_binary_table(head, location):  # a workbook, whose rows a spreadsheet limits
            yield read_records(location, usual)
        elif is_binary(head):
            raise InputError("this is a binary file, not text", location, "save it as UTF-8 text")
        else:
            yield from _of_text(stream, location, usual, has_columns)


def _of_text(
    stream: Stream, location: str, usual: list[str], has_columns: bool
) -> Iterator[Records]:
    suffix, decoded = suffix_of(location), decode_blocks(blocks_of(stream), location, None)
    sample = next(decoded, "")
    blocks = chain([sample], decoded)
    lines = split_lines(blocks, MAX_RECORD_BYTES)
    if (suffix != ".txt" and json_items.is_json(sample, suffix)) or json_items.objects_in(
        sample.split("\n", 1)[:1]
    ):
        if json_items.is_json_lines(sample, suffix):
            items = json_items.line_items(lines, MAX_RECORD_BYTES)
        else:
            items = document_items(blocks, location, MAX_RECORD_BYTES, usual)
        yield from _runs(map(_as_record, items), location)
    elif has_columns or suffix in TABLES:
        table = read_table(lines, usual, "," if suffix == ".csv" else "\t", keep_empty=True)
        for run in _runs(table.items(), location):
            yield replace(run, has_header=bool(table.header))
    else:
        yield from _runs(_lines(lines), location)


def _as_record(item: Item) -> Item:
    return item._replace(fields={"text": item.fields}) if isinstance(item.fields, str) else item


def _lines(lines: Iterator[str | None]) -> Iterator[Item]:
    """An empty line is a record too, so that rows line up with the file, but not at its end."""
    last = 0
    for number, line in enumerate(lines, 1):
        if line is None or line.strip():
            yield from (Item("line", empty, {"text": ""}) for empty in range(last + 1, number))
            problem = None if line else f"the line is past the limit of {MAX_RECORD_BYTES:,} bytes"
            yield Item("line", last := number, {"text": line}, problem)


def _runs(items: Iterator[Item], location: str) -> Iterator[Records]:
    yield gathered(first_of(items, _RECORDS_A_RUN), location)  # which refuses an empty file
    while run := first_of(items, _RECORDS_A_RUN):
        yield gathered(run, location)
