from prefect import flow

from danlu.errors import InputError
from danlu.recipe import Recipe
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from flows.stages import run_stages
from tasks.engines import Engines
from tasks.evaluation.stage import NamedModelEvaluation
from tasks.outcomes import Outcome
from tasks.runner import Runner
from tasks.scoring import Request, Scoring


@flow(name="danlu-evaluate", persist_result=False)
def score_model(request: Request) -> list[Outcome]:
    """Scores a ref, a folder or a hub model on tasks, repeating no job that has finished."""
    scoring = Scoring(request)
    scoring.open()
    with Engines.of(scoring.recipe) as engines:
        return run_stages(scoring.runners, engines)


def score_on_tasks_of(recipe: Recipe, ref: str) -> list[Outcome]:
    """Scores a model of the recipe's workspace on the recipe's tasks, within the current flow."""
    if not recipe.evaluate.tasks:
        raise InputError("the recipe has no tasks", "evaluate.tasks", "add one to score a model on")
    # Apart from the line's own evaluations, as those of `danlu evaluate` are.
    apart = recipe.model_copy(update={"name": f"{recipe.name[:70]}-scores"})
    workspace = Workspace(recipe.workspace)
    stage = NamedModelEvaluation(apart, workspace, ref)
    runner = Runner(stage, ChecksumMemo(workspace, recipe.name))
    with Engines.of(recipe) as engines:
        return run_stages([runner], engines)
