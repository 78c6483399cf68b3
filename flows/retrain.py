from contextlib import suppress

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import StateType
from prefect.runtime import flow_run

from flows.stages import run_stages
from tasks.engines import Engines
from tasks.retraining.entry import load_unattended, retrain_once
from tasks.retraining.report import Report

CALLED_OFF = [StateType.CANCELLING, StateType.CANCELLED, StateType.PAUSED]


@flow(name="danlu-retrain", persist_result=False)
def retrain(recipe: str, overrides: list[str] | None = None) -> Report:
    """Trains on what the champion has not seen, and promotes the result if it proves better.

    Args:
        recipe: The path of the recipe, which is read afresh.
        overrides: Changes to it, each as a.b=value.
    """
    loaded = load_unattended(recipe, overrides or ())
    with Engines.of(loaded) as engines:
        return retrain_once(
            loaded, lambda runner: run_stages([runner], engines)[-1], _is_called_off
        )


def _is_called_off() -> bool:
    with suppress(Exception), get_client(sync_client=True) as client:  # the server may be gone too
        return client.read_flow_run(flow_run.id).state_type in CALLED_OFF
    return False
