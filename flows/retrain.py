from prefect import flow

from flows.flow import run_workflow
from tasks.retrain.report import Report
from tasks.workflows.retrain import Retraining, load_unattended


@flow
def retrain(recipe: str, overrides: list[str]) -> Report:
    return run_workflow(Retraining(load_unattended(recipe, overrides)))
