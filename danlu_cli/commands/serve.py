import json
import shlex
import signal
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from danlu.errors import InputError
from danlu.upkeep.servers import DEFAULT_STATE
from danlu_cli.command import Result
from danlu_cli.views.text import printable
from flows.server import has_own_server
from flows.serving.hosting import DEFAULT_HOST, DEFAULT_PORT, Hosting, Server
from flows.serving.served import Served
from flows.serving.service import hand_to_pool, read_recipes, serve
from flows.serving.state import PASSWORD_FILE

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def call(arguments: Namespace) -> Result:
    paths = [Path(each) for each in arguments.recipes]
    hosting, recipes = _hosting(arguments, paths[0]), read_recipes(paths, arguments.overrides)
    if (pool := arguments.work_pool) is None:
        _serve_until_stopped(recipes, hosting, arguments.json)
    value = _describe(hand_to_pool(recipes, pool), recipes) | {"work_pool": pool}
    start = f"To run them: prefect worker start --pool {shlex.quote(pool)}"
    return Result(value, lambda: _view("Registered", value, start))


def _serve_until_stopped(recipes: list[Served], hosting: Hosting, as_json: bool) -> NoReturn:
    """The result is printed once the server is ready, since being stopped is how it ends."""

    def print_result(server: Server) -> None:
        file = str(hosting.folder / PASSWORD_FILE) if server.password else None
        value = _describe(server, recipes) | {"password": server.password, "password_file": file}
        last = [*_access(value), "Ctrl-C stops it."]
        text = json.dumps(value) if as_json else _view("Serving", value, *last)
        print(text, file=sys.__stdout__, flush=True)

    for each in _STOP_SIGNALS:
        signal.signal(each, _stop)
    with suppress(KeyboardInterrupt):
        serve(recipes, hosting, print_result)
    sys.exit(0)


def _hosting(arguments: Namespace, recipe: Path) -> Hosting:
    given = [name for name in ("host", "port", "state") if getattr(arguments, name) is not None]
    if given and has_own_server():
        cause = f"--{given[0]} is for a server that Danlu starts, and PREFECT_API_URL names another"
        raise InputError(cause, f"--{given[0]}", "leave out one of them")
    folder = Path(arguments.state or recipe.parent / DEFAULT_STATE).expanduser().absolute()
    port = DEFAULT_PORT if arguments.port is None else arguments.port
    return Hosting(arguments.host or DEFAULT_HOST, port, folder)


def _stop(*_: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # the runs are being put back in the queue
    raise KeyboardInterrupt


def _describe(server: Server, recipes: list[Served]) -> dict[str, Any]:
    served = {
        each.recipe.name: {"path": each.path, **each.recipe.model_dump(include={"schedule"})}
        for each in recipes
    }
    return {"status": "ok", "ui": server.ui, "api": server.api, "recipes": served}


def _access(value: dict[str, Any]) -> list[str]:
    if not value["password"]:
        return []
    password = f'"$(cat {shlex.quote(value["password_file"])})"'
    return [
        f"Log in with {value['password']}",
        "To use it from a script, or to show the runs of `danlu run` there:",
        f"  export PREFECT_API_URL={shlex.quote(value['api'])} PREFECT_API_AUTH_STRING={password}",
    ]


def _view(verb: str, value: dict[str, Any], *last: str) -> str:
    lines = [f"{verb} at {value['ui']}"]
    for name, recipe in value["recipes"].items():
        when = " ".join(filter(None, (recipe["schedule"] or {}).values()))
        lines.append(f"  {name}: {f'retrains on {when}' if when else 'no schedule'}")
    return printable("\n".join([*lines, *last]))
