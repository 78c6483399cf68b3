"""Serves recipes until it is interrupted, or deploys them to a work pool.

Prefect is imported only once the server's settings are in the environment.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import httpx

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.storage import layout, purges
from danlu.storage.records import now
from danlu.upkeep import servers
from danlu.workspace import Workspace
from flows.server import has_own_server
from flows.serving.hosting import Server, ServerOptions, own_server, started_server
from flows.serving.served import ServedRecipe

if TYPE_CHECKING:
    from danlu.upkeep.purge.pages import Censor

_SECONDS_BETWEEN_POLLS = 1


def serve(
    recipes: list[ServedRecipe], options: ServerOptions, on_ready: Callable[[Server], None]
) -> None:
    sweeper = Sweeper(recipes, options.database_folder)
    with ExitStack() as running:
        server = running.enter_context(
            own_server() if has_own_server() else started_server(options, sweeper.before_start)
        )
        from prefect.client.orchestration import get_client

        from flows.serving.deployments import Deployments
        from flows.serving.dispatcher import Dispatcher

        client = running.enter_context(get_client(sync_client=True))
        deployments = Deployments(client, recipes)
        if server.process:
            deployments.unschedule_the_rest()
        dispatcher = running.enter_context(Dispatcher(client, deployments.jobs, server.environment))
        running.enter_context(sweeper.running())
        on_ready(server)
        was_away = False
        while True:
            if server.process:
                server.process.require_alive()
            try:
                deployments.follow_edits()
                dispatcher.poll()
                was_away = False
            except httpx.HTTPError as error:
                if not was_away:
                    progress.say(f"The Prefect server is not answering; still trying ({error})")
                was_away = True
            time.sleep(_SECONDS_BETWEEN_POLLS)


def deploy_to_work_pool(recipes: list[ServedRecipe], work_pool: str) -> Server:
    if not has_own_server():
        fix = "set PREFECT_API_URL to the server that its workers poll"
        raise InputError("a work pool needs a Prefect server of your own", "--work-pool", fix)
    with own_server() as server:
        from prefect.client.orchestration import get_client

        from flows.serving.deployments import Deployments

        with get_client(sync_client=True) as client:
            Deployments(client, recipes, work_pool)
        return server


_SECONDS_BETWEEN_SWEEPS = 5
_OVERLAP = timedelta(minutes=2)  # a row is dated before it is committed


class Sweeper:
    """Follows the purges of the served workspaces, and blanks what they name."""

    def __init__(self, recipes: list[ServedRecipe], folder: Path | None) -> None:
        """`folder` holds the server's database. Without one, only its API is used."""
        self._recipes, self._folder = recipes, folder
        self._purges: dict[str, list[purges.Purge]] = {e.recipe.workspace: [] for e in recipes}
        self._censor: Censor | None = None
        self._since: datetime | None = None
        self._problems: set[str] = set()

    def before_start(self) -> None:
        """Blanks what was purged while the server was down, so that it is never shown."""
        if self._folder:
            self.sweep()

    @contextmanager
    def running(self) -> Iterator[None]:
        stopped = threading.Event()

        def keep_sweeping() -> None:
            while not stopped.is_set():
                self.sweep()
                stopped.wait(_SECONDS_BETWEEN_SWEEPS)

        threading.Thread(target=copy_context().run, args=[keep_sweeping], daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def sweep(self) -> None:
        for served in self._recipes:
            with suppress(DanluError):
                self._purges.setdefault(served.read_again().recipe.workspace, [])
        for location in self._purges:
            with self._tolerating(f"read the purges of {location}"):
                self._follow(location)
        if self._censor:
            # A sweep that fails is followed by a whole one.
            began, since, self._since = now(), self._since, None
            with self._tolerating("blank purged text on the server's pages"):
                self._blank(self._censor, since)
                self._since = began - _OVERLAP

    def _follow(self, location: str) -> None:
        if not (workspace := Workspace(location)).exists:
            return
        if len(workspace.store.numbers(layout.PURGES)) != len(self._purges[location]):
            from danlu.upkeep.purge.pages import Censor  # slow to import, and seldom needed

            self._purges[location] = purges.purges(workspace)
            known = [each for own in self._purges.values() for each in own]
            self._censor, self._since = Censor(known) if known else None, None
        if self._folder:
            servers.register(workspace, self._folder)

    def _blank(self, censor: "Censor", since: datetime | None) -> None:
        if self._folder is None:
            from prefect.client.orchestration import get_client

            from flows.purging import blank_server

            with get_client(sync_client=True) as client:
                blank_server(client, censor, since)
        elif (database := self._folder / servers.DATABASE).exists():
            from danlu.upkeep.purge.pages import blank_database

            blank_database(database, censor, since)

    @contextmanager
    def _tolerating(self, work: str) -> Iterator[None]:
        try:
            yield
            self._problems.discard(work)
        except Exception as error:  # serving outlasts a workspace or a server that is away
            if work not in self._problems:
                progress.say(f"Cannot {work}; still trying ({error})")
            self._problems.add(work)
