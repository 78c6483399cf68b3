"""Commands that look after a workspace."""

from argparse import Namespace

from danlu.errors import InputError
from danlu_cli.command import Result, argument, command, existing_workspace, workspace_option

_POLICY = ("keep", "idle_days", "cache")


@command(
    "Check every checksum and record. Exits with 1 if any is damaged.",
    argument("ref", nargs="?", metavar="REF", help="only this artifact's files"),
    workspace_option(),
)
def verify(arguments: Namespace) -> Result:
    from danlu.views.upkeep import verification

    checked = existing_workspace(arguments).verify(arguments.ref)
    return Result(checked, lambda: verification(checked), int(checked["status"] != "ok"))


@command(
    "List what can be freed, or where a document is stored. --yes deletes it.",
    argument("-y", "--yes", action="store_true", help="delete what is listed"),
    argument(
        "--keep", type=int, metavar="N", help="accepted versions of each name to keep (default: 2)"
    ),
    argument(
        "--idle-days",
        type=float,
        metavar="DAYS",
        help="how long unfinished work, such as checkpoints, is kept (default: 7)",
    ),
    argument(
        "--cache", action="store_true", default=None, help="the cache too, except fetched pages"
    ),
    argument("--purge", metavar="ID", help="instead, take down the document of this id or URL"),
    argument("--name", help="with --purge: the corpus whose id this is"),
    workspace_option(),
)
def gc(arguments: Namespace) -> Result:
    from danlu.views.upkeep import collection, take_down
    from flows.server import has_own_server

    policy = {key: value for key in _POLICY if (value := getattr(arguments, key)) is not None}
    if arguments.purge is None:
        if arguments.name:
            raise InputError("--name belongs to --purge", "danlu gc", "leave it out")
        freed = existing_workspace(arguments).gc(**policy, delete=arguments.yes)
        return Result(freed, lambda: collection(freed))
    if policy:
        fix = "purge and collect in two commands"
        raise InputError("--purge takes no --keep, --idle-days or --cache", "danlu gc", fix)
    workspace = existing_workspace(arguments)
    purged = workspace.purge(arguments.purge, name=arguments.name, delete=arguments.yes)
    if has_own_server():
        from flows.purging import with_own_server

        purged = with_own_server(workspace, purged)
    return Result(purged, lambda: take_down(purged))
