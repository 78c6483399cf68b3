"""Commands that move a champion, or show how it has moved."""

from argparse import Namespace
from typing import TYPE_CHECKING

from danlu.errors import InputError
from danlu_cli.command import Result, argument, command, existing_workspace, workspace_option

if TYPE_CHECKING:
    from danlu.workspace import Workspace

_NAME = argument(
    "name", nargs="?", metavar="NAME", help="of the line, if the workspace has several"
)
_REASON = argument("--reason", default="", help="kept with the move")


@command(
    "Make a model the champion, whatever its verdict.",
    argument("ref", metavar="REF", help="such as model/news@3"),
    argument("--name", help="of the line, if the model has another name"),
    _REASON,
    workspace_option(),
)
def promote(arguments: Namespace) -> Result:
    from danlu.storage.champions import promote
    from tasks.core.models import accepted_model

    workspace = existing_workspace(arguments)
    model = accepted_model(workspace, arguments.ref, "REF")
    if model.ref.kind == "pretrained" and not arguments.name:
        raise InputError(f"{model.ref} belongs to no line", "REF", "say which with --name")
    name = _chosen_name(workspace, arguments.name or model.ref.name)
    move = promote(workspace, name, model, arguments.reason)
    return _history(workspace, name, "" if move else "It was already, so nothing has moved.")


@command(
    "Go back to the champion before this one. Again goes further.",
    _NAME,
    _REASON,
    workspace_option(),
)
def rollback(arguments: Namespace) -> Result:
    from danlu.storage.champions import roll_back

    workspace = existing_workspace(arguments)
    name = _chosen_name(workspace, arguments.name)
    roll_back(workspace, name, arguments.reason)
    return _history(workspace, name)


@command("Show every move of a champion.", _NAME, workspace_option())
def champions(arguments: Namespace) -> Result:
    from danlu.storage.champions import require_champion

    workspace = existing_workspace(arguments)
    name = _chosen_name(workspace, arguments.name)
    require_champion(workspace, name)
    return _history(workspace, name)


def _chosen_name(workspace: "Workspace", given: str | None) -> str:
    """Given as `news`, or as a ref such as `model/news@champion`."""
    from danlu.storage import Ref
    from danlu.storage.champions import champion_names

    if given:
        return Ref.parse(given if "/" in given else f"model/{given}").name
    names = champion_names(workspace)
    if not names:
        fix = "`danlu run` or `danlu promote` makes one"
        raise InputError("this workspace has no champion", workspace.store.url, fix)
    if len(names) > 1:
        raise InputError("several lines have champions", fix=f"name one of {', '.join(names)}")
    return names[0]


def _history(workspace: "Workspace", name: str, remark: str = "") -> Result:
    from danlu.lineage.marks import marks_of_each
    from danlu.storage import Ref
    from danlu.storage.champions import moves
    from danlu.views.lookups import champion_history

    made = moves(workspace, name)
    today = marks_of_each(workspace, workspace.load_all({Ref.parse(move.model) for move in made}))
    described = [
        move.model_dump(mode="json")
        | {"standing": marks["standing"], "saw_purged_text": marks["saw_purged_text"]}
        for move in made
        for marks in [today[move.model]]
    ]
    value = {
        "status": "ok",
        "name": name,
        "champion": made[-1].model,
        "moves": described,
        "saw_purged_text": described[-1]["saw_purged_text"],
    }
    return Result(value, lambda: champion_history(name, made, today, remark))
