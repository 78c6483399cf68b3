"""The fields of each submission, under a dump's names, whether its file is JSON or CSV."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from danlu.errors import InputError
from danlu.io.json_items import document_items, line_items, objects_in
from danlu.io.tables import Item, find_column, read_table
from danlu.recipe.sources import Source
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.naming import is_paperwork

Fields = dict[str, Any]
Rows = Iterator[tuple[str, Fields | ValueError]]  # by position

# A dump's name for each field, and then the names that exports give it.
_NAMES = {
    "url": ("url", "link", "link_url", "post_url"),
    "score": ("score", "karma", "points", "upvotes", "ups"),
    "id": ("id", "post_id", "submission_id"),
    "created_utc": ("created_utc", "created", "created_at", "timestamp", "date", "time"),
    "subreddit": ("subreddit", "subreddit_name", "subreddit_name_prefixed"),
    "permalink": ("permalink",),
    "is_self": ("is_self",),
    "over_18": ("over_18", "nsfw", "is_nsfw"),
}
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_SAMPLE_ROWS = 100


def data_entries(location: str, source: Source) -> Iterator[Entry]:
    """Without the checksums and notes that are downloaded along with dumps and crawls."""
    for entry in entries_of(location, source):
        if is_paperwork(entry.name):
            continue
        if not entry.head and not entry.layers:  # or a failed download would be a quiet month
            raise InputError("the file is empty", entry.place, "download it again, or remove it")
        yield entry


def rows_of(entry: Entry) -> Rows:
    if entry.is_binary:
        raise _not_submissions(entry, "it is not text")
    if entry.fits_in_head and not entry.sample.strip():
        return iter(())
    limit = entry.source.max_record_bytes
    if _JSON_ARRAY.match(entry.sample):
        items = document_items(entry.blocks(), entry.place, limit, lambda value: True)
    elif entry.sample.lstrip().startswith("{") or objects_in(entry.sample_lines[:20]):
        items = line_items(entry.lines(), limit)
    else:
        return _csv_rows(entry)
    return _named_as_in_dumps(((item.position, _as_fields(item)) for item in items), entry)


def _as_fields(item: Item) -> Fields | ValueError:
    if isinstance(item.fields, dict):
        return item.fields
    return ValueError(item.problem or "it is not a JSON object")


def _named_as_in_dumps(rows: Rows, entry: Entry) -> Rows:
    sample = list(islice(rows, _SAMPLE_ROWS))
    seen = {name: None for _, fields in sample if isinstance(fields, dict) for name in fields}
    names = _find_names(list(seen), entry) if seen else {}
    renamed = [(field, name) for field, name in names.items() if name != field]
    for position, fields in chain(sample, rows):
        if renamed and isinstance(fields, dict):
            fields |= {field: fields[name] for field, name in renamed if name in fields}
        yield position, fields


def _csv_rows(entry: Entry) -> Rows:
    usual = chain.from_iterable(_NAMES.values())
    table = read_table(entry.lines(), usual, max_row_length=entry.source.max_record_bytes)
    header = table.header or []
    columns = {field: header.index(name) for field, name in _find_names(header, entry).items()}
    for row in table.rows:
        if row.problem:
            yield f"line {row.line}", ValueError(row.problem)
        else:
            yield f"line {row.line}", {field: row.cells[at] for field, at in columns.items()}


def _find_names(present: list[str], entry: Entry) -> dict[str, str]:
    """What this file calls each field that it has."""
    source, found = entry.source, {}
    chosen = {"url": source.url_field, "id": source.id_field, "created_utc": source.date_field}
    for field, usual in _NAMES.items():
        name = chosen.get(field)
        if (column := find_column(present, [name] if name else usual)) is not None:
            found[field] = present[column]
        elif name or field in ("url", "score"):
            listed = f"; it has {', '.join(present):.200}" if present else ""
            raise _not_submissions(entry, f"it has no field `{name or field}`{listed}")
    return found


def _not_submissions(entry: Entry, why: str) -> InputError:
    fix = "let `path` name only submission dumps (RS_*, not RC_*), or CSV files with url and score"
    return InputError(f"cannot read Reddit submissions here: {why}", entry.place, fix)
