"""The records of a source's files: read, normalised, selected and accounted for.

How much of each file was read is found by watching its reader, rather than by asking it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from danlu.formats.corpus import Account
from danlu.io.decoding import is_longer, repair
from danlu.recipe.sources import ReadingKeys, Source
from danlu.storage import SourceFile, digest_of
from danlu.storage.sources import require_unchanged
from danlu.text.dates import iso_date
from tasks.corpus.readers.detection import lost_bytes, reader_for
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.file_kinds import asks_for_paperwork, has_binary, names_one_text_file
from tasks.corpus.readers.reader import NotDataError, oversized_note
from tasks.corpus.readers.surveys import require_sensible
from tasks.corpus.records import FEWEST_FOR_A_RATE, Part, Reason, Record, Selection

VERSION = 2  # raise it when the same file and settings would give other records
_MAX_UNDECODABLE = 0.02  # of a text's characters; more is another encoding, not a slip
_NEGLIGIBLE = 0.02  # of a file, as padding after its last record is
_iso_date = lru_cache(maxsize=1024)(iso_date)


def reading_settings(source: Source) -> dict[str, Any]:
    """Returns all that decides which records a file gives, and nothing else."""
    keys = set(ReadingKeys.model_fields) - {"max_expansion"}
    settings = source.model_dump(mode="json", include=keys, exclude_defaults=True)
    if names_one_text_file(source) or asks_for_paperwork(source):
        settings["named_directly"] = True
    return {"version": VERSION, **settings}


def file_parts(source: Source, files: Sequence[SourceFile]) -> list[Part]:
    """Makes a part of each file, keyed by its content, its name and how it is read."""
    settings = reading_settings(source)
    return [
        Part(
            name=file.name,
            key=digest_of(file.sha256, file.name, settings),
            size=file.size,
            read=partial(_read_unchanged, file, source),
        )
        for file in files
    ]


def _read_unchanged(file: SourceFile, source: Source) -> Iterator[Record]:
    yield from read_records(file, source)
    require_unchanged(file)


def read_records(file: SourceFile, source: Source) -> Iterator[Record]:
    """Yields every record of a file. One that cannot be read to its end raises InputError."""
    return records_in(entries_of(file.location, source), source)


def records_in(entries: Iterator[Entry], source: Source) -> Iterator[Record]:
    normalise = _Normaliser(source).normalise
    for entry in entries:
        for record in _accounted(entry, normalise):
            if entry.member:
                record.position = ", ".join(filter(None, (entry.member, record.position)))
            yield record


def _accounted(entry: Entry, normalise: Callable[[Record], Record]) -> Iterator[Record]:
    """Yields an entry's records, with its account on the last. There is always one to carry it."""
    try:
        reader = reader_for(entry)
        require_sensible(reader.guesses(), entry.source, entry.place)
        records = map(normalise, reader.records())
        if (last := next(records, None)) is None:
            raise NotDataError("it holds no records")
    except NotDataError as refusal:
        yield normalise(_refused(entry, refusal))
        return
    accountant = _Accountant(entry)
    accountant.add(last)
    for record in records:
        accountant.add(record)
        yield last
        last = record
    missed = 1 - entry.taken_share() * reader.coverage()
    if accountant.sound and missed > _NEGLIGIBLE:
        yield last
        note = f"about {missed:.0%} of its writing is in no record"
        last = Record(
            "the rest", reason=Reason.UNREAD, note=note, size=round(missed * entry.size())
        )
        accountant.add(last)
    last.account = accountant.account()
    yield last


def _refused(entry: Entry, refusal: NotDataError) -> Record:
    lost = lost_bytes(entry, refusal)
    record = Record("", reason=Reason.UNREAD if lost else refusal.reason, note=refusal.cause)
    why = (Reason.UNREAD, refusal.cause) if lost else ()
    record.account = Account(entry.member, 1, 0, 0, lost, *why)
    return record


class _Accountant:
    """Adds up the bytes that an entry's records gave, and those that were lost."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._place = entry, 0
        self.sound = 0  # records that were read, whatever then became of them
        self._records = self._text_bytes = self._lost_bytes = self._unsized = 0
        self._why: tuple[str, ...] = ()  # of the largest loss
        self._largest = -1

    def add(self, record: Record) -> None:
        self._records += 1
        before, self._place = self._place, self._entry.stream.tell()
        if record.reason not in (Reason.BAD_RECORD, Reason.UNREAD):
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


class _Normaliser:
    """Gives every record valid text and an ISO date, and applies the source's selection."""

    def __init__(self, source: Source) -> None:
        self._limit, self._selection = source.max_record_bytes, Selection.of(source)
        self._url_is_id = source.id_field == "url"

    def normalise(self, record: Record) -> Record:
        problem = self._clean_text(record)
        problem = self._normalise_date(record) or problem
        record.url = record.url and repair(record.url)[0]
        record.id = record.url if self._url_is_id else record.id and repair(record.id)[0]
        record.note = record.note and repair(record.note)[0]
        if record.details:
            record.details = {
                key: repair(value)[0] if isinstance(value, str) else value
                for key, value in record.details.items()
            }
        if record.reason:
            return record
        if problem:
            record.size = len(record.text.encode())
            record.text, record.reason, record.note = "", Reason.BAD_RECORD, repair(problem)[0]
        else:
            self._selection.apply(record)
        return record

    def _clean_text(self, record: Record) -> str | None:
        text, replaced = repair(record.text)
        record.text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        if has_binary(text):
            return "it holds binary data"
        if replaced > 3 + _MAX_UNDECODABLE * len(text):
            return f"{replaced} bytes are not in the file's encoding; set `encoding` if it is wrong"
        return oversized_note(self._limit) if is_longer(text, self._limit) else None

    def _normalise_date(self, record: Record) -> str | None:
        """A date that cannot be read matters only where records are selected by date."""
        if record.date:
            try:
                record.date = _iso_date(record.date)
            except ValueError as error:
                record.date = None
                return f"{error}; write it as YYYY-MM-DD" if self._selection.by_date else None
        return None
