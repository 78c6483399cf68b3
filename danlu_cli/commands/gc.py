from argparse import Namespace

from danlu.errors import InputError
from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.upkeep import collection_view, purge_view
from flows.server import has_own_server

_POLICY = ("keep", "idle_days", "cache")


def call(arguments: Namespace) -> Result:
    policy = {key: value for key in _POLICY if (value := getattr(arguments, key)) is not None}
    if arguments.purge is None:
        if arguments.name:
            raise InputError("--name belongs to --purge", "danlu gc", "leave it out")
        freed = existing_workspace(arguments).gc(**policy, delete=arguments.yes)
        return Result(freed, lambda: collection_view(freed))
    if policy:
        fix = "purge and collect in two commands"
        raise InputError("--purge takes no --keep, --idle-days or --cache", "danlu gc", fix)
    workspace = existing_workspace(arguments)
    purged = workspace.purge(arguments.purge, name=arguments.name, delete=arguments.yes)
    if has_own_server():
        from flows.purging import with_own_server

        purged = with_own_server(workspace, purged)
    return Result(purged, lambda: purge_view(purged))
