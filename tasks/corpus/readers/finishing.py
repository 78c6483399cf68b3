"""What is done to every record, whatever read it: valid text, an ISO date, and the selection."""

from functools import lru_cache

from danlu.io.decoding import is_longer, repair
from danlu.recipe.sources import Source
from danlu.text.dates import iso_date
from tasks.corpus.readers.binary import has_binary
from tasks.corpus.readers.reader import oversized_note
from tasks.corpus.readers.selection import Selection
from tasks.corpus.records import BAD_RECORD, Record

_MAX_UNDECODABLE = 0.02  # of a text's characters; more is another encoding, not a slip
_iso_date = lru_cache(maxsize=1024)(iso_date)


class Finisher:
    def __init__(self, source: Source) -> None:
        self._limit, self._selection = source.max_record_bytes, Selection.of(source)
        self._url_is_id = source.id_field == "url"

    def finish(self, record: Record) -> Record:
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
            record.text, record.reason, record.note = "", BAD_RECORD, repair(problem)[0]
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
