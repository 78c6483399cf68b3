"""Each form as a Prefect flow. Deployments name these, so a work pool can run them too.

`python -m flows.serving.entrypoints JOB RUN_ID` executes one run, as the dispatcher does.
"""

import inspect
import re
import sys
from collections.abc import Mapping
from uuid import UUID

from prefect import Flow, flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.engine import handle_engine_signals
from prefect.exceptions import Pause, TerminationSignal
from prefect.flow_engine import run_flow
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed, State

from danlu import progress
from danlu.errors import DanluError, InputError
from flows.flow import RETRY_GOES_ON, PrefectListener, stop_request
from flows.serving import forms
from flows.serving.forms import Form
from flows.serving.lookup import LookupForm
from tasks.core.runner import GateRefusedError

FORMS: dict[str, type[Form]] = {}  # by job

_RANDOM_NAME = re.compile(r"[a-z]+-[a-z]+|[A-Z][a-z]+-[A-Z][a-z]+")  # Prefect's, as brave-otter
_LONGEST_NAME = 80


def flow_name(form: type[Form]) -> str:
    return f"danlu-{form.job}"


def failed_state(error: DanluError) -> State[None]:
    if isinstance(error, GateRefusedError):
        return Failed(name="Refused", message=str(error))
    return Failed(name="Invalid" if isinstance(error, InputError) else "Failed", message=str(error))


def better_name(name: str, proposed: str) -> str:
    """Returns the name for a flow run. One that a person gave it stays."""
    if not _RANDOM_NAME.fullmatch(name):
        return name
    return proposed if len(proposed) <= _LONGEST_NAME else f"{proposed[: _LONGEST_NAME - 1]}…"


def _flow_of(form: type[Form]) -> Flow[..., State[None]]:
    def run(**parameters: object) -> State[None]:
        return _run(form, parameters)

    FORMS[form.job] = form
    vars(run)["__signature__"] = inspect.signature(form).replace(return_annotation=State)
    # Prefect's own validation would load any block that a parameter refers to.
    return flow(name=flow_name(form), persist_result=False, validate_parameters=False)(run)


def _run(form: type[Form], parameters: Mapping[str, object]) -> State[None]:
    try:
        filled = form.submitted(parameters)
        name = better_name(flow_run.name, f"{deployment.name}: {filled.title()}")
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(flow_run.id, name)
        with progress.listening(PrefectListener()):
            message = filled.run()
    except DanluError as error:
        get_run_logger().error("%s", error)
        return failed_state(error)
    except TerminationSignal:  # which Prefect would take for a crash
        if (request := stop_request()) is None:
            raise
        if request.is_paused():
            raise Pause(state=request) from None
        return Cancelled(message=RETRY_GOES_ON)
    get_run_logger().info("%s", message)
    return Completed(message=message)


def _execute(job: str, run_id: UUID) -> None:
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(run_id)
    with handle_engine_signals(run_id):
        # Asking for the result could unpickle one that the server points to.
        run_flow(globals()[job], run, return_type="state")


line = _flow_of(forms.LineForm)
corpus = _flow_of(forms.CorpusForm)
tokenizer = _flow_of(forms.TokenizerForm)
pretrain = _flow_of(forms.PretrainForm)
evaluate = _flow_of(forms.EvaluateForm)
finetune = _flow_of(forms.FinetuneForm)
embeddings = _flow_of(forms.EmbeddingsForm)
ablate = _flow_of(forms.AblateForm)
retrain = _flow_of(forms.RetrainForm)
lookup = _flow_of(LookupForm)

if __name__ == "__main__":
    _execute(sys.argv[1], UUID(sys.argv[2]))
