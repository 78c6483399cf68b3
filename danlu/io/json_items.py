"""The records in JSON Lines, and in a JSON document of any size."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import ijson
import orjson

from danlu.errors import InputError
from danlu.io.decoding import UNDECODABLE, repair
from danlu.io.tables import Item, too_large

LINES_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines", ".jl")
ASIDE = "member"  # the unit of what lies beside the records, such as a wrapper's description

_MAX_DEPTH = 250  # so that whatever walks a record stays within Python's limit on recursion
_TOO_DEEP = f"nested past the limit of {_MAX_DEPTH} levels"
_PLAIN = frozenset({str, int, bool, type(None)})
_HEAD = 1 << 20  # characters of a value, enough to tell its shape by
_STARTS, _ENDS = {"start_map": dict, "start_array": list}, {"end_map", "end_array"}
_OPENING = re.compile(r'\s*(\[\s*(\{\s*"|\]\s*$|"(?:[^"\\\n]|\\.)*+"\s*[,\]])|\{\s*"[^"\n]*"\s*:)')
# What Python and people write, although JSON has no such thing.
_NOT_A_NUMBER = re.compile(r'"(?<!\\"):\s*(?:NaN|-?Infinity)(?=\s*(?:[,}]|\Z))')
_LAST_COMMA = re.compile(r",(?= *\n\s*[\]}])")
_SURROGATE = re.compile(r"\\u[dD]")
_HALF_PAIR = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)


def is_json(sample: str, suffix: str) -> bool:
    return suffix in (".json", *LINES_SUFFIXES) or bool(_OPENING.match(sample))


def is_json_lines(sample: str, suffix: str) -> bool:
    """Tells JSON Lines from one document. A lone object on one line may wrap many records."""
    if suffix in LINES_SUFFIXES or (suffix == ".json" and not sample.strip()):
        return not sample.lstrip().startswith(("[\n", "[{", "{\n"))
    lines = [line for line in sample.split("\n", 20)[:20] if line.strip()]
    if sample.lstrip().startswith("[") or len(lines) < 2:
        return False
    return bool(objects_in(lines[:1])) or 2 * len(objects_in(lines)) > len(lines)


def line_items(lines: Iterable[str | None], max_bytes: int) -> Iterator[Item]:
    """Parses JSON Lines. Among the lines, None stands for one that is past the limit."""
    for number, line in enumerate(lines, 1):
        if line is None:
            yield Item("line", number, None, too_large(max_bytes))
        elif line := line.strip("\0\ufeff \t\r"):  # some dumps are padded with NULs
            try:
                yield Item("line", number, _parse_line(line))
            except ValueError as error:
                yield Item("line", number, None, str(error))


def objects_in(lines: list[str]) -> list[dict[str, Any]]:
    starting = (line for line in lines if line.lstrip("\0\ufeff \t").startswith("{"))
    return [item.fields for item in line_items(starting, 0) if not item.problem]


def _parse_line(line: str) -> Any:
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        value = _parse_loosely(line)
    fields = value.values() if type(value) is dict else (value,)
    if _PLAIN.issuperset(map(type, fields)):
        return value
    if any(type(field) is float and field > 1e19 for field in fields):
        value = _parse_loosely(line)  # orjson rounds whole numbers past 64 bits, which ids can be
    if line.count("[") + line.count("{") > _MAX_DEPTH and _is_too_deep(value):
        raise ValueError(f"it is {_TOO_DEEP}")
    return value


def _parse_loosely(line: str) -> Any:
    """Python's parser takes what its own writer gives: NaN, and half of a surrogate pair."""
    if UNDECODABLE in line:
        raise ValueError("it holds bytes that are not in the file's encoding")
    try:
        return json.loads(line.rstrip(","), strict=False)
    except RecursionError:
        raise ValueError(f"it is {_TOO_DEEP}") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON, at column {error.colno}: {error.msg}") from None


def _is_too_deep(value: Any, room: int = _MAX_DEPTH) -> bool:
    inside = value.values() if type(value) is dict else value if type(value) is list else ()
    return not room or any(_is_too_deep(v, room - 1) for v in inside if type(v) in (dict, list))


def document_items(
    blocks: Iterable[str], place: str, max_bytes: int, is_record: Callable[[Any], bool]
) -> Iterator[Item]:
    """The items of a list, of the lists inside an object, or of an object keyed by id.

    An object for which `is_record` holds is never looked into for further records.
    """
    parser = _Parser(blocks, place, max_bytes)

    def holds_records(value: Any) -> bool:
        if not isinstance(value, dict):
            return _has_lists(value)
        return not is_record(value) and (is_keyed(value) or _has_lists(value))

    def is_keyed(value: dict[str, Any]) -> bool:
        objects = [inner for inner in value.values() if isinstance(inner, dict)]
        alike = len(objects) > 0.9 * len(value) and (len(objects) > 2 or not _has_lists(value))
        return alike or any(map(is_record, objects))

    def inside(node: _Node) -> Iterator[tuple[str, Any]]:
        if isinstance(node.head, list):
            yield from (("item", parser.whole(item)) for _, item in parser.members(node))
            return
        keyed = is_keyed(node.head)
        for key, inner in parser.members(node):
            if keyed and isinstance(inner.head, dict) and (inner.ended or is_record(inner.head)):
                yield "item", {"id": key, **parser.whole(inner)}
            elif holds_records(inner.head):
                yield from inside(inner)
            else:
                yield ASIDE, {key: parser.whole(inner)}

    def records() -> Iterator[tuple[str, Any]]:
        while node := parser.node():
            if _is_by_column(node.head):
                columns = parser.whole(node)
                for row in next(iter(columns.values())):
                    yield "item", {name: cells.get(row) for name, cells in columns.items()}
            elif isinstance(node.head, list) or holds_records(node.head):
                yield from inside(node)
            else:
                yield "top", parser.whole(node)

    numbers = {"item": 0, ASIDE: 0}
    try:
        first = [*islice(found := records(), 2)]
        if [unit for unit, _ in first] == ["top"] and (rows := _rows_in(first[0][1])):
            first = [("item", row) for row in rows]
        for unit, value in chain(first, found):
            unit = ASIDE if unit == ASIDE else "item"
            numbers[unit] += 1
            yield Item(unit, numbers[unit], value)
    except RecursionError:
        raise InputError(f"the JSON is {_TOO_DEEP}", place) from None


def _is_by_column(value: Any) -> bool:
    """Recognises pandas' default layout: each column an object, keyed by the rows' numbers."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if not columns or not all(isinstance(column, dict) for column in columns):
        return False
    rows = columns[0]
    is_flat = all(row.isdecimal() and not isinstance(rows[row], dict) for row in rows)
    return is_flat and bool(rows) and all(column.keys() <= rows.keys() for column in columns)


def _rows_in(value: Any) -> list[dict[str, Any]]:
    """Returns the rows of a table that is a list for each column, or has `orient="split"`."""
    match value:
        case {"columns": list(names), "data": list(rows)}:
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"tokens": _} | {"words": _}:
            pass  # one tagged sentence
        case dict() if len(value) > 1 and all(isinstance(each, list) for each in value.values()):
            with suppress(ValueError):  # their lengths differ
                return [dict(zip(value, r, strict=True)) for r in zip(*value.values(), strict=True)]
    return []


def _has_lists(value: Any) -> bool:
    """Whether there is a list of objects in it."""
    if isinstance(value, dict):
        return any(map(_has_lists, value.values()))
    return isinstance(value, list) and any(isinstance(item, dict) for item in value[:20])


@dataclass(slots=True)
class _Node:
    head: Any  # the value, or as much of it as shows its shape
    ended: bool = True  # otherwise all of it is still to be read from the parser


class _Parser:
    """ijson's events, gathered into values within the limits on size and nesting."""

    def __init__(self, blocks: Iterable[str], place: str, max_bytes: int) -> None:
        self._place, self._max_bytes = place, max_bytes
        self._ahead: deque[tuple[str, Any]] = deque()
        self._batches = self._parse(blocks)

    def node(self, limit: int = _HEAD) -> _Node | None:
        """The next value. None at the end of a list, an object or the file."""
        # ijson's ObjectBuilder takes twice as long, and cannot stop at a size.
        found: list[Any] = []
        inner: Any = found
        outer: list[Any] = []
        taken, size, key = [], 0, None
        ahead, limit = self._ahead, min(limit, self._max_bytes)
        while size <= limit and (len(ahead) or next(self._batches, False)):
            kind, value = event = ahead.popleft()
            taken.append(event)
            size += len(value) + 3 if type(value) is str else 3
            if kind == "map_key" and outer:
                key = value
                continue
            if kind in _ENDS:
                if not outer:
                    return None
                inner = outer.pop()
            else:
                if value is None and kind in _STARTS:
                    value = _STARTS[kind]()
                elif type(value) is Decimal:
                    value = float(value)
                if type(inner) is dict:
                    inner[key] = value
                else:
                    inner.append(value)
                if kind in _STARTS:
                    outer.append(inner)
                    inner = value
                    if len(outer) > _MAX_DEPTH:
                        raise RecursionError
            if not outer:
                if size > self._max_bytes:
                    raise self._too_large()
                return _Node(found[0])
        ahead.extendleft(reversed(taken))
        return _Node(found[0], ended=False) if taken else None

    def whole(self, node: _Node) -> Any:
        again = node if node.ended else self.node(self._max_bytes)
        if not (again and again.ended):
            raise self._too_large()
        return again.head

    def members(self, node: _Node) -> Iterator[tuple[Any, _Node]]:
        """Yields keys and values. Each value must be read to its end before the next."""
        is_list = isinstance(node.head, list)
        if node.ended:
            pairs = enumerate(node.head) if is_list else node.head.items()
            yield from ((key, _Node(value)) for key, value in pairs)
            return
        self._ahead.popleft()
        while (key := _Node(None) if is_list else self.node()) and (value := self.node()):
            yield key.head, value

    def _parse(self, blocks: Iterable[str]) -> Iterator[bool]:
        """Pauses whenever there are events ahead."""
        events, waiting = ijson.sendable_list(), 0
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        for block in chain(_standard(blocks), [b""]):
            try:
                parser.send(block) if block else parser.close()
            except (ijson.JSONError, ArithmeticError, ValueError) as error:
                said = " ".join(str(error).split()).removesuffix(" (right here) ------^")
                cause = f"the JSON is truncated or invalid: {said}"
                raise InputError(cause, self._place, "repair the file, or copy it again") from None
            if (waiting := 0 if events else waiting + len(block)) > self._max_bytes:
                raise self._too_large()
            if events:
                self._ahead.extend(events)
                events.clear()
                yield True

    def _too_large(self) -> InputError:
        cause = f"a JSON value is larger than the limit of {self._max_bytes:,} bytes"
        return InputError(cause, self._place, "raise `max_record_bytes`")


def _standard(blocks: Iterable[str]) -> Iterator[bytes]:
    """Strict JSON in UTF-8. It is cut before commas, since nothing that is mended spans one."""
    rest = ""
    for block in chain(blocks, [None]):
        text = rest + (block or "")
        cut = len(text) if block is None else text.rfind(",")
        if cut <= 0:
            cut = len(text) if len(text) > _HEAD else 0
        text, rest = text[:cut], text[cut:]
        text = _LAST_COMMA.sub("", text)
        if "NaN" in text or "Infinity" in text:
            text = _NOT_A_NUMBER.sub('":null', text)
        if _SURROGATE.search(text):
            text = _HALF_PAIR.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
        if text:
            yield repair(text)[0].encode()
