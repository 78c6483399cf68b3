"""SQuAD's and CMRC's JSON, in which questions are listed under their passages."""

from collections.abc import Iterator
from typing import Any

from danlu.datasets.records import GatheredRecords, Records
from danlu.errors import InputError

LAYOUT_FIX = "give SQuAD's JSON, or records with `context`, `question` and `answers`"


def by_question(records: Records) -> GatheredRecords:
    """A record for each question, with the fields of its passage."""
    rows = [
        (records.place(row), {key: cells[row] for key, cells in records.columns.items()})
        for row in range(len(records))
    ]
    for key, unit in (("paragraphs", "paragraph"), ("qas", "question")):
        if any(key in fields for _, fields in rows):
            rows = [inner for place, fields in rows for inner in _under(fields, key, place, unit)]
    keys = dict.fromkeys(key for _, fields in rows for key in fields)
    return GatheredRecords(
        records.location,
        {key: [fields.get(key) for _, fields in rows] for key in keys},
        range(1, len(rows) + 1),
        unread_sheets=records.unread_sheets,
        ids=[str(each.get("id") or each.get("query_id") or "") for _, each in rows],
        places=[place for place, _ in rows],
    )


def _under(outer: dict[str, Any], key: str, place: str, unit: str) -> Iterator[tuple[str, Any]]:
    """The objects listed under a key, each with its place and the fields of the one above."""
    listed = outer.get(key)
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise InputError(f"`{key}` must be a list of objects", place, LAYOUT_FIX)
    shared = {name: value for name, value in outer.items() if name not in (key, "id")}
    return ((f"{place}, {unit} {n}", shared | each) for n, each in enumerate(listed, 1))
