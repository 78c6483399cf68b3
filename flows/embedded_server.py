"""Prefect's API on a free loopback port, with no UI, no services and a throw-away database."""

import asyncio
import gc
import shutil
import socket
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import uvicorn

from danlu.io.store import Store
from danlu.processes import announce
from danlu.storage.node_cache import cache_folder

_DATABASE = Path("prefect.db")


def blank_database() -> Path:
    """Migrating a new database is most of the start-up, so an empty migrated one is kept."""
    return cache_folder() / f"prefect-{metadata.version('prefect')}.db"


async def run_app(app: Any, listener: socket.socket, on_started: Callable[[], None]) -> None:
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    serving = asyncio.create_task(server.serve([listener]))
    while not server.started and not serving.done():
        await asyncio.sleep(0.02)
    if server.started:
        on_started()
    await serving


def serve() -> None:
    gc.disable()  # looking for cycles would take a fifth of the start
    from prefect.server.api.server import create_app

    blank, listener = blank_database(), socket.create_server(("127.0.0.1", 0))
    with suppress(OSError):
        shutil.copyfile(blank, _DATABASE)

    def started() -> None:
        gc.freeze()
        gc.enable()
        if not blank.exists():
            _keep_copy(blank)
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/api")

    asyncio.run(run_app(create_app(ephemeral=True), listener, started))


def _keep_copy(target: Path) -> None:
    with closing(sqlite3.connect(_DATABASE)) as database, suppress(OSError):
        database.execute("VACUUM INTO 'blank.db'")
        Store(str(target.parent)).upload(Path("blank.db").absolute(), target.name)


if __name__ == "__main__":
    serve()
