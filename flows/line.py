from prefect import flow

from danlu.recipe import load_recipe
from flows.flow import run_workflow
from tasks.core.runner import Outcome
from tasks.workflows.line import Line, Until


@flow
def run_line(recipe: str, overrides: list[str], until: Until) -> list[Outcome]:
    return run_workflow(Line(load_recipe(recipe, overrides), until))
