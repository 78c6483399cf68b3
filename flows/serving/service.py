"""Serves recipes until it is interrupted, or deploys them to a work pool.

Prefect is imported only once the server's settings are in the environment.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack

import httpx

from danlu import progress
from danlu.errors import InputError
from flows.server import has_own_server
from flows.serving.hosting import Server, ServerOptions, own_server, started_server
from flows.serving.served import ServedRecipe
from flows.serving.sweeper import Sweeper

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
