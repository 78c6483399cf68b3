from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from danlu.errors import InputError
from danlu_cli.commands import Result, chosen_workspace
from danlu_cli.views.draft import draft_view
from tasks.drafting.arguments import absolute
from tasks.drafting.draft import draft_recipe
from tasks.drafting.sources import DraftSource
from tasks.drafting.tasks import DraftTask
from tasks.drafting.text import recipe_text


def call(arguments: Namespace) -> Result:
    output = Path(absolute(arguments.output))
    if output.exists():
        raise InputError("this file is there already", str(output), "name another with --output")
    workspace = absolute(chosen_workspace(arguments) or str(output.with_name("workspace")))
    given = arguments.paths, arguments.task, arguments.overrides
    draft = draft_recipe(*given, arguments.name, workspace, output.parent)
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("x", encoding="utf-8") as file:
        file.write(recipe_text(draft))
    value = {
        "recipe": str(output),
        "name": draft.name,
        "sources": [_source(each) for each in draft.sources if each.formats],
        "left_out": [_source(each) for each in draft.sources if not each.formats],
        "tasks": [_task(each) for each in draft.tasks],
    }
    return Result(value, lambda: draft_view(draft, arguments.output))


def _source(source: DraftSource) -> dict[str, Any]:
    guessed = {guess.key: guess.values[0] for guess in source.guesses}
    return asdict(source) | {"keys": source.keys | guessed}


def _task(task: DraftTask) -> dict[str, Any]:
    guesses = [guess._asdict() for guess in task.account.guesses]
    entry = {"name": task.name, "kind": task.kind, "path": task.path}
    return entry | {"guesses": guesses, "read": task.account.as_json()}
