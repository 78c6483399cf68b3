"""Each form as a Prefect flow. Deployments name these, so a work pool can run them too."""

import inspect
import re
from typing import Any

from prefect import Flow, flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.exceptions import Pause, TerminationSignal
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed, State
from pydantic import ValidationError

from danlu import progress
from danlu.errors import DanluError, InputError
from flows.listener import PrefectListener
from flows.serving import forms
from flows.serving.forms import Form
from flows.serving.lookup import LookupForm
from flows.serving.served import standing_overrides
from tasks.core.runner import GateRefusedError

FORMS: dict[str, type[Form]] = {}
CANCELLED = "Retry goes on from what was finished."

_RANDOM_NAME = re.compile(r"[a-z]+-[a-z]+|[A-Z][a-z]+-[A-Z][a-z]+")  # Prefect's, as brave-otter
_LONGEST_NAME = 80


def flow_name(form: type[Form]) -> str:
    return f"danlu-{form.job}"


def _flow_of(form: type[Form]) -> Flow[..., State[Any]]:
    def run(**parameters: Any) -> State[Any]:
        return _run(form, parameters)

    FORMS[form.job] = form
    vars(run)["__signature__"] = inspect.signature(form).replace(return_annotation=State)
    # Prefect's own validation would load any block that a parameter refers to.
    return flow(name=flow_name(form), persist_result=False, validate_parameters=False)(run)


def _run(form: type[Form], parameters: dict[str, Any]) -> State[Any]:
    try:
        filled = _filled(form, parameters)
        standing_overrides(filled.recipe)
        _rename_run(f"{deployment.name}: {filled.title()}")
        with progress.listening(PrefectListener()):
            told = filled.run()
    except DanluError as error:
        get_run_logger().error("%s", error)
        return Failed(name=_state_name(error), message=str(error))
    except TerminationSignal:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(flow_run.id).state
        if state and state.is_paused():
            raise Pause(state=state) from None
        if state and (state.is_cancelling() or state.is_cancelled()):
            return Cancelled(message=CANCELLED)
        raise
    get_run_logger().info("%s", told)
    return Completed(message=told)


def _filled(form: type[Form], parameters: dict[str, Any]) -> Form:
    try:
        return form.model_validate(parameters)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(problem["msg"], ".".join(map(str, problem["loc"]))) from None


def _state_name(error: DanluError) -> str:
    if isinstance(error, GateRefusedError):
        return "Refused"
    return "Invalid" if isinstance(error, InputError) else "Failed"


def _rename_run(name: str) -> None:
    if _RANDOM_NAME.fullmatch(flow_run.name):
        with get_client(sync_client=True) as client:
            cut = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
            client.set_flow_run_name(flow_run.id, cut)


line = _flow_of(forms.LineForm)
corpus = _flow_of(forms.CorpusForm)
tokenizer = _flow_of(forms.TokenizerForm)
pretrain = _flow_of(forms.PretrainForm)
evaluate = _flow_of(forms.EvaluateForm)
embeddings = _flow_of(forms.EmbeddingsForm)
ablate = _flow_of(forms.AblateForm)
retrain = _flow_of(forms.RetrainForm)
lookup = _flow_of(LookupForm)
