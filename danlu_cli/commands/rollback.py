from argparse import Namespace

from danlu.storage import champions
from danlu_cli.command import Result, existing_workspace
from danlu_cli.commands.champions import chosen_name, history


def call(arguments: Namespace) -> Result:
    workspace = existing_workspace(arguments)
    name = chosen_name(workspace, arguments.name)
    champions.roll_back(workspace, name, arguments.reason)
    return history(workspace, name)
