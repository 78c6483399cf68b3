"""The one Prefect flow and the one task, which serve every workflow and every stage."""

import signal
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import cast
from uuid import UUID

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run
from prefect.states import Cancelled, State

from danlu import progress
from danlu.display.markdown import text
from danlu.errors import is_retryable
from danlu.lineage.openlineage import announce
from flows.pages import key_for, publish_ending, publish_stage
from flows.server import has_own_server
from tasks.core.runner import Outcome, Runner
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
            running.start_ahead(workflow.engines_needed())
            workflow.preflight(running)
            return workflow.run(lambda runner: run_stage(runner, running), running)

        result = workflow.supervised(work, is_called_off)
    if has_own_server():
        publish_ending(workflow.workspace, *workflow.ending(result))
    return result


CALLED_OFF = [StateType.CANCELLING, StateType.CANCELLED, StateType.PAUSED]
RETRY_GOES_ON = "Retry goes on from what was finished."

_SECONDS_BEFORE_RETRIES = [5.0, 30.0, 120.0]
_SECONDS_BETWEEN_UPDATES = 5
_LONGEST_SILENCE = 300  # seconds; the log of a long run thins out to this


def run_stage(runner: Runner, engines: Engines) -> Outcome:
    """Runs a stage as a task of the current flow. A refusal is raised."""
    kind, engines.workspace = runner.stage.kind, runner.workspace.store
    stage_task = _stage_task.with_options(
        name=kind,
        task_run_name=f"{kind}/{runner.stage.name}",
        # Whoever typed a command is there to see a fault, and to run it again.
        retries=len(_SECONDS_BEFORE_RETRIES) if _is_of_deployment() else 0,
    )
    result = stage_task(runner, engines)
    if isinstance(result, State):  # the task caught the signal, which is the flow's too
        raise TerminationSignal(signal.SIGTERM)
    return result


def stop_request() -> State[object] | None:
    """Returns the current flow run's state, if someone has cancelled or paused it."""
    with suppress(Exception), get_client(sync_client=True) as client:  # the server may be gone too
        run = client.read_flow_run(flow_run.id)
        return run.state if run.state_type in CALLED_OFF else None
    return None


def is_called_off() -> bool:
    return stop_request() is not None


def stopped_state(is_paused: bool) -> State[None]:
    """Returns the state of a stage that was stopped on request.

    It is final even for a pause, since the flow run resumes with task runs of its own.
    """
    if is_paused:
        return Cancelled(name="Paused", message="The run goes on from here when it resumes.")
    return Cancelled(message=RETRY_GOES_ON)


def _is_of_deployment() -> bool:
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def _is_worth_a_retry(_task: object, _run: object, state: State[object]) -> bool:
    return isinstance(state.data, BaseException) and is_retryable(state.data)


# Reuse is the workspace's business, so Prefect caches nothing and stores no result.
@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retry_delay_seconds=_SECONDS_BEFORE_RETRIES,
    retry_condition_fn=_is_worth_a_retry,
)
def _stage_task(runner: Runner, engines: Engines) -> Outcome | State[None]:
    try:
        return _materialise(runner, engines)
    except TerminationSignal:  # which Prefect would take for a crash
        if (request := stop_request()) is None:
            raise
        return stopped_state(request.is_paused())


def _materialise(runner: Runner, engines: Engines) -> Outcome:
    is_shown = has_own_server()  # nobody ever looks at an embedded one
    with progress.listening(PrefectListener()) if is_shown else nullcontext():
        outcome = runner.materialise(runner.inputs, engines, flow_run.id)
    verb = "Reused" if outcome.reused else "Built"
    get_run_logger().info("%s %s: %s", verb, outcome.artifact.ref, outcome.reason)
    if not outcome.reused and (destination := runner.stage.recipe.openlineage):
        announce(runner.workspace, outcome.artifact, destination)
    if is_shown:
        publish_stage(outcome, runner.workspace)
    return outcome.unless_refused()


@dataclass
class _Card:
    """A bar's progress artifact, once it has one. The times are `time.monotonic`'s."""

    started: float
    updated: float
    logged: float
    artifact: UUID | None = None


class PrefectListener:
    """Shows messages in the run's log, and bars both there and as progress artifacts.

    It listens for the task or the flow that makes it. A flow's leaves its tasks to their own.
    """

    def __init__(self) -> None:
        self._logger, self._context = get_run_logger(), copy_context()
        self._is_of_task = TaskRunContext.get() is not None
        self._cards: dict[progress.Bar, _Card] = {}

    @property
    def _is_addressed(self) -> bool:
        return self._is_of_task or TaskRunContext.get() is None

    def said(self, message: str) -> None:
        if self._is_addressed:
            self._logger.info("%s", message)

    def changed(self, bar: progress.Bar) -> None:
        if not (bar.total and self._is_addressed):
            return
        now = time.monotonic()
        card = self._cards.setdefault(bar, _Card(now, now, now))
        is_due = now - card.updated >= _SECONDS_BETWEEN_UPDATES and bar.completed < bar.total
        # Work that ends before its first update is due is shown only if it has figures to tell.
        if not (is_due or (bar.finished and (card.artifact or bar.detail))):
            return
        card.updated, percent = now, round(100 * bar.completed / bar.total, 1)
        line = f"{bar.title}: {bar.completed:,.0f} of {bar.total:,.0f} ({percent:g}%)"
        line = " · ".join(filter(None, [line, bar.detail]))
        if bar.finished or now - card.logged >= min((now - card.started) / 20, _LONGEST_SILENCE):
            card.logged = now
            self._logger.info("%s", line)
        with suppress(Exception):  # the work must outlast a server that is briefly away
            self._context.copy().run(_show, bar, card, percent, text(line))


def _show(bar: progress.Bar, card: _Card, percent: float, description: str) -> None:
    # Work that was cut short would seem to go on, and a bare 100% would only hide the pages.
    if bar.finished and (percent < 100 or not bar.detail):
        if card.artifact:
            with get_client(sync_client=True) as client:
                client.delete_artifact(card.artifact)
    elif card.artifact:
        update_progress_artifact(card.artifact, percent, description)
    else:
        created = create_progress_artifact(percent, key_for(bar.title), description)
        card.artifact = cast(UUID, created)  # a coroutine only in async code
