"""How a command is declared: its summary, its arguments and its body, in one place.

`danlu --help` imports every command's module, so a body imports what it needs inside itself.
"""

import os
from argparse import Namespace, _ActionsContainer
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from danlu.errors import InputError

if TYPE_CHECKING:
    from danlu.display.blocks import Blocks
    from danlu.workspace import Workspace

Argument = Callable[[_ActionsContainer], object]  # adds itself to a parser


@dataclass(frozen=True)
class Result:
    value: Any  # for --json
    view: Callable[[], "Blocks"]  # for people
    exit_status: int = 0


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    arguments: Sequence[Argument]
    call: Callable[[Namespace], Result]


def command(
    summary: str, *arguments: Argument
) -> Callable[[Callable[[Namespace], Result]], Command]:
    """Makes a function the command of its name. Every command also takes `--json`."""
    return lambda call: Command(call.__name__, summary, arguments, call)


def argument(*names: str, **settings: Any) -> Argument:
    """Takes what argparse's `add_argument` does."""
    return lambda parser: parser.add_argument(*names, **settings)


def at_most_one(*arguments: Argument) -> Argument:
    def add(parser: _ActionsContainer) -> None:
        group = parser.add_mutually_exclusive_group()
        for each in arguments:
            each(group)

    return add


RECIPE = argument("recipe", metavar="RECIPE", help="a YAML file")


def workspace_option(default: str = "./workspace") -> Argument:
    return argument(
        "--workspace", help=f"a folder or s3:// prefix (default: $DANLU_WORKSPACE, or {default})"
    )


def set_option(
    example: str = "pretrain.steps=500", purpose: str = "change the recipe for this run"
) -> Argument:
    return argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help=f"{purpose}, such as {example}",
    )


def chosen_workspace(arguments: Namespace) -> str | None:
    return arguments.workspace or os.environ.get("DANLU_WORKSPACE") or None


def existing_workspace(arguments: Namespace) -> "Workspace":
    from danlu.workspace import Workspace

    workspace = Workspace(chosen_workspace(arguments) or "workspace")
    if not workspace.exists:
        fix = "give --workspace or set DANLU_WORKSPACE; `danlu run` makes one"
        raise InputError("there is no workspace here", workspace.store.url, fix)
    return workspace
