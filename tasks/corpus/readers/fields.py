"""Where the text, id, URL and date are in records that have named fields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, Self

from danlu.errors import InputError, suggest
from danlu.io.tables import Item, find_column, first_of, too_large
from danlu.recipe.sources import Source
from tasks.corpus.readers.census import writing_bytes
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.guesses import Guess
from tasks.corpus.readers.phrases import phrases_of
from tasks.corpus.readers.reader import NotDataError, NoWritingError, Reader, bad_record
from tasks.corpus.readers.text_field import (
    TEXT_NAMES,
    Fields,
    candidates,
    guess_text_field,
    is_html,
    leaves,
    other_writing,
    text_of,
    without_tags,
)
from tasks.corpus.records import Record

# In order of preference. Case, spaces and underscores make no difference.
USUAL_NAMES = {
    "text": TEXT_NAMES,
    "id": "id doc_id document_id article_id uid uuid guid 编号 編號",
    "url": "url uri link source_url meta.url metadata.url 链接 网址 連結 網址",
    "date": "date published date_publish date_published publish_date published_at pub_date "
    "timestamp created_at created datetime time meta.date metadata.date 日期 发布时间 时间 時間",
}
SAMPLE_ITEMS = 200


@dataclass(frozen=True)
class Schema:
    """The fields as the first records name them. Later ones may spell them otherwise."""

    source: Source
    text: str
    id: str | None
    url: str | None
    date: str | None
    bare: bool  # the file holds strings, not objects
    spans: dict[str, str]  # the field of each kind of phrase that the source supplies
    guess: Guess | None

    @classmethod
    def of(cls, items: Sequence[Item], entry: Entry, named: bool = True) -> Self:
        sample = [
            item.fields for item in items if isinstance(item.fields, dict) and not item.problem
        ]
        source, guess = entry.source, guess_text_field(sample, named)
        names = tuple(dict.fromkeys(name for fields in sample for name in _paths(fields)))
        found = {role: _find(names, names_for(source, role)) for role in USUAL_NAMES}
        if source.text_field:
            paths = dict.fromkeys(path for fields in sample for path, _ in candidates(fields))
            found["text"] = found["text"] or _find(tuple(paths), (source.text_field,))
        elif sample:
            found["text"] = guess.likely[0] if guess else None
        if sample and not guess and not found["text"] and _is_open_or_guessed(source):
            cause = f"no field holds text; the fields are {_listed(names)}"
            fix = "name it with `text_field`, or leave this file out of the source's path"
            # Short writing, such as titles, is lost with the file. Numbers are not.
            writing = any(writing_bytes(str(value)) for each in sample for value in each.values())
            raise (NotDataError if writing else NoWritingError)(cause, entry.place, fix)
        for role, name in found.items():
            given = getattr(source, f"{role}_field")
            if sample and name is None and (given or _selects_by(source, role)):
                raise _missing(role, given, names, entry.place)
        if guess and source.text_field and found["text"] in guess.allowed:  # however it is spelt
            guess = replace(guess, possible=(*guess.possible, source.text_field))
        text, spans = found["text"] or source.text_field or "text", _span_fields(names, entry)
        return cls(source, text, found["id"], found["url"], found["date"], not sample, spans, guess)

    def record(self, item: Item) -> Record:
        position, fields, limit = item.position, item.fields, self.source.max_record_bytes
        if item.problem:
            size = limit if item.problem == too_large(limit) else None
            return bad_record(position, item.problem, size)
        if not isinstance(fields, dict):
            if self.bare and isinstance(fields, str):
                return Record(position, fields)
            return bad_record(position, "it is not an object with fields")
        text = fields.get(self.text)
        if type(text) is not str:
            text = text_of(self.elsewhere(fields, "text"))
        if text == "" and _is_open_or_guessed(self.source) and (other := other_writing(fields)):
            # As where two exports were joined.
            return bad_record(position, f"`{self.text}` is empty, and the writing is in `{other}`")
        record = Record(
            position,
            without_tags(text) if text and is_html(self.text, text) else text or "",
            self._label(fields, "id", self.id),
            self._label(fields, "url", self.url),
            self._label(fields, "date", self.date),
        )
        if text is None:
            missing = self.elsewhere(fields, "text") is None
            note = f"`{self.text}` is " + ("missing" if missing else "not text")
            size = 0 if missing and self.text in fields else None  # nothing is lost with a null
            return replace(bad_record(position, note, size), id=record.id, url=record.url)
        return self._with_phrases(record, fields, text) if self.spans else record

    def _with_phrases(self, record: Record, fields: Fields, text: str) -> Record:
        """Offsets count in the text as it was given, with any tags."""
        record.details = {}
        for kind, name in self.spans.items():
            try:
                record.details[kind] = phrases_of(_at(fields, name), text)
            except ValueError as error:
                return bad_record(record.position, f"`{name}` cannot be read: {error}")
        return record

    def _label(self, fields: Fields, role: str, name: str | None) -> str | None:
        if name is None:
            return None
        value = fields[name] if name in fields else self.elsewhere(fields, role)
        if type(value) is str:
            return value.strip() or None
        if isinstance(value, float):  # pandas turns whole numbers into these, and gaps into NaN
            return None if value != value else str(value).removesuffix(".0")
        return None if value is None else str(value)

    def elsewhere(self, fields: Fields, role: str) -> Any:
        """The value of a field that is nested, or that this record names otherwise."""
        own = getattr(self, role)
        if (value := _at(fields, own)) is not None:
            return value
        name = _find(_paths(fields), (own, *names_for(self.source, role)))
        return None if name is None else _at(fields, name)


class FieldReader(Reader):
    """A reader of records that have named fields."""

    def start(self, items: Iterator[Item], named: bool = True) -> None:
        """Finds the fields in the first of the items."""
        first = first_of(items, SAMPLE_ITEMS)
        self.items, self.schema = chain(first, items), Schema.of(first, self.entry, named)

    def records(self) -> Iterator[Record]:
        return map(self.schema.record, self.items)

    def choices(self) -> list[str]:
        name = self.schema.text
        return [f"text in column {name}" if name.isdecimal() else f"text in `{name}`"]

    def guesses(self) -> list[Guess]:
        return [self.schema.guess] if self.schema.guess else []


def all_names(source: Source) -> list[str]:
    return [name for role in USUAL_NAMES for name in names_for(source, role)]


def has_text(fields: Any, source: Source) -> bool:
    """Whether this is a record, rather than an object around records."""
    name = isinstance(fields, dict) and _find(_paths(fields), names_for(source, "text"))
    value = _at(fields, name) if name else []
    return bool(name) and (not isinstance(value, list) or text_of(value) is not None)


def names_for(source: Source, role: str) -> tuple[str, ...]:
    given = getattr(source, f"{role}_field")
    return (given,) if given else tuple(USUAL_NAMES[role].split())


def _span_fields(names: tuple[str, ...], entry: Entry) -> dict[str, str]:
    found = {}
    for kind in ("entities", "noun_phrases"):
        if names and (given := getattr(entry.source, f"{kind}_field")):
            if (name := _find(names, (given,))) is None:
                raise _missing(kind, given, names, entry.place)
            found[kind] = name
    return found


def _at(fields: Fields, name: str) -> Any:
    if name in fields:
        return fields[name]
    value: Any = fields
    for key in name.split("."):
        if isinstance(value, list):
            value = [item[key] for item in value if isinstance(item, dict) and item.get(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _selects_by(source: Source, role: str) -> bool:
    keys = {"date": (source.since, source.until), "url": (source.domains, source.exclude_domains)}
    return any(keys.get(role, ()))


def _is_open_or_guessed(source: Source) -> bool:
    return not source.text_field or "text_field" in source.guessed


def _paths(fields: Fields) -> tuple[str, ...]:
    return tuple(path for path, _ in leaves(fields))


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], wanted: tuple[str, ...]) -> str | None:
    place = find_column(names, wanted)
    if place is None and wanted[0].isdecimal() and 0 < int(wanted[0]) <= len(names):
        place = int(wanted[0]) - 1
    return None if place is None else names[place]


def _missing(role: str, given: str | None, names: Sequence[str], place: str) -> InputError:
    if given:
        cause = f"`{role}_field` is `{given}`, but the fields are {_listed(names)}"
        return InputError(cause, place, suggest(given, names[:50]))
    cause = f"records are selected by {role}, but the fields are only {_listed(names)}"
    return InputError(cause, place, f"name the one that holds it with `{role}_field`")


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name[:40]}`" for name in names[:12])
    return shown + (", …" if len(names) > 12 else "") if names else "none"
