"""Blanking quotations in the SQLite database of `danlu serve`, whether or not it is running.

Prefect's API can change no log, state or event, and leaves the bytes of what it deletes.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from danlu.upkeep.purge.pages import Censor, Entry, Question

_OF_RUNS = ("flow_run", "task_run", "log", "artifact", "event", "automation_")  # tables' prefixes
_PROSE = ("name", "message", "description")
_ROWS_AT_ONCE, _PATIENCE_SECONDS = 2000, 60
# A question that is asked after a purge is blanked once it has been answered.
_IS_DUE = "(created < :purged OR state_type NOT IN ('SCHEDULED', 'PENDING', 'RUNNING'))"


def blank_database(path: Path, censor: Censor, since: datetime | None = None) -> None:
    """With `since`, the rows that are older are taken to have been seen by this censor."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(address, _PATIENCE_SECONDS, uri=True)) as database:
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


def _questions(database: sqlite3.Connection, times: dict[str, str]) -> Iterator[Question]:
    runs = "SELECT id, created, name, json_extract(parameters, '$.subject') FROM flow_run"
    why = "json_extract(parameters, '$.question') = 'why'"
    pages = "SELECT description, json_extract(data, '$') FROM artifact WHERE flow_run_id = ?"
    asked = database.execute(f"{runs} WHERE {why} AND updated >= :since AND {_IS_DUE}", times)
    for run, created, name, subject in asked.fetchall():
        answers = [(title or "", str(page)) for title, page in database.execute(pages, [run])]
        yield Question(_time(created), name, str(subject or ""), answers)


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
            entries = [Entry(_time(created), load(cell)) for _, created, cell in rows]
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
