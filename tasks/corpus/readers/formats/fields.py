"""Finds the text, id, URL and date of records that have named fields, as in JSON and tables."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, Self

from danlu.errors import InputError, suggest
from danlu.io.decoding import repair
from danlu.io.tables import Item, find_column, first_of, too_large
from danlu.recipe.sources import Source
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.file_kinds import writing_bytes
from tasks.corpus.readers.formats.html import parse_html
from tasks.corpus.readers.reader import Guess, NotDataError, NoWritingError, Reader, bad_record
from tasks.corpus.records import Record

Fields = Mapping[str, Any]  # one record, as JSON or a table gives it

# In order of preference. Case, spaces and underscores make no difference.
_TEXT_NAMES = (
    "text content body article document maintext article_body full_text raw_content contents "
    "passage context story sentence review 正文 内容 內容 文本 全文 content.rendered messages "
    "conversations"
)
_USUAL_NAMES = {
    "text": _TEXT_NAMES,
    "id": "id doc_id document_id article_id uid uuid guid 编号 編號",
    "url": "url uri link source_url meta.url metadata.url 链接 网址 連結 網址",
    "date": "date published date_publish date_published publish_date published_at pub_date "
    "timestamp created_at created datetime time meta.date metadata.date 日期 发布时间 时间 時間",
}
SAMPLE_ITEMS = 200
_PROSE_BYTES = 25  # the least that a field of text holds on average, where it is not empty
_RIVAL_BYTES = 100  # and one that puts a usual name in doubt
_HTML = re.compile(r"\s*<(?:!doctype html|html|p|div)[\s>].*</\w+>\s*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Schema:
    """The fields as a file's first records name them. Later ones may spell them otherwise."""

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
        source, guess = entry.source, _guess_text_field(sample, named)
        names = tuple(dict.fromkeys(name for fields in sample for name in _paths(fields)))
        found = {role: _find(names, names_for(source, role)) for role in _USUAL_NAMES}
        if source.text_field:
            paths = dict.fromkeys(path for fields in sample for path, _ in _candidates(fields))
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
            text = _text_of(self.elsewhere(fields, "text"))
        if text == "" and _is_open_or_guessed(self.source) and (other := _other_writing(fields)):
            # As where two exports were joined.
            return bad_record(position, f"`{self.text}` is empty, and the writing is in `{other}`")
        record = Record(
            position,
            _without_tags(text) if text and _is_html(self.text, text) else text or "",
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
        """Adds the supplied phrases, whose offsets count in the text as given, with any tags."""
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
        """Finds the value of a field that is nested, or that this record names otherwise."""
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


# Finding fields by name


def all_names(source: Source) -> list[str]:
    return [name for role in _USUAL_NAMES for name in names_for(source, role)]


def has_text(fields: Any, source: Source) -> bool:
    """Whether this is a record, rather than an object around records."""
    name = isinstance(fields, dict) and _find(_paths(fields), names_for(source, "text"))
    value = _at(fields, name) if name else []
    return bool(name) and (not isinstance(value, list) or _text_of(value) is not None)


def names_for(source: Source, role: str) -> tuple[str, ...]:
    given = getattr(source, f"{role}_field")
    return (given,) if given else tuple(_USUAL_NAMES[role].split())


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
    return tuple(path for path, _ in _leaves(fields))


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


# The text in a field's value


def _text_of(value: Any) -> str | None:
    """Returns a value's text, or None. A list gives its strings or its turns, one a line."""
    match value:
        case str():
            return value
        case bytes():  # older writers of Parquet do not mark their strings
            return value.decode("utf-8", "surrogateescape")
        case list() if _is_chat(value):
            turns = (turn for turn in value if "system" not in (turn.get("role"), turn.get("from")))
            return "\n".join(filter(None, map(_said, turns)))
        case list() if all(isinstance(item, str) for item in value):
            return "\n".join(value)
    return None


def _is_chat(items: list[Any]) -> bool:
    """Whether these are turns, as in OpenAI's `messages` and ShareGPT's `conversations`."""
    if not items or not all(isinstance(item, dict) for item in items):
        return False
    return any({"role", "from"} & set(turn) and {"content", "value"} & set(turn) for turn in items)


def _said(turn: Fields) -> str | None:
    said = turn.get("content") or turn.get("value")
    if isinstance(said, list):  # parts, of which some may be pictures
        said = [part.get("text", "") if isinstance(part, dict) else part for part in said]
    return _text_of(said)


def _is_html(name: str, text: str) -> bool:
    return name.lower().endswith((".rendered", "html")) or bool(_HTML.fullmatch(text))


def _without_tags(markup: str) -> str:
    if (tree := parse_html(markup)) is None:
        return ""
    for element in list(tree.iter("head", "script", "style")):
        element.drop_tree()
    for element in tree.iter("p", "div", "br", "li", "tr", "td", *(f"h{n}" for n in range(1, 7))):
        element.text, element.tail = f"\n{element.text or ''}", f"\n{element.tail or ''}"
    return "\n".join(filter(None, map(str.strip, tree.text_content().split("\n"))))


# Guessing which field holds the text


def _guess_text_field(sample: Sequence[Fields], named: bool) -> Guess | None:
    """Picks a usual name, unless the writing is plainly elsewhere. None means there is none."""
    rows, used, sizes, prose, wide, markup = (Counter[str]() for _ in range(6))
    for name, value in (leaf for fields in sample for leaf in _candidates(fields)):
        rows[name] += 1
        text = "" if _is_binary(value) else (_text_of(value) or "").strip()
        sizes[name] += (size := len(text.encode("utf-8", "replace")))
        prose[name] += size if " " in text or not text.isascii() else 0
        used[name] += bool(text)
        wide[name] += size - len(text)  # a Chinese character says as much as five letters
        markup[name] += text.startswith(("<", '{"', "[{"))
    ranked = [
        name
        for name, size in prose.most_common()
        if size and size + wide[name] >= _PROSE_BYTES * max(used[name], rows[name] / 10)
    ]
    leading = [name for name in ranked if 3 * prose[name] > prose[ranked[0]]]
    filled = [name for name in rows if sizes[name]]
    if usual := _usual(filled) or (None if ranked else _usual(list(rows))):
        likely = [
            name
            for name in leading
            if prose[name] > 4 * sizes[usual] or used[name] > 2 * used[usual]
            if prose[name] > _RIVAL_BYTES * rows[name] and 2 * markup[name] < used[name]
        ] + [usual]
    else:  # the end of a path counts as a name, as in `_source.text`
        usual = _usual(ranked or filled, by_last_part=True)
        rivals = [] if ranked[:1] == [usual] else leading
        likely = list(dict.fromkeys([*rivals, usual] if usual else rivals))
    if not likely:
        return None
    shares = [f"`{name}` {sizes[name] / (sizes.total() or 1):.0%}" for name in likely]
    evidence = ", ".join([shares[0].replace("` ", "` holds ") + " of the writing", *shares[1:]])
    possible = tuple(name for name in leading if name not in likely)
    return Guess("text_field", tuple(likely), possible, evidence, named)


def _other_writing(fields: Fields) -> str | None:
    """Names the usual field that holds prose, in a record whose own text is empty."""
    return _usual(
        [name for name, value in fields.items() if len(_text_of(value) or "") > _RIVAL_BYTES]
    )


def _candidates(fields: Fields) -> Iterator[tuple[str, Any]]:
    """Yields what may be the text, also from a list of objects, such as `comments.body`."""
    for name, value in _leaves(fields):
        yield name, value
        if isinstance(value, list) and not _is_chat(value):
            columns = defaultdict(list)
            for item in value:
                for path, leaf in _leaves(item) if isinstance(item, dict) else ():
                    if isinstance(leaf, str):
                        columns[f"{name}.{path}"].append(leaf)
            yield from columns.items()


def _leaves(fields: Fields, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Yields each value with its path, such as `page.body`."""
    for name, value in fields.items():
        if isinstance(value, dict) and depth:
            yield from ((f"{name}.{path}", leaf) for path, leaf in _leaves(value, depth - 1))
        else:
            yield name, value


def _usual(names: list[str], by_last_part: bool = False) -> str | None:
    parts = [name.rpartition(".")[2] for name in names] if by_last_part else names
    place = find_column(parts, _TEXT_NAMES.split())
    return None if place is None or parts.count(parts[place]) > 1 else names[place]


def _is_binary(value: Any) -> bool:
    return isinstance(value, bytes) and value[:256].decode(errors="replace").count("\ufffd") > 1


# Supplied entities and noun phrases


def phrases_of(value: Any, text: str) -> list[str]:
    """Reads a record's phrases in any form that annotators write, or raises ValueError.

    They are returned as words, since offsets would not outlast cleaning.
    """
    if isinstance(value, str):  # a cell of a table
        is_json = value.lstrip().startswith("[")
        value = json.loads(value) if is_json else re.split(r"[|;；、]", value)
    if not isinstance(value, list | None):
        raise ValueError("it is not a list")
    phrases = (repair(_phrase(item, text))[0].strip() for item in value or ())
    return list(dict.fromkeys(filter(None, phrases)))


def _phrase(item: Any, text: str) -> str:
    match item:
        case str(phrase) | {"text": str(phrase)}:
            return phrase
        case [int(start), int(end), *_] | {"start": int(start), "end": int(end)}:
            if not 0 <= start <= end <= len(text):
                raise ValueError(f"{start} to {end} is not within its {len(text)} characters")
            return text[start:end]
    raise ValueError("an item is neither a phrase nor a start and an end")
