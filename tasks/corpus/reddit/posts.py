"""Reads submissions, from Pushshift dumps of any year and from CSV exports."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from danlu.errors import InputError
from danlu.io.decoding import repair
from danlu.io.json_items import document_items, line_items, objects_in
from danlu.io.tables import Item, find_column, read_table
from danlu.recipe.sources import Source
from danlu.text.dates import iso_date
from danlu.text.urls import plain_url
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.file_kinds import is_paperwork
from tasks.corpus.records import Reason

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_MISSING = {"", "null", "none", "nan", "na", "n/a", "-", "\\n"}
# A score is whole, so a mark with three digits after it can only separate thousands.
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_MAX_SCORE = 10**12
_PERMALINK = re.compile(r"/r/([^/]+)/")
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

_Fields = dict[str, Any]
_Rows = Iterator[tuple[str, _Fields | ValueError]]  # by position


@dataclass(slots=True)
class Post:
    position: str
    id: str | None = None
    url: str | None = None
    date: str | None = None
    subreddit: str | None = None
    karma: int | None = None
    is_self: bool = False
    is_adult: bool = False
    file: str | None = None
    reason: str | None = None
    note: str | None = None


def read_posts(location: str, source: Source) -> Iterator[Post]:
    """Yields every submission. One that cannot be understood has the reason `bad_record`."""
    needs_date = bool(source.since or source.until)
    for entry in data_entries(location, source):
        for place, fields in _rows_of(entry):
            position = f"{entry.member}, {place}" if entry.member else place
            try:
                yield _post(position, fields, needs_date)
            except ValueError as error:
                yield Post(position, reason=Reason.BAD_RECORD, note=str(error))


def data_entries(location: str, source: Source) -> Iterator[Entry]:
    """Yields a file's entries, less the checksums and notes that come with dumps and crawls."""
    for entry in entries_of(location, source):
        if is_paperwork(entry.name):
            continue
        if not entry.head and not entry.layers:  # or a failed download would be a quiet month
            raise InputError("the file is empty", entry.place, "download it again, or remove it")
        yield entry


def bare_subreddit(name: str) -> str:
    return name.strip("/ ").removeprefix("r/")


# From fields to a post


def _post(position: str, fields: _Fields | ValueError, needs_date: bool) -> Post:
    if isinstance(fields, ValueError):
        raise fields
    if "url" not in fields and "score" not in fields:
        raise ValueError("it has neither `url` nor `score`")
    url = _text(fields.get("url"))
    return Post(
        position,
        id=_text(fields.get("id")),
        url=url and plain_url(url),
        date=_date(fields.get("created_utc"), needs_date),
        subreddit=_subreddit(fields),
        karma=_score(fields.get("score")),
        is_self=_flag(fields, "is_self"),
        is_adult=_flag(fields, "over_18"),
    )


def _text(value: Any) -> str | None:
    text = "" if value is None else str(value).strip()
    return (text if text.isascii() else repair(text)[0]) or None


def _is_missing(value: Any) -> bool:
    return str(value).strip().lower() in _MISSING


def _score(value: Any) -> int | None:
    if _is_missing(value):  # as in some posts of 2017
        return None
    written = str(value).strip().replace("\u2212", "-")
    if _WITH_THOUSANDS.fullmatch(written):
        written = re.sub(r"[^\d-]", "", written)
    with suppress(ValueError):
        if (score := float(written.replace(",", "."))).is_integer() and abs(score) < _MAX_SCORE:
            return int(score)
    raise ValueError(f"the score {value!r:.40} is not a whole number")


def _flag(fields: _Fields, name: str) -> bool:
    value = fields.get(name)
    if isinstance(value, bool) or _is_missing(value):
        return value is True
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError(f"`{name}` is {value!r:.40}, which is neither true nor false")
    return flag


def _date(value: Any, needed: bool) -> str | None:
    try:
        return None if _is_missing(value) else iso_date(_text(value) or "")
    except ValueError:
        if needed:
            raise
        return None


def _subreddit(fields: _Fields) -> str | None:
    """Exports of one subreddit, and some posts of 2014 to 2017, name it only in the permalink."""
    if name := _text(fields.get("subreddit")):
        return bare_subreddit(name)
    match = _PERMALINK.search(_text(fields.get("permalink")) or "")
    return match[1] if match else None


# The fields of each submission, under a dump's names, whether its file is JSON or CSV


def _rows_of(entry: Entry) -> _Rows:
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


def _as_fields(item: Item) -> _Fields | ValueError:
    if isinstance(item.fields, dict):
        return item.fields
    return ValueError(item.problem or "it is not a JSON object")


def _named_as_in_dumps(rows: _Rows, entry: Entry) -> _Rows:
    sample = list(islice(rows, _SAMPLE_ROWS))
    seen = {name: None for _, fields in sample if isinstance(fields, dict) for name in fields}
    names = _find_names(list(seen), entry) if seen else {}
    renamed = [(field, name) for field, name in names.items() if name != field]
    for position, fields in chain(sample, rows):
        if renamed and isinstance(fields, dict):
            fields |= {field: fields[name] for field, name in renamed if name in fields}
        yield position, fields


def _csv_rows(entry: Entry) -> _Rows:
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
    """Finds what this file calls each field that it has."""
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
