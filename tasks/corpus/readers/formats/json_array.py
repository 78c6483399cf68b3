"""One JSON document that holds many records: a list, or an object around a list or keyed by id."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tasks.corpus.readers.census import Census
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.fields import FieldReader, Schema, has_text
from tasks.corpus.readers.json_scanner import JsonScanner
from tasks.corpus.records import Record

_START = re.compile(r'\s*(\[\s*(\{\s*"|\]\s*$|"(?:[^"\\\n]|\\.)*+"\s*[,\]])|\{\s*"[^"\n]*"\s*:)')


class JsonReader(FieldReader):
    formats = ("json",)
    title = "JSON"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return not entry.is_binary and (entry.suffix == ".json" or bool(_START.match(entry.sample)))

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._census = Census()
        self._items = self._walk(JsonScanner(entry, self._census.watch(entry.blocks())))
        self._first = list(islice(self._items, 20))
        self.schema = Schema.of([item for item in self._first if isinstance(item, dict)], entry)

    def records(self) -> Iterator[Record]:
        for number, item in enumerate(chain(self._first, self._items), 1):
            self._census.claim(item)
            yield self.schema.record(f"item {number}", item)

    def coverage(self) -> float:
        return self._census.coverage()

    def _walk(self, scanner: JsonScanner) -> Iterator[Any]:
        while mark := scanner.next_mark():
            if mark == "{" and not scanner.value_is_small():
                yield from self._stream_object(scanner)
            elif mark == "[":
                for _ in scanner.members("]"):
                    yield from self._records_in(scanner.value())
            else:
                yield from self._unwrapped(scanner.value())

    def _stream_object(self, scanner: JsonScanner) -> Iterator[Any]:
        own: dict[str, Any] = {}
        for _ in scanner.members("}"):
            key = str(scanner.value())
            scanner.expect(":")
            if scanner.next_mark() == "[" and not scanner.value_is_small():
                for _ in scanner.members("]"):
                    yield from self._records_in(scanner.value())
            elif has_text(value := scanner.value(), self.source) and self._is_id(key):
                yield {"id": key, **value}
            elif isinstance(value, list) and value and has_text(value[0], self.source):
                yield from value
            else:
                own[key] = value
        if has_text(own, self.source):
            yield own

    def _is_id(self, key: str) -> bool:
        return not (self.source.text_field or "").startswith(f"{key}.")

    def _unwrapped(self, value: Any) -> Iterator[Any]:
        """The records of a whole document."""
        if not isinstance(value, dict) or has_text(value, self.source):
            yield value
        elif value and all(isinstance(inner, dict) for inner in value.values()):
            yield from ({"id": key, **inner} for key, inner in value.items())
        elif lists := [inner for inner in value.values() if _is_list_of_objects(inner)]:
            for item in chain.from_iterable(lists):
                yield from self._records_in(item)
        else:
            yield value

    def _records_in(self, item: Any) -> Iterator[Any]:
        """Itself, unless its text lies one list further down, as a SQuAD article's does."""
        if isinstance(item, dict) and not has_text(item, self.source):
            for inner in item.values():
                if _is_list_of_objects(inner) and has_text(inner[0], self.source):
                    yield from inner
                    return
        yield item


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
