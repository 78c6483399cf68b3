from prefect import flow

from danlu.recipe import load_recipe
from flows.stages import run_stages
from tasks.engines import Engines
from tasks.line import Line, Until
from tasks.outcomes import Outcome


@flow(name="danlu-line", persist_result=False)
def run_line(
    recipe: str, overrides: list[str] | None = None, until: Until = "evaluation"
) -> list[Outcome]:
    """Runs a recipe's stages, reusing what exists and resuming what was interrupted.

    Args:
        recipe: The path of the recipe, which is read afresh.
        overrides: Changes to it, each as a.b=value.
        until: The last stage to run.
    """
    line = Line(load_recipe(recipe, overrides or ()), until)
    line.open()
    with Engines.of(line.recipe) as engines:
        if line.needs_gpus():  # a pool that cannot train should not first cost a day of Dask
            engines.ray.check(line.workspace.store)
        outcomes = run_stages(line.runners, engines)
    line.close(outcomes)
    return outcomes
