"""Submissions, from Pushshift dumps of any year and from CSV exports."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from danlu.io.decoding import repair
from danlu.recipe.sources import Source
from danlu.text.dates import iso_date
from danlu.text.urls import plain_url
from tasks.corpus.records import BAD_RECORD
from tasks.corpus.reddit.rows import Fields, data_entries, rows_of

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_MISSING = {"", "null", "none", "nan", "na", "n/a", "-", "\\n"}
# A score is whole, so a mark with three digits after it can only separate thousands.
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_MAX_SCORE = 10**12
_PERMALINK = re.compile(r"/r/([^/]+)/")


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
    """Every submission. One that cannot be understood comes with the reason `bad_record`."""
    needs_date = bool(source.since or source.until)
    for entry in data_entries(location, source):
        for place, fields in rows_of(entry):
            position = f"{entry.member}, {place}" if entry.member else place
            try:
                yield _post(position, fields, needs_date)
            except ValueError as error:
                yield Post(position, reason=BAD_RECORD, note=str(error))


def _post(position: str, fields: Fields | ValueError, needs_date: bool) -> Post:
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


def _flag(fields: Fields, name: str) -> bool:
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


def _subreddit(fields: Fields) -> str | None:
    """Exports of one subreddit, and some posts of 2014 to 2017, name it only in the permalink."""
    if name := _text(fields.get("subreddit")):
        return bare_subreddit(name)
    match = _PERMALINK.search(_text(fields.get("permalink")) or "")
    return match[1] if match else None


def bare_subreddit(name: str) -> str:
    return name.strip("/ ").removeprefix("r/")
