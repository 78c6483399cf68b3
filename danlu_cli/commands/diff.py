from argparse import Namespace

from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.difference import difference_view


def call(arguments: Namespace) -> Result:
    difference = existing_workspace(arguments).diff(arguments.first, arguments.second)
    return Result(difference, lambda: difference_view(difference))
