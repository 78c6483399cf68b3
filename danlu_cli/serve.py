"""`danlu serve`: keeps recipes running, or deploys them to a work pool."""

from __future__ import annotations

import json
import shlex
import signal
import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from danlu.errors import InputError
from danlu_cli.command import Result, argument, command, set_option

if TYPE_CHECKING:
    from danlu.display.blocks import Blocks
    from flows.serving.hosting import Server, ServerOptions
    from flows.serving.served import ServedRecipe

_HOST, _PORT = "127.0.0.1", 4200
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@command(
    "Serve recipes in Prefect's UI, and retrain them on their schedules.",
    argument("recipes", nargs="+", metavar="RECIPE", help="a YAML file"),
    argument("--host", help=f"to listen on ({_HOST})"),
    argument("--port", type=int, help=f"to listen on ({_PORT}); 0 takes any free one"),
    argument(
        "--state",
        metavar="FOLDER",
        help="for Prefect's database and the password (.danlu-serve, beside the first recipe)",
    ),
    argument(
        "--work-pool",
        metavar="NAME",
        help="leave the runs to this pool's workers, at PREFECT_API_URL, and exit",
    ),
    set_option(purpose="change the recipes for every run"),
)
def serve(arguments: Namespace) -> Result:
    from flows.serving.served import read_recipes
    from flows.serving.service import deploy_to_work_pool

    paths = [Path(each) for each in arguments.recipes]
    options, recipes = _options(arguments, paths[0]), read_recipes(paths, arguments.overrides)
    if (pool := arguments.work_pool) is None:
        _serve_until_stopped(recipes, options, arguments.json)
    server = deploy_to_work_pool(recipes, pool)
    start = f"To run them: prefect worker start --pool {shlex.quote(pool)}"
    value = _as_json(server, recipes, work_pool=pool)
    return Result(value, lambda: _view(f"Registered at {server.ui}", recipes, start))


def _options(arguments: Namespace, recipe: Path) -> ServerOptions:
    from danlu.upkeep.servers import DEFAULT_STATE
    from flows.server import has_own_server
    from flows.serving.hosting import ServerOptions

    given = [name for name in ("host", "port", "state") if getattr(arguments, name) is not None]
    if given and has_own_server():
        cause = f"--{given[0]} is for a server that Danlu starts, and PREFECT_API_URL names another"
        raise InputError(cause, f"--{given[0]}", "leave out one of them")
    state = Path(arguments.state or recipe.parent / DEFAULT_STATE).expanduser().absolute()
    port = _PORT if arguments.port is None else arguments.port
    return ServerOptions(arguments.host or _HOST, port, state)


def _serve_until_stopped(
    recipes: list[ServedRecipe], options: ServerOptions, as_json: bool
) -> NoReturn:
    """The result is printed once the server is ready, since being stopped is how it ends."""
    from danlu.display import terminal
    from flows.serving import service

    def print_result(server: Server) -> None:
        file = str(options.password_file) if server.password else None
        value = _as_json(server, recipes, password=server.password, password_file=file)
        last = [*(_access(server, file) if file else []), "Ctrl-C stops it."]
        with redirect_stdout(sys.__stdout__):
            if as_json:
                print(json.dumps(value), flush=True)
            else:
                terminal.show(_view(f"Serving at {server.ui}", recipes, *last))

    for each in _STOP_SIGNALS:
        signal.signal(each, _stop)
    with suppress(KeyboardInterrupt):
        service.serve(recipes, options, print_result)
    sys.exit(0)


def _stop(*_: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # the runs are being put back in the queue
    raise KeyboardInterrupt


def _as_json(server: Server, recipes: list[ServedRecipe], **more: object) -> dict[str, object]:
    served = {
        each.recipe.name: {"path": each.path, **each.recipe.model_dump(include={"schedule"})}
        for each in recipes
    }
    return {"status": "ok", "ui": server.ui, "api": server.api, "recipes": served, **more}


def _view(first: str, recipes: list[ServedRecipe], *last: str) -> Blocks:
    from danlu.display.blocks import Lines

    lines = [first]
    for recipe in (each.recipe for each in recipes):
        schedule = recipe.schedule
        when = schedule and " ".join(filter(None, [schedule.cron, schedule.timezone]))
        lines.append(f"  {recipe.name}: {f'retrains on {when}' if when else 'no schedule'}")
    return [Lines([*lines, *last])]


def _access(server: Server, password_file: str) -> list[str]:
    password = f'"$(cat {shlex.quote(password_file)})"'
    return [
        f"Log in with {server.password}",
        "To use it from a script, or to show the runs of `danlu run` there:",
        f"  export PREFECT_API_URL={shlex.quote(server.api)} PREFECT_API_AUTH_STRING={password}",
    ]
