from argparse import Namespace

from danlu.errors import InputError
from danlu.storage import champions
from danlu_cli.command import Result, existing_workspace
from danlu_cli.commands.champions import chosen_name, history
from tasks.core.models import accepted_model


def call(arguments: Namespace) -> Result:
    workspace = existing_workspace(arguments)
    model = accepted_model(workspace, arguments.ref, "REF")
    if model.ref.kind == "pretrained" and not arguments.name:
        raise InputError(f"{model.ref} belongs to no line", "REF", "say which with --name")
    name = chosen_name(workspace, arguments.name or model.ref.name)
    move = champions.promote(workspace, name, model, arguments.reason)
    return history(workspace, name, "" if move else "It was already, so nothing has moved.")
