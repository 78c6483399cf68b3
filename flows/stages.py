"""The one Prefect task that serves every stage."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import State

from danlu import progress
from danlu.errors import is_retryable
from danlu.lineage.openlineage import announce
from flows.listener import PrefectListener
from flows.pages.publishing import publish_stage
from flows.server import has_own_server
from tasks.core.runner import GateRefusedError, Outcome, Runner
from tasks.engines import Engines

_SECONDS_BEFORE_RETRIES = [5.0, 30.0, 120.0]


def run_stages(
    runners: Sequence[Runner], engines: Engines, earlier: Sequence[Outcome] = ()
) -> list[Outcome]:
    """Runs each stage as a task of the current flow, and stops at the first refusal.

    The stages may build on `earlier` outcomes, which are not returned again.
    """
    outcomes = list(earlier)
    for runner in runners:
        kind, engines.workspace = runner.stage.kind, runner.workspace.store
        stage = _run_stage.with_options(
            name=kind,
            task_run_name=f"{kind}/{runner.stage.name}",
            # Whoever typed a command is there to see a fault, and to run it again.
            retries=len(_SECONDS_BEFORE_RETRIES) if _is_of_deployment() else 0,
        )
        outcomes.append(stage(runner, list(outcomes), engines))
    return outcomes[len(earlier) :]


def _is_of_deployment() -> bool:
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def _fault_may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, BaseException) and is_retryable(state.data)


# Reuse is the workspace's business, so Prefect caches nothing and stores no result.
@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retry_delay_seconds=_SECONDS_BEFORE_RETRIES,
    retry_condition_fn=_fault_may_pass,
)
def _run_stage(runner: Runner, earlier: Sequence[Outcome], engines: Engines) -> Outcome:
    artifacts = {each.artifact.ref.kind: each.artifact for each in earlier}
    is_shown = has_own_server()  # nobody ever looks at an embedded one
    with progress.listening(PrefectListener()) if is_shown else nullcontext():
        outcome = runner.materialise(runner.inputs_among(artifacts), engines, flow_run.id)
    verb = "Reused" if outcome.reused else "Built"
    get_run_logger().info("%s %s: %s", verb, outcome.artifact.ref, outcome.reason)
    if not outcome.reused and (destination := runner.stage.recipe.openlineage):
        announce(runner.workspace, outcome.artifact, destination)
    if is_shown:
        publish_stage(outcome, runner.workspace)
    if outcome.artifact.status == "refused":
        raise GateRefusedError([*earlier, outcome])
    return outcome
