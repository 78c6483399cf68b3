"""The base class of every reader, and the few helpers that readers share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from danlu.errors import InputError
from danlu.io.decoding import display_name, is_longer
from tasks.corpus.readers.entries import Entry
from tasks.corpus.records import Reason, Record

_RAISE_THE_LIMIT = "raise `max_record_bytes`"


class NotDataError(InputError):
    """A file that holds no documents. Beside others that do, it is only a row in the ledger."""

    def __init__(
        self, cause: str, place: str = "", fix: str = "", reason: str = Reason.NOT_TEXT
    ) -> None:
        super().__init__(cause, place, fix)
        self.reason = reason


class NoWritingError(NotDataError):
    """A reader has looked inside, as at a table of numbers, and nothing is lost with the file."""


@dataclass(frozen=True)
class Guess:
    """What one file looks like as regards one recipe key, whatever the recipe says."""

    key: str  # the recipe key that settles it
    likely: tuple[str, ...]  # the best first; with more than one, the file alone is in doubt
    possible: tuple[str, ...] = ()  # further values that would not misread it
    evidence: str = ""
    named: bool = False  # by the file itself, as in a header, so that other files may differ

    @property
    def allowed(self) -> tuple[str, ...]:
        return self.likely + self.possible

    @property
    def stands_alone(self) -> bool:
        """Whether the file needs no other to say how it is read."""
        return len(self.likely if self.named else self.allowed) == 1


class Reader(ABC):
    """Reads one entry. A format needs only `recognises` and `records`."""

    formats: ClassVar[tuple[str, ...]]  # the values of `format` that choose it
    title: ClassVar[str]
    binary: ClassVar[bool] = False  # whether its files may hold more than text

    def __init__(self, entry: Entry) -> None:
        self.entry, self.source = entry, entry.source

    @classmethod
    @abstractmethod
    def recognises(cls, entry: Entry) -> bool:
        """Whether the entry is of this format, judged by its name and its head alone."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yields every record, the bad ones too. Dates are given as they were written."""

    def format(self) -> str:
        return self.formats[0]

    def kind(self) -> str:
        return self.title

    def wrapping(self) -> list[str]:
        """Names the encoding, if it is not UTF-8, and then the layers from the inside."""
        encoding = "UTF-8" if self.entry.is_binary else display_name(self.entry.encoding)
        return [name for name in (encoding, *reversed(self.entry.layers)) if name != "UTF-8"]

    def choices(self) -> list[str]:
        """Tells a person what the reader had to decide, such as where the text is."""
        return []

    def guesses(self) -> list[Guess]:
        """Says what the entry looks like, for each recipe key that would settle such a choice."""
        return []

    def record_count(self) -> int | None:
        """Counts the records, for estimates, if the format says it without being read."""
        return None

    def oversized(self, position: str, fix: str = _RAISE_THE_LIMIT) -> Record:
        limit = self.source.max_record_bytes
        return bad_record(position, oversized_note(limit, fix), limit)

    def coverage(self) -> float:
        """Returns, once it has ended, the share of the writing taken in that lay in records."""
        return 1


def oversized_note(limit: int, fix: str = _RAISE_THE_LIMIT) -> str:
    return f"larger than the limit of {limit:,} bytes; {fix}"


def bad_record(position: str, note: str, size: int | None = None) -> Record:
    return Record(position, reason=Reason.BAD_RECORD, note=note, size=size)


def elements_of(entry: Entry, tag: str, root: str = "") -> Iterator[tuple[str, str | None]]:
    """Cuts the repeated element of a markup file out one by one, so a bad one spoils no other.

    Yields the position and the markup of each, which is None past the limit on a record's size.
    """
    limit, opening, closing = entry.source.max_record_bytes, f"<{tag}", f"</{tag}>"
    inside: list[str] | None = None
    line, start, length, outside = 1, 0, 0, ""
    for piece in _split_at(entry.blocks(), re.compile(f"({opening}(?=[\\s>])|{closing})")):
        if piece == opening and inside is None:
            inside, start, length = [], line, 0
        line += piece.count("\n")
        if inside is None:
            outside = (outside + piece).rstrip()[-200:]
            continue
        if (length := length + len(piece)) <= limit:
            inside.append(piece)
        if piece == closing:
            markup, inside, outside = "".join(inside), None, ""
            yield f"line {start}", None if length > limit or is_longer(markup, limit) else markup
    if inside is not None or (root and f"</{root}>" not in outside):
        cause = f"the file is truncated: `<{root or tag}>` is never closed"
        raise InputError(cause, f"{entry.place}, line {line}", "download or copy it again")


def _split_at(blocks: Iterator[str], tags: re.Pattern[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        text = rest + block
        cut = text.rfind("<", -32)  # a tag there may end in the next block
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield from tags.split(text)
    yield from tags.split(rest)
