"""Blanking quotations in what a Prefect server holds: pages, logs, messages and runs of `why`.

Prefect's API can change no log, state or event, and leaves the bytes of what it deletes. So the
SQLite database of `danlu serve` is edited directly, whether or not the server is running.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, compress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_digest

from danlu.storage.purges import Purge
from danlu.text.words import words
from danlu.upkeep.purge.traces import MARK, Traces

_BETWEEN_LINES_OR_CELLS = re.compile(r"(\n|(?<!\\)\|)")
_MARKED = re.compile(r"^( *(?:(?:-|>|#+) )*).*?( ?)$")  # what makes it a bullet or a cell stays
_EXAMPLE = re.compile(r"> \*\*(.+?)(?<!\\)\*\* \S")  # its id, and then its text
_ESCAPE = re.compile(r"<!---->|\\(\W|_)|(\\[nrt])")  # Markdown's, and those of a log's repr
_SKEW = timedelta(minutes=1)  # by which the server's clock may be ahead of the purge's


_OF_RUNS = ("flow_run", "task_run", "log", "artifact", "event", "automation_")  # tables' prefixes
_PROSE = ("name", "message", "description")
_ROWS_AT_ONCE, _LOCK_SECONDS = 2000, 60
# A question that is asked after a purge is blanked once it has been answered.
_IS_DUE = "(created < :purged OR state_type NOT IN ('SCHEDULED', 'PENDING', 'RUNNING'))"


@dataclass(frozen=True)
class WhyRun:
    """A flow run of `why`, whose subject and answers may quote the text."""

    created: datetime
    name: str
    subject: str
    answers: list[tuple[str, str]]  # the description and the Markdown of each


@dataclass(frozen=True)
class StoredValue:
    """Anything else that the server holds, and when it was written."""

    created: datetime
    value: Any  # as JSON has them


class Censor:
    """Blanks each line or cell that quotes a purged text. The rest of its page stays."""

    def __init__(self, purges: Sequence[Purge]) -> None:
        self._traces = Traces(purges)
        self.latest = max(each.created for each in purges)
        # An id counts only until its purge: afterwards it may be another text's.
        self._ids = {own: purge.created + _SKEW for purge in purges for own in purge.ids}
        self._subjects: set[str] = set()
        self._replacements: dict[str, str] = {}

    def learn(self, questions: Iterable[WhyRun]) -> bool:
        """Notes the runs that asked about a purged text, and tells whether any is new.

        A question may be too short for its copies elsewhere to be known by their hashes.
        """
        known = len(self._subjects), len(self._replacements)
        for question in questions:
            told = [page for _, page in question.answers if self._tells_of(page, question.created)]
            self._replacements |= dict.fromkeys(told, MARK)
            subject = question.subject.strip()
            is_address = subject in self._ids or "://" in subject
            if subject != MARK and (self._is_quotation(subject) or (told and not is_address)):
                self._subjects.add(question.subject)
                for title in (question.name, *(title for title, _ in question.answers)):
                    if start := re.match(r"(.*?: )?why ", title):
                        self._replacements[title] = start[0] + MARK
        return known != (len(self._subjects), len(self._replacements))

    def blanked(self, entries: Sequence[StoredValue]) -> list[Any]:
        """Returns each value with its quotations blanked."""
        texts = list({text for entry in entries for text in _strings(entry.value)})
        quoting = set(compress(texts, self._traces.quotations([*map(_unescaped, texts)])))

        def blank(value: Any, created: datetime, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: blank(inner, created, name) for name, inner in value.items()}
            if isinstance(value, list):
                return [blank(inner, created) for inner in value]
            if not isinstance(value, str):
                return value
            if key == "subject" and value in self._subjects:
                return MARK
            if value in self._replacements:
                return self._replacements[value]
            if value in quoting or "> **" in value:
                value = self._without_quotations(value, created)
            for old, new in self._replacements.items() if "why " in value else ():
                value = value.replace(repr(old), repr(new))  # as a log names a run
            return value

        return [blank(entry.value, entry.created) for entry in entries]

    def _without_quotations(self, text: str, created: datetime) -> str:
        parts = _BETWEEN_LINES_OR_CELLS.split(text)
        plain = [*map(_unescaped, parts)]
        passages = self._traces.passages(" ".join(plain))
        starts = [0, *accumulate(len(words(each)) for each in plain)]
        for place, part in enumerate(parts):
            start, stop = starts[place : place + 2]
            is_quoted = any(max(start, each.start) < min(stop, each.stop) for each in passages)
            example = _EXAMPLE.match(part)
            if is_quoted or (example and self._was_purged(_unescaped(example[1]), created)):
                parts[place] = _MARKED.sub(rf"\1{MARK}\2", part)
        return "".join(parts)

    def _is_quotation(self, subject: str) -> bool:
        digest = xxh3_128_digest(subject.encode(errors="replace"))
        return digest in self._traces.digests or self._traces.is_taken_from(subject)

    def _tells_of(self, page: str, created: datetime) -> bool:
        """Looks for a purged id at the end of a heading, where an answer names a document."""
        headings = (_unescaped(line).split(" ") for line in page.split("\n") if line[:1] == "#")
        endings = (" ".join(each[place:]) for each in headings for place in range(1, len(each)))
        return any(self._was_purged(each, created) for each in endings)

    def _was_purged(self, document: str, after: datetime) -> bool:
        return document in self._ids and after < self._ids[document]


def _unescaped(text: str) -> str:
    plain = _ESCAPE.sub(lambda found: " " if found[2] else found[1] or "", text)
    return plain.encode(errors="replace").decode()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def blank_database(path: Path, censor: Censor, since: datetime | None = None) -> None:
    """Blanks a database. With `since`, older rows are taken to have been seen by this censor."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(address, _LOCK_SECONDS, uri=True)) as database:
        times = {"since": _stamp(since) if since else "", "purged": _stamp(censor.latest)}
        if censor.learn(_questions(database, times)):
            times["since"] = ""
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            if table.startswith(_OF_RUNS):
                _blank_table(database, table, censor, times)
        if database.total_changes or not since:  # a run that was deleted has left its bytes too
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another program is reading the database")


def _questions(database: sqlite3.Connection, times: dict[str, str]) -> Iterator[WhyRun]:
    runs = "SELECT id, created, name, json_extract(parameters, '$.subject') FROM flow_run"
    why = "json_extract(parameters, '$.question') = 'why'"
    pages = "SELECT description, json_extract(data, '$') FROM artifact WHERE flow_run_id = ?"
    asked = database.execute(f"{runs} WHERE {why} AND updated >= :since AND {_IS_DUE}", times)
    for run, created, name, subject in asked.fetchall():
        answers = [(title or "", str(page)) for title, page in database.execute(pages, [run])]
        yield WhyRun(_time(created), name, str(subject or ""), answers)


def _blank_table(
    database: sqlite3.Connection, table: str, censor: Censor, times: dict[str, str]
) -> None:
    types = dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [table]))
    due = f"updated >= :since AND {_IS_DUE if table == 'flow_run' else 'true'}"
    for column in (name for name in types if name in _PROSE or types[name] == "JSON"):
        load, dump = (json.loads, json.dumps) if types[column] == "JSON" else (str, str)
        select = f"SELECT id, created, {column} FROM {table} WHERE typeof({column}) = 'text'"
        cursor, changes = database.execute(f"{select} AND {due}", times), []
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            entries = [StoredValue(_time(created), load(cell)) for _, created, cell in rows]
            for row, entry, value in zip(rows, entries, censor.blanked(entries), strict=True):
                if value != entry.value:
                    changes.append((dump(value), row[0], row[2]))
        if changes:
            with database:  # a cell that the server has changed meanwhile is left for its own sweep
                update = f"UPDATE {table} SET {column} = ? WHERE id = ? AND {column} = ?"
                database.executemany(update, changes)


def _time(stamp: str) -> datetime:
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC)


def _stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"
