"""What readers hand to the rest of the corpus stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from danlu.formats.corpus import Account

BAD_RECORD = "bad_record"
FEWEST_FOR_A_RATE = 20  # one bad record among four is no trend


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
