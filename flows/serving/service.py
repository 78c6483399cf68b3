"""Serves recipes until it is interrupted, or hands them to a work pool."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import httpx

from danlu import progress
from danlu.errors import InputError
from danlu.recipe.base import require_distinct
from flows.server import has_own_server
from flows.serving.hosting import Hosting, Server, database_folder, lasting_server, own_server
from flows.serving.served import Served
from flows.serving.sweeper import Sweeper

_SECONDS_BETWEEN_ROUNDS = 1


def serve(recipes: list[Served], hosting: Hosting, on_ready: Callable[[Server], None]) -> None:
    sweeper = Sweeper(recipes, database_folder(hosting))
    with ExitStack() as running:
        server = running.enter_context(
            own_server() if has_own_server() else lasting_server(hosting, sweeper.before_start)
        )
        from prefect.client.orchestration import get_client

        from flows.serving.deployments import Deployments
        from flows.serving.dispatcher import Dispatcher

        client = running.enter_context(get_client(sync_client=True))
        deployments = Deployments(client, recipes)
        if server.process:
            deployments.unschedule_the_rest()
        dispatcher = Dispatcher(client, deployments.jobs, server.environment)
        running.enter_context(dispatcher)
        dispatcher.requeue_abandoned()
        running.enter_context(sweeper.running())
        on_ready(server)
        was_away = False
        while True:
            if server.process:
                server.process.require_alive()
            try:
                deployments.follow_edits()
                dispatcher.attend()
                was_away = False
            except httpx.HTTPError as error:
                if not was_away:
                    progress.say(f"The Prefect server is not answering; still trying ({error})")
                was_away = True
            time.sleep(_SECONDS_BETWEEN_ROUNDS)


def hand_to_pool(recipes: list[Served], pool: str) -> Server:
    if not has_own_server():
        fix = "set PREFECT_API_URL to the server that its workers poll"
        raise InputError("a work pool needs a Prefect server of your own", "--work-pool", fix)
    with own_server() as server:
        from prefect.client.orchestration import get_client

        from flows.serving.deployments import Deployments, provide_pool

        with get_client(sync_client=True) as client:
            provide_pool(client, pool)
            Deployments(client, recipes, pool)
        return server


def read_recipes(paths: Sequence[Path], overrides: Sequence[str]) -> list[Served]:
    files = dict.fromkeys(str(path.expanduser().absolute()) for path in paths)
    recipes = [Served.read(file, overrides) for file in files]
    try:
        require_distinct((each.recipe.name for each in recipes), "recipes")
    except ValueError as error:
        raise InputError(str(error), fix="change the `name` of one") from None
    return recipes
