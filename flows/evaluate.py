from danlu.recipe import Recipe
from flows.flow import run_workflow
from tasks.core.runner import Outcome
from tasks.workflows.evaluate import Scoring


def score_on_tasks_of(recipe: Recipe, ref: str) -> list[Outcome]:
    return run_workflow(Scoring.on_tasks_of(recipe, ref))
