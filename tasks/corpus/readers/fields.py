"""Where the text, id, URL and date are in records that have named fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from danlu.errors import InputError, suggest
from danlu.recipe.sources import Source
from danlu.text.tables import find_column
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.guesses import Guess
from tasks.corpus.readers.phrases import phrases_of
from tasks.corpus.readers.reader import NotDataError, Reader, bad_record
from tasks.corpus.records import Record

Fields = Mapping[str, Any]

# In order of preference. Case, spaces and underscores make no difference.
USUAL_NAMES = {
    "text": "text content body article document maintext article_body full_text raw_content "
    "contents passage context story sentence review 正文 内容 內容 文本 全文",
    "id": "id doc_id document_id article_id uid uuid guid 编号 編號",
    "url": "url uri link source_url meta.url metadata.url 链接 网址 連結 網址",
    "date": "date published date_publish date_published publish_date published_at pub_date "
    "timestamp created_at created datetime time meta.date metadata.date 日期 发布时间 时间 時間",
}
_PROSE_BYTES = 25  # the least that a field of text holds on average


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

    @classmethod
    def of(cls, sample: Sequence[Fields], entry: Entry) -> Self:
        source = entry.source
        names = tuple(dict.fromkeys(name for fields in sample for name in _paths(fields)))
        found = {role: _find(names, names_for(source, role)) for role in USUAL_NAMES}
        for role, name in found.items():
            given = getattr(source, f"{role}_field")
            if sample and name is None and (given or _selects_by(source, role)):
                raise _missing(role, given, names, entry.place)
        text = found.pop("text") or source.text_field or _only_prose(sample, names, entry.place)
        return cls(
            source,
            text,
            found["id"],
            found["url"],
            found["date"],
            not sample,
            _span_fields(names, entry),
        )

    def record(self, position: str, fields: Any) -> Record:
        if not isinstance(fields, dict):
            if self.bare and isinstance(fields, str):
                return Record(position, fields)
            return bad_record(position, "it is not an object with fields")
        text = fields.get(self.text)
        if type(text) is not str:
            text = self._elsewhere(fields, "text")
        record = Record(
            position,
            text,
            self._label(fields, "id", self.id),
            self._label(fields, "url", self.url),
            self._label(fields, "date", self.date),
        )
        if type(text) is not str:
            record = self._without_plain_text(record)
        return self._with_phrases(record, fields) if self.spans and not record.reason else record

    def _with_phrases(self, record: Record, fields: Fields) -> Record:
        record.details = {}
        for kind, name in self.spans.items():
            try:
                record.details[kind] = phrases_of(_at(fields, name), record.text)
            except ValueError as error:
                return bad_record(record.position, f"`{name}` cannot be read: {error}")
        return record

    def _label(self, fields: Fields, role: str, name: str | None) -> str | None:
        if name is None:
            return None
        value = fields[name] if name in fields else self._elsewhere(fields, role)
        if type(value) is str:
            return value.strip() or None
        if isinstance(value, float):  # pandas turns whole numbers into these, and gaps into NaN
            return None if value != value else str(value).removesuffix(".0")
        return None if value is None else str(value)

    def _elsewhere(self, fields: Fields, role: str) -> Any:
        name = _find(tuple(_paths(fields)), (getattr(self, role), *names_for(self.source, role)))
        return None if name is None else _at(fields, name)

    def _without_plain_text(self, record: Record) -> Record:
        value: Any = record.text
        if isinstance(value, bytes):  # older writers of Parquet do not mark their strings
            record.text = value.decode("utf-8", "surrogateescape")
            return record
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            record.text = "\n".join(value)
            return record
        note = f"`{self.text}` is " + ("missing" if value is None else "not text")
        bad = bad_record(record.position, note)
        bad.id, bad.url = record.id, record.url
        return bad


class FieldReader(Reader):
    """A reader of records that have named fields."""

    schema: Schema

    def choices(self) -> list[str]:
        name = self.schema.text
        return [f"text in column {name}" if name.isdecimal() else f"text in `{name}`"]

    def guesses(self) -> list[Guess]:
        name = self.schema.text
        return [Guess("text_field", (name,), evidence=f"`{name}` holds the writing", named=True)]


def all_names(source: Source) -> list[str]:
    return [name for role in USUAL_NAMES for name in names_for(source, role)]


def has_text(fields: Any, source: Source) -> bool:
    return isinstance(fields, dict) and bool(
        _find(tuple(_paths(fields)), names_for(source, "text"))
    )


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
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _selects_by(source: Source, role: str) -> bool:
    keys = {"date": (source.since, source.until), "url": (source.domains, source.exclude_domains)}
    return any(keys.get(role, ()))


def _paths(fields: Fields, depth: int = 3) -> Iterable[str]:
    for name, value in fields.items():
        if isinstance(value, dict) and depth:
            yield from (f"{name}.{inner}" for inner in _paths(value, depth - 1))
        else:
            yield name


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], wanted: tuple[str, ...]) -> str | None:
    place = find_column(names, wanted)
    if place is None and wanted[0].isdecimal() and 0 < int(wanted[0]) <= len(names):
        place = int(wanted[0]) - 1
    return None if place is None else names[place]


def _only_prose(sample: Sequence[Fields], names: Sequence[str], place: str) -> str:
    """With no usual name to go by: the one field that holds most of the writing."""
    if not sample:
        return "text"
    sizes = {name: sum(_prose_bytes(fields.get(name)) for fields in sample) for name in names}
    ranked = sorted(names, key=sizes.__getitem__, reverse=True)
    fix = "name it with `text_field`, or leave this file out of the source's path"
    if not ranked or sizes[ranked[0]] < _PROSE_BYTES * len(sample):
        raise NotDataError(f"no field holds text; the fields are {_listed(names)}", place, fix)
    rivals = [name for name in ranked if 3 * sizes[name] > sizes[ranked[0]]]
    if len(rivals) > 1:
        raise InputError(f"the text could be in any of {_listed(rivals)}", place, fix)
    return ranked[0]


def _prose_bytes(value: Any) -> int:
    if isinstance(value, list):
        return sum(_prose_bytes(item) for item in value if isinstance(item, str))
    is_prose = isinstance(value, str) and (" " in value.strip() or not value.isascii())
    return len(value.encode("utf-8", "replace")) if is_prose else 0


def _missing(role: str, given: str | None, names: Sequence[str], place: str) -> InputError:
    if given:
        cause = f"`{role}_field` is `{given}`, but the fields are {_listed(names)}"
        return InputError(cause, place, suggest(given, names[:50]))
    cause = f"records are selected by {role}, but the fields are only {_listed(names)}"
    return InputError(cause, place, f"name the one that holds it with `{role}_field`")


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name[:40]}`" for name in names[:12])
    return shown + (", …" if len(names) > 12 else "") if names else "none"
