"""Arguments that several commands share."""

from argparse import ArgumentParser
from collections.abc import Callable

Add = Callable[[str, str], ArgumentParser]  # makes a command from its name and summary


def with_workspace(command: ArgumentParser, default: str = "./workspace") -> None:
    command.add_argument(
        "--workspace", help=f"a folder or s3:// prefix (default: $DANLU_WORKSPACE, or {default})"
    )


def with_overrides(
    command: ArgumentParser,
    example: str = "pretrain.steps=500",
    purpose: str = "change the recipe for this run",
) -> None:
    command.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help=f"{purpose}, such as {example}",
    )
