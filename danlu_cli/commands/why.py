import sys
from argparse import Namespace

from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.why import why_view


def call(arguments: Namespace) -> Result:
    workspace = existing_workspace(arguments)
    query = _piped() if arguments.query == "-" else arguments.query
    answer = workspace.why(
        query, name=arguments.name, passage=arguments.passage, limit=arguments.limit
    )
    return Result(answer, lambda: why_view(answer))


def _piped() -> str:
    from danlu.io.decoding import decode

    return decode(sys.stdin.buffer.read(), "standard input")
