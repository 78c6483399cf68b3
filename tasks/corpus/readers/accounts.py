"""How much of each file was read, found by watching its reader rather than by asking it."""

from collections.abc import Callable, Iterator

from danlu.formats.corpus import Account
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import UNREAD, NotDataError, Reader
from tasks.corpus.readers.screening import lost_bytes
from tasks.corpus.records import BAD_RECORD, FEWEST_FOR_A_RATE, Record

_NEGLIGIBLE = 0.02  # of a file, as padding after its last record is


def accounted(
    entry: Entry, choose: Callable[[Entry], Reader], finish: Callable[[Record], Record]
) -> Iterator[Record]:
    """An entry's records, with its account on the last. There is always one, for the ledger."""
    try:
        reader = choose(entry)
        records = map(finish, reader.records())
        if (last := next(records, None)) is None:
            raise NotDataError("it holds no records")
    except NotDataError as refusal:
        yield finish(_refused(entry, refusal))
        return
    tally = _Tally(entry)
    tally.add(last)
    for record in records:
        tally.add(record)
        yield last
        last = record
    missed = 1 - entry.taken_share() * reader.coverage()
    if tally.sound and missed > _NEGLIGIBLE:
        yield last
        note = f"about {missed:.0%} of its writing is in no record"
        last = Record("the rest", reason=UNREAD, note=note, size=round(missed * entry.size()))
        tally.add(last)
    last.account = tally.account()
    yield last


def _refused(entry: Entry, refusal: NotDataError) -> Record:
    lost = lost_bytes(entry, refusal)
    record = Record("", reason=UNREAD if lost else refusal.reason, note=refusal.cause)
    why = (UNREAD, refusal.cause) if lost else ()
    record.account = Account(entry.member, 1, 0, 0, lost, *why)
    return record


class _Tally:
    def __init__(self, entry: Entry) -> None:
        self._entry, self._place = entry, 0
        self.sound = 0  # records that were read, whatever then became of them
        self._records = self._text_bytes = self._lost_bytes = self._unsized = 0
        self._why: tuple[str, ...] = ()  # of the largest loss
        self._largest = -1

    def add(self, record: Record) -> None:
        self._records += 1
        before, self._place = self._place, self._entry.stream.tell()
        if record.reason not in (BAD_RECORD, UNREAD):
            text = record.text
            self._text_bytes += len(text) if text.isascii() else len(text.encode())
            self.sound += 1
            return
        size = record.size
        if size is None:
            self._unsized += 1
        elif size >= self._entry.source.max_record_bytes:  # only the stream knows by how much
            size = max(size, self._place - before)
        self._lost_bytes += size or 0
        if size != 0 and (size or 0) > self._largest:
            self._largest = size or 0
            self._why = record.reason, ": ".join(filter(None, (record.position, record.note)))

    def account(self) -> Account:
        size = self._entry.size()
        unread = min(self._lost_bytes, size)
        if self._why and not self.sound:
            unread = size
        elif self._unsized:  # each counts as an average record
            average = (size - unread) / max(self._unsized + self.sound, FEWEST_FOR_A_RATE)
            unread += round(self._unsized * average)
        member, text = self._entry.member, self._text_bytes
        return Account(member, self._records, text, size - unread, unread, *self._why)
