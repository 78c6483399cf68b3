"""The one Prefect flow, which serves every workflow."""

from collections.abc import Mapping

from prefect import flow

from flows.pages import publish_ending
from flows.server import has_own_server
from flows.stages import is_called_off, run_stage
from tasks.core.workflow import Result, Workflow
from tasks.engines import Engines


def run_as_flow(
    workflow: Workflow[Result], engines: Engines, request: Mapping[str, object]
) -> Result:
    """Runs a workflow in a flow run of its own. `request` is only for the run's page."""

    @flow(
        name=f"danlu-{workflow.job}",
        flow_run_name=lambda: workflow.title,
        description=type(workflow).__doc__,
        persist_result=False,
        validate_parameters=False,
    )
    def run(**request: object) -> Result:
        return run_workflow(workflow, engines)

    return run(**request)


def run_workflow(workflow: Workflow[Result], engines: Engines | None = None) -> Result:
    """Runs each stage as a task of the current flow run, and ends the engines before that ends."""
    with engines or Engines.of(workflow.recipe) as running:

        def work() -> Result:
            workflow.preflight(running)
            return workflow.run(lambda runner: run_stage(runner, running), running)

        result = workflow.supervised(work, is_called_off)
    if has_own_server():
        publish_ending(workflow.workspace, *workflow.ending(result))
    return result
