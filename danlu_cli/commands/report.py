from argparse import Namespace

from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.text import size, unbroken


def call(arguments: Namespace) -> Result:
    written = existing_workspace(arguments).report(arguments.output, name=arguments.name)
    return Result(written, lambda: unbroken(f"Wrote {written['path']} ({size(written['size'])})"))
