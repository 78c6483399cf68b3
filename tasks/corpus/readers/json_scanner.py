"""A large JSON document, a value at a time, within the limits on size and nesting."""

import json
import re
from collections.abc import Iterator
from typing import Any

from danlu.errors import InputError
from tasks.corpus.readers.entries import Entry

_MARK = re.compile(r"[^\s\ufeff]")
_SMALL = 1 << 20  # characters


class JsonScanner:
    """Python's parser reads the values. This only finds where each one begins."""

    def __init__(self, entry: Entry, blocks: Iterator[str]) -> None:
        self._entry, self._blocks = entry, blocks
        self._text, self._at, self._lines_before = "", 0, 0
        self._parse = json.JSONDecoder().raw_decode

    def next_mark(self) -> str:
        """The next character that is not a space. Empty at the end of the file."""
        while not (mark := _MARK.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = mark.start()
        return mark[0]

    def expect(self, marks: str) -> str:
        mark = self.next_mark()
        if not mark or mark not in marks:
            raise self._invalid(f"expecting {' or '.join(marks)}", self._at)
        self._at += 1
        return mark

    def members(self, closer: str) -> Iterator[None]:
        """Enters a list or an object, and stops before each member for the caller to read it."""
        self.expect("[{")
        while self.next_mark() != closer:  # so a comma after the last one is forgiven
            yield
            if self.expect("," + closer) == closer:
                return
        self.expect(closer)

    def value_is_small(self) -> bool:
        return self._value_within(_SMALL) is not None

    def value(self) -> Any:
        limit = self._entry.source.max_record_bytes
        if (parsed := self._value_within(limit)) is None:
            cause = f"a JSON value is larger than the limit of {limit:,} bytes"
            raise InputError(cause, self._place(self._at), "raise `max_record_bytes`")
        value, self._at = parsed
        return value

    def _value_within(self, limit: int) -> tuple[Any, int] | None:
        self.next_mark()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except RecursionError:
                cause = "the JSON is nested past the limit of about 1,000 levels"
                raise InputError(cause, self._place(self._at)) from None
            except ValueError as error:
                at, message = getattr(error, "pos", self._at), getattr(error, "msg", str(error))
                cut_short = at > len(self._text) - 16 or message.startswith("Unterminated")
                if cut_short and len(self._text) - self._at > limit:
                    return None
                if not (cut_short and self._read_more()):
                    raise self._invalid(message, at) from None
            else:
                # A number at the end of a block may go on in the next.
                if end < len(self._text) - 16 or not self._read_more():
                    return value, end

    def _read_more(self) -> bool:
        """Doubles what is at hand, so that a long value is not parsed over and over."""
        rest, more, length = self._text[self._at :], [], 0
        while length <= len(rest) and (block := next(self._blocks, None)) is not None:
            more.append(block)
            length += len(block)
        if length:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([rest, *more]), 0
        return length > 0

    def _place(self, at: int) -> str:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        return f"{self._entry.place}, line {line}"

    def _invalid(self, message: str, at: int) -> InputError:
        cause = f"the JSON is truncated or invalid: {message.removesuffix(' at')}"
        return InputError(cause, self._place(at), "repair the file, or copy it again")
