"""Records, which readers hand to the rest of the corpus stage, and the reasons to drop one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Self

from danlu.formats.corpus import Account
from danlu.recipe.sources import Source
from danlu.text.urls import host_matches

FEWEST_FOR_A_RATE = 20  # one bad record among four is no trend


class Reason(StrEnum):
    """Why a record is dropped, in the ledger. Filters and Reddit have reasons of their own."""

    # When it is read
    BAD_RECORD = auto()
    UNREAD = auto()  # writing that no reader could get at: a scan, a locked file, slides
    NOT_TEXT = auto()  # a picture, a table of numbers
    PAPERWORK = auto()  # the README or the licence beside the data
    NOT_AN_ARTICLE = auto()  # a redirect, a talk page, an HTTP error
    EXCLUDED = auto()
    OUTSIDE_DATES = auto()
    OUTSIDE_DOMAINS = auto()
    # In later steps
    BLOCKED = auto()
    BLOCKED_COPY = auto()
    CONTAMINATED = auto()
    SUPERSEDED = auto()
    EXACT_DUPLICATE = auto()
    NEAR_DUPLICATE = auto()
    ACROSS_HOLDOUT = auto()
    OVER_CAP = auto()


DUPLICATES = (Reason.EXACT_DUPLICATE, Reason.NEAR_DUPLICATE, Reason.ACROSS_HOLDOUT)


@dataclass(slots=True)
class Record:
    """One input record. Whatever becomes of it, it gets a row in the ledger."""

    position: str  # within its file: "line 12", "全集/孔乙己.md"; empty for a whole file
    text: str = ""
    id: str | None = None  # its own, if it has one
    url: str | None = None
    date: str | None = None  # ISO 8601
    details: dict[str, Any] | None = None  # JSON values kept with it: karma, subreddit, title
    reason: str | None = None  # why it is dropped, if that is known already
    note: str | None = None  # for a person: what exactly was wrong
    file: str | None = None  # the file that it came from, if that is not the part's
    # For one that could not be read: the bytes of its file that are lost with it, if that is known.
    size: int | None = field(default=None, compare=False)
    account: Account | None = field(default=None, compare=False)  # of the file that it ends


@dataclass(frozen=True, slots=True)
class Part:
    """A piece of a source that is read on its own, usually one file."""

    name: str
    key: str  # a digest of all that decides its records; work on them is stored by it
    size: int  # bytes to read
    read: Callable[[], Iterator[Record]]  # sent to a worker, so it must pickle


@dataclass(frozen=True)
class Selection:
    """The dates and domains that a source keeps, as CC-News was chosen."""

    since: str | None  # ISO days, which sort as text
    until: str | None
    domains: frozenset[str]
    exclude_domains: frozenset[str]

    @classmethod
    def of(cls, source: Source) -> Self:
        since, until = (day.isoformat() if day else None for day in (source.since, source.until))
        return cls(since, until, frozenset(source.domains), frozenset(source.exclude_domains))

    @property
    def by_date(self) -> bool:
        return bool(self.since or self.until)

    def has_date(self, date: str | None) -> bool:
        """Whether an ISO date is wanted. It counts by its own day, whatever its time zone."""
        if not date:
            return not self.by_date
        return (self.since or "0") <= date[:10] <= (self.until or "9999-12-31")

    def has_domain(self, url: str | None) -> bool:
        if self.domains and not (url and host_matches(url, self.domains)):
            return False
        return not (url and self.exclude_domains and host_matches(url, self.exclude_domains))

    def apply(self, record: Record) -> None:
        """Gives a record that lies outside the selection its reason."""
        if not self.has_date(record.date):
            record.reason, record.note = Reason.OUTSIDE_DATES, record.date or "it has no date"
        elif not self.has_domain(record.url):
            record.reason, record.note = Reason.OUTSIDE_DOMAINS, record.url or "it has no URL"
