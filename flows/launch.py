"""Starts a workflow from the command or from Python. Prefect is imported only if it is needed."""

from contextlib import suppress

from flows.server import has_own_server, prefect_server
from tasks.core.workflow import Result, Workflow, WorkRemainsError, reuse_only
from tasks.engines import Engines


def launch(workflow: Workflow[Result], **request: object) -> Result:
    """Runs a workflow as a Prefect flow, whose run shows `request` as its parameters."""

    def on_server() -> Result:
        with prefect_server(meanwhile=workflow.slow_imports):
            from flows.flow import run_as_flow

            return run_as_flow(workflow, engines, request if has_own_server() else {})

    def unless_all_is_reused() -> Result:
        with suppress(WorkRemainsError):
            return workflow.run(reuse_only, engines)
        engines.start_ahead(workflow.engines_needed())
        return on_server()

    with Engines.of(workflow.recipe) as engines:
        if has_own_server():
            return on_server()
        # An embedded server forgets its runs, so a run that would only reuse is not worth one.
        # It starts under supervision, so that a retrain killed in those seconds is told of too.
        return workflow.supervised(unless_all_is_reused)
