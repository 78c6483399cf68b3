"""What every reader is, and the reasons for which one drops a record."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from danlu.errors import InputError
from danlu.io.decoding import display_name
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.guesses import Guess
from tasks.corpus.records import BAD_RECORD, Record

NOT_TEXT = "not_text"  # a picture, a table of numbers, a PDF in a crawl
PAPERWORK = "paperwork"  # the README or the licence beside the data
NOT_AN_ARTICLE = "not_an_article"  # a redirect, a talk page, an HTTP error
OUTSIDE_DATES = "outside_dates"
OUTSIDE_DOMAINS = "outside_domains"
EXCLUDED = "excluded"
UNREAD = "unread"  # writing that no reader could get at: a scan, a locked file, slides

_RAISE_THE_LIMIT = "raise `max_record_bytes`"


class NotDataError(InputError):
    """A file that holds no documents. Beside others that do, it is only a row in the ledger."""

    def __init__(self, cause: str, place: str = "", fix: str = "", reason: str = NOT_TEXT) -> None:
        super().__init__(cause, place, fix)
        self.reason = reason


class NoWritingError(NotDataError):
    """A reader has looked inside, as at a table of numbers, and nothing is lost with the file."""


class Reader(ABC):
    """Reads one entry."""

    formats: ClassVar[tuple[str, ...]]  # the values of `format` that choose it
    title: ClassVar[str]
    binary: ClassVar[bool] = False  # whether its files may hold more than text

    def __init__(self, entry: Entry) -> None:
        self.entry, self.source = entry, entry.source

    @classmethod
    @abstractmethod
    def recognises(cls, entry: Entry) -> bool:
        """From the entry's name and head alone."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every record, the bad ones too. Dates are given as they were written."""

    def format(self) -> str:
        return self.formats[0]

    def kind(self) -> str:
        return self.title

    def wrapping(self) -> list[str]:
        """For people: the encoding if it is not UTF-8, and then the layers from the inside."""
        encoding = "UTF-8" if self.entry.is_binary else display_name(self.entry.encoding)
        return [name for name in (encoding, *reversed(self.entry.layers)) if name != "UTF-8"]

    def choices(self) -> list[str]:
        """For people: what it had to decide, such as where the text is."""
        return []

    def guesses(self) -> list[Guess]:
        """What the entry looks like, for each recipe key that would settle such a choice."""
        return []

    def record_count(self) -> int | None:
        """For estimates, where the format says it without being read."""
        return None

    def oversized(self, position: str, fix: str = _RAISE_THE_LIMIT) -> Record:
        limit = self.source.max_record_bytes
        return bad_record(position, oversized_note(limit, fix), limit)

    def coverage(self) -> float:
        """Once it has ended: the share of the writing that it took in which lay in its records."""
        return 1


def oversized_note(limit: int, fix: str = _RAISE_THE_LIMIT) -> str:
    return f"larger than the limit of {limit:,} bytes; {fix}"


def bad_record(position: str, note: str, size: int | None = None) -> Record:
    return Record(position, reason=BAD_RECORD, note=note, size=size)
