"""Runs a retrain from a command."""

from collections.abc import Sequence
from pathlib import Path

from danlu.recipe import load_recipe
from flows.server import has_own_server, prefect_server
from tasks.retraining.entry import as_one_retrain, retrain_without_work
from tasks.retraining.report import Report


def launch_retrain(recipe: Path, overrides: Sequence[str]) -> Report:
    loaded = load_recipe(recipe, overrides)

    def as_flow() -> Report:
        with prefect_server():
            from flows.retrain import retrain

            named = retrain.with_options(flow_run_name=f"retrain {loaded.name}")
            return named(str(recipe.absolute()), list(overrides))

    if has_own_server():
        return as_flow()
    # An embedded server forgets its runs, so a retrain with nothing to build is not worth one.
    # It starts under the lock, so that a kill in those seconds is told of too.
    return as_one_retrain(loaded, lambda: retrain_without_work(loaded) or as_flow())
