"""JSON Lines, a line a document, and JSON that holds many records."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

import orjson

from danlu.io.json_items import ASIDE, document_items, is_json, is_json_lines, line_items
from danlu.io.tables import Item
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.file_kinds import writing_bytes
from tasks.corpus.readers.formats.fields import FieldReader, has_text
from tasks.corpus.records import Reason, Record

_MOST_IN_A_LABEL = 500  # bytes of writing in a wrapper's version, licence or description


class JsonLinesReader(FieldReader):
    formats = ("jsonl", "json")
    title = "JSON Lines"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return is_json_lines(entry.sample, entry.suffix)

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self.start(line_items(entry.lines(), self.source.max_record_bytes))


class JsonReader(FieldReader):
    formats = ("json",)
    title = "JSON"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return not entry.is_binary and is_json(entry.sample, entry.suffix)

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._coverage = _Coverage()
        self.start(self._items())

    def records(self) -> Iterator[Record]:
        for item in self.items:
            self._coverage.claim(item.fields)
            if item.unit == ASIDE:
                size = writing_bytes(str(item.fields))
                yield Record(item.position, reason=Reason.UNREAD, note=item.problem, size=size)
            else:
                yield self.schema.record(item)

    def coverage(self) -> float:
        return self._coverage.share()

    def _items(self) -> Iterator[Item]:
        blocks, numbers = self._coverage.watch(self.entry.blocks()), count(1)
        limit = self.source.max_record_bytes
        for item in document_items(blocks, self.entry.place, limit, self._has_text):
            if item.unit != ASIDE or self._has_text(item.fields):
                for each in self._within(item.fields):
                    yield Item("item", next(numbers), each)
            elif writing_bytes(str(item.fields)) > _MOST_IN_A_LABEL:
                yield item._replace(problem=f"`{next(iter(item.fields))}` lies beside the records")

    def _within(self, fields: Any) -> list[Any]:
        """Returns the item, unless its text lies one list further down, as in SQuAD."""
        values = fields.values() if isinstance(fields, dict) else ()
        lists = [inner for inner in values if isinstance(inner, list)]
        if not lists or self._has_text(fields):
            return [fields]
        return list(chain(*(each for each in lists if any(map(self._has_text, each))))) or [fields]

    def _has_text(self, fields: Any) -> bool:
        return has_text(fields, self.source)


class _Coverage:
    """Checks the parser, by comparing the writing in a document with that in its records."""

    def __init__(self) -> None:
        self._seen = self._claimed = 0

    def watch(self, blocks: Iterable[str]) -> Iterator[str]:
        for block in blocks:
            self._seen += writing_bytes(block)
            yield block

    def claim(self, value: Any) -> None:
        try:
            written = orjson.dumps(value, default=str).decode()
        except TypeError:  # a huge number, half a surrogate pair, or deep nesting
            written = str(value)
        self._claimed += writing_bytes(written)

    def share(self) -> float:
        return min(1, self._claimed / self._seen) if self._seen > self._claimed + 1000 else 1
