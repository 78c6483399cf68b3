from prefect import flow

from danlu.recipe.studies import Scale
from flows.flow import run_workflow
from tasks.core.runner import Outcome
from tasks.workflows.ablate import Experiment


@flow
def ablate(
    recipe: str, study: str, overrides: list[str], scale: Scale, seeds: int | None
) -> list[Outcome]:
    return run_workflow(Experiment(recipe, study, overrides, scale, seeds))
