"""Parses the command line, calls one command, and prints its result or its error."""

import atexit
import gc
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.privacy import switch_off_telemetry
from danlu.version import __version__
from danlu_cli.command import Command

INTERRUPTED = 130

# The modules that declare commands, in the order of `--help`.
_GROUPS = ("line", "serve", "champions", "models", "lookups")

# At Python's 700, looking for cycles takes a fifth of a large workspace's listing.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python spends seconds on cycles that the exit frees anyway
    switch_off_telemetry()
    _survive_any_locale()
    as_json = "--json" in words
    try:
        return _call(build_parser().parse_args(words))
    except DanluError as error:
        from danlu.display import terminal
        from danlu_cli.views.runs import error_view

        terminal.show(error_view(error), stderr=True)
        return _finish(as_json, _describe_error(error), error.exit_status)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from what was finished.", file=sys.stderr)
        return _finish(as_json, _failure("interrupted", "interrupted"), INTERRUPTED)
    except Exception as error:
        if isinstance(error, OSError):  # a full disk or a lost server, not a fault of ours
            print(f"Error: {error}", file=sys.stderr)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
        return _finish(as_json, _failure("failed", str(error)), 1)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, self.prog, f"see `{self.prog} --help`")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="danlu",
        description="Raw text in, a gated and evaluated language model out.",
        epilog="Exit status: 0 done, 1 a failure while running, 2 bad usage or input, "
        "3 a gate refused.",
    )
    parser.add_argument("--version", action="version", version=f"danlu {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    for group in _GROUPS:
        for command in vars(import_module(f"danlu_cli.{group}")).values():
            if isinstance(command, Command):
                own = commands.add_parser(
                    command.name,
                    help=command.summary,
                    description=command.summary,
                    allow_abbrev=False,
                )
                own.add_argument("--json", action="store_true", help="print one JSON value")
                for argument in command.arguments:
                    argument(own)
                own.set_defaults(call=command.call)
    return parser


def _call(arguments: Namespace) -> int:
    from danlu.display import bars, terminal

    # Stray prints of libraries stay off standard output, which has the result alone.
    with progress.listening(bars.listener()), redirect_stdout(sys.stderr):
        result = arguments.call(arguments)
    if not arguments.json:
        terminal.show(result.view())
    return _finish(arguments.json, result.value, result.exit_status)


def _finish(as_json: bool, value: Any, status: int) -> int:
    if as_json:
        in_utf8 = sys.stdout.encoding.lower().replace("-", "") == "utf8"
        try:
            print(json.dumps(value, indent=1, ensure_ascii=not in_utf8), flush=True)
        except BrokenPipeError:  # as in `danlu ls --json | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _describe_error(error: DanluError) -> dict[str, Any]:
    from tasks.core.runner import GateRefusedError, describe_outcomes

    told = {"error": {"cause": error.cause, "place": error.place, "fix": error.fix}}
    if isinstance(error, GateRefusedError):
        failures = [finding.model_dump() for finding in error.failures]
        artifacts = describe_outcomes(error.outcomes)
        return {"status": "refused", "artifacts": artifacts, "failures": failures} | told
    return {"status": "invalid" if isinstance(error, InputError) else "failed"} | told


def _failure(status: str, cause: str) -> dict[str, Any]:
    return {"status": status, "error": {"cause": cause, "place": "", "fix": ""}}


def _survive_any_locale() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
