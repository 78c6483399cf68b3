"""Dates as people and programs write them, turned into ISO 8601."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

_EPOCH = re.compile(r"(\d{9,10})(\.\d+|\d{3})?")  # seconds or milliseconds
_TIME = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_CHINESE = re.compile(r" ?年 ?(\d+) ?月 ?(\d+).*")


def iso_date(written: str) -> str:
    """A day, or a moment where one is given in ISO 8601. ValueError says what is wrong."""
    written = written.strip()
    if match := _EPOCH.fullmatch(written):
        return datetime.fromtimestamp(int(match[1]), UTC).isoformat()
    with suppress(ValueError):
        moment = datetime.fromisoformat(written)
        return (moment if len(written) > 10 else moment.date()).isoformat()
    # Without their times, most of a file's dates are in the cache.
    days = _readings(_TIME.sub("1:00", _CHINESE.sub(r"-\1-\2", written[:80])))
    if len(days) > 1:
        raise ValueError(f"the date `{written}` could be day first or month first")
    if not days:
        raise ValueError(f"`{written[:40]}` is not a date")
    return days[0].isoformat()


@lru_cache(maxsize=16384)
def _readings(written: str) -> list[date]:
    from dateutil.parser import parse

    def read(day_first: bool, default: int = 1) -> date:
        gaps = datetime(2000 + default, default, default)
        return parse(written, default=gaps, dayfirst=day_first, ignoretz=True).date()

    dotted, slashed = re.match(r"\d\d?\.", written), re.match(r"\d\d?[-/]\d", written)
    with suppress(ValueError, ArithmeticError):
        day = read(bool(dotted))  # with dots the day is always first
        if day == read(bool(dotted), default=3):  # so nothing was missing, and filled in
            return list({day, read(True)}) if slashed else [day]
    return []
