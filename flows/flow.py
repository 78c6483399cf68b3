"""The one Prefect flow, which serves every workflow."""

from collections.abc import Mapping
from contextlib import suppress

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.runtime import flow_run

from flows.stages import run_stages
from tasks.core.workflow import Result, Workflow
from tasks.engines import Engines

CALLED_OFF = [StateType.CANCELLING, StateType.CANCELLED, StateType.PAUSED]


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
            return workflow.run(lambda runner: run_stages([runner], running)[-1], running)

        return workflow.supervised(work, _is_called_off)


def _is_called_off() -> bool:
    with suppress(Exception), get_client(sync_client=True) as client:  # the server may be gone too
        return client.read_flow_run(flow_run.id).state_type in CALLED_OFF
    return False
