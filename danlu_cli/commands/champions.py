from argparse import Namespace

from danlu.errors import InputError
from danlu.lineage.marks import marks_of_each
from danlu.storage import Ref, champions
from danlu.workspace import Workspace
from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.champions import moves_view

_TODAY = ("standing", "saw_purged_text")


def call(arguments: Namespace) -> Result:
    workspace = existing_workspace(arguments)
    name = chosen_name(workspace, arguments.name)
    champions.require_champion(workspace, name)
    return history(workspace, name)


def chosen_name(workspace: Workspace, given: str | None) -> str:
    """Given as `news`, or as a ref such as `model/news@champion`."""
    if given:
        return Ref.parse(given if "/" in given else f"model/{given}").name
    names = champions.champion_names(workspace)
    if not names:
        fix = "`danlu run` or `danlu promote` makes one"
        raise InputError("this workspace has no champion", workspace.store.url, fix)
    if len(names) > 1:
        raise InputError("several lines have champions", fix=f"name one of {', '.join(names)}")
    return names[0]


def history(workspace: Workspace, name: str, remark: str = "") -> Result:
    moves = champions.moves(workspace, name)
    models = workspace.load_all({Ref.parse(move.model) for move in moves})
    today = marks_of_each(workspace, models)
    described = [
        move.model_dump(mode="json") | {key: today[move.model][key] for key in _TODAY}
        for move in moves
    ]
    value = {"status": "ok", "name": name, "champion": moves[-1].model, "moves": described}
    value["saw_purged_text"] = today[moves[-1].model]["saw_purged_text"]
    return Result(value, lambda: moves_view(name, moves, today, remark))
