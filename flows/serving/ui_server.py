"""Prefect's API, UI and scheduler, with the database in PREFECT_HOME."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

from prefect.server.api.server import create_app

from danlu.io.store import Store
from danlu.processes import announce
from danlu.upkeep.servers import DATABASE
from flows.embedded_server import blank_database, run_app
from flows.serving.hosting import listen
from flows.serving.middleware import explaining_refusals, patient


def serve(host: str, port: int) -> None:
    os.umask(0o077)  # the database quotes documents
    home = Path(os.environ["PREFECT_HOME"])
    if not (home / DATABASE).exists():
        with suppress(OSError):
            Store(str(home)).create(DATABASE, blank_database().read_bytes())
    app = explaining_refusals(patient(create_app()))
    listener = listen(host, port)
    asyncio.run(run_app(app, listener, lambda: announce(str(listener.getsockname()[1]))))


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
