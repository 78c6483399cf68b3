from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from danlu.recipe import load_recipe
from danlu.storage.champions import champion
from danlu.workspace import Workspace
from danlu_cli.commands import Result
from danlu_cli.views.run import describe_outcomes, run_view
from flows.launch.line import launch_line
from tasks.line import Until


def call(arguments: Namespace) -> Result:
    return run_recipe(Path(arguments.recipe), arguments.overrides, arguments.until)


def run_recipe(recipe: Path, overrides: Sequence[str], until: Until = "evaluation") -> Result:
    loaded = load_recipe(recipe, overrides)
    outcomes = launch_line(recipe, overrides, until)
    workspace = loaded.workspace
    reigning = champion(Workspace(workspace), loaded.name)
    value = {"status": "ok", "workspace": workspace, "artifacts": describe_outcomes(outcomes)}
    return Result(value, lambda: run_view(outcomes, str(recipe), workspace, reigning))
