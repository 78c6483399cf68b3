"""MLflow tracking: a run for each model, with its settings, curves, scores and refs.

The workspace stays the record. So a fault of MLflow's never stops a workflow, and the next one
that builds or reuses the same artifacts sends what is missing. No document's text is sent.
"""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from danlu import progress
from danlu.formats.model import HISTORY
from danlu.formats.verdict import read_verdict
from danlu.storage import Artifact, Registry, digest_of
from danlu.wording import dotted

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_URI = "MLFLOW_TRACKING_URI"
_JUDGES = ("evaluation", "verdict")  # the kinds whose figures go on their model's run
# MLflow's own defaults would hold a workflow for minutes when the server is away.
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}

_lock = threading.Lock()

Point = tuple[str, float, int]  # a metric's name, its value and the step


class Tracker:
    """Sends one workflow's artifacts as they come, if MLFLOW_TRACKING_URI is set."""

    def __init__(self, workspace: Registry, line: str) -> None:
        self._line = line
        self._workspace, self._is_on = workspace, bool(os.environ.get(_URI))

    def record(self, artifact: Artifact) -> None:
        if not self._is_on or artifact.ref.kind not in ("model", *_JUDGES):
            return
        if not find_spec("mlflow"):
            self._give_up(f"{_URI} is set, but it needs `pip install 'danlu[mlflow]'`")
            return
        try:
            model = self._model_of(artifact)
            with _lock:  # the variants of a study end side by side, and share an experiment
                run = self._run_of(model)
            self._send(model, run, 0)
            if artifact is not model:
                self._send(artifact, run, model.metrics.get("steps", 0))
        except Exception as error:
            # Not its message, which can quote an address with a password in it.
            code = getattr(error, "error_code", type(error).__name__)
            self._give_up(f"{_URI} did not take {artifact.ref} ({code}). A rerun sends it again")

    def _give_up(self, cause: str) -> None:
        self._is_on = False
        progress.say(f"Nothing more goes to MLflow in this run: {cause}.")

    @cached_property
    def _client(self) -> "MlflowClient":
        for name, value in (_PATIENCE | {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}).items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        return MlflowClient(os.environ[_URI])

    def _model_of(self, artifact: Artifact) -> Artifact:
        if artifact.ref.kind == "model":
            return artifact
        inputs = artifact.manifest.inputs
        return self._workspace.get(
            (inputs.get("model") or inputs.get("finetuned") or inputs["pretrained"]).ref
        )

    def _run_of(self, model: Artifact) -> "Run":
        is_variant = model.ref.name.startswith(f"{self._line}.")  # of a study of the line
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or (
            self._line if is_variant else model.ref.name
        )
        found = self._client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else self._client.create_experiment(name)
        # Refs repeat between workspaces, but the folder of an attempt does not.
        identity = digest_of(str(model.ref), model.manifest.folder)
        for run in self._client.search_runs([experiment], f"tags.`danlu.id` = '{identity}'"):
            return run
        began = _milliseconds(model) - round(1000 * model.manifest.seconds)
        return self._client.create_run(experiment, began, {"danlu.id": identity}, str(model.ref))

    def _send(self, artifact: Artifact, run: "Run", step: int) -> None:
        from mlflow.entities import Metric, Param, RunTag

        tags = self._tags(artifact)
        if tags.items() <= run.data.tags.items():
            return
        is_model, at = artifact.ref.kind not in _JUDGES, _milliseconds(artifact)
        points = _curves(artifact) if is_model else _scores(artifact, step)
        metrics = [Metric(_key(name), value, at, step) for name, value, step in points]
        settings = dotted(artifact.manifest.settings) if is_model else ()
        params = [Param(_key(name), str(value)) for name, value in settings if value is not None]
        self._client.log_batch(run.info.run_id, metrics, params, synchronous=True)
        if is_model:
            status = "FAILED" if artifact.status == "refused" else "FINISHED"
            self._client.set_terminated(run.info.run_id, status, at)
        # Last, since they mark it as sent.
        marks = [RunTag(name, value) for name, value in tags.items()]
        self._client.log_batch(run.info.run_id, tags=marks, synchronous=True)

    def _tags(self, artifact: Artifact) -> dict[str, str]:
        kind = artifact.ref.kind
        tags = {kind: str(artifact.ref), f"{kind}.gate": artifact.status}
        if kind == "verdict":
            tags["verdict.answer"] = read_verdict(artifact).answer
        elif kind not in _JUDGES:
            tags = self._inputs(artifact) | tags | {"workspace": self._workspace.store.url}
        return {f"danlu.{name}": value for name, value in tags.items()}

    def _inputs(self, artifact: Artifact) -> dict[str, str]:
        """The refs that it was made from, by role, back to its corpus."""
        direct = {role: each.ref for role, each in artifact.manifest.inputs.items()}
        data = (self._workspace.get(direct[role]) for role in ("mix", "tokens") if role in direct)
        return {role: ref for each in data for role, ref in self._inputs(each).items()} | direct


def _curves(model: Artifact) -> Iterator[Point]:
    history = model.store.read(HISTORY) if HISTORY in model.manifest.files else b""
    for row in map(json.loads, history.splitlines()):
        step = row.pop("step")
        yield from _figures(row, "", step)


def _scores(judge: Artifact, step: int) -> Iterator[Point]:
    if judge.ref.kind == "verdict":
        gains = {each.name: each.gain for each in read_verdict(judge).comparisons}
        yield from _figures(gains, "gain/", step)
        return
    losses = {name: judge.metrics.get(name) for name in ("loss", "perplexity")}
    yield from _figures(losses, "evaluation/", step)
    for task, scores in judge.metrics.get("tasks", {}).items():
        yield from _figures(scores, f"{task}/", step)


def _figures(values: Mapping[str, object], prefix: str, step: int) -> Iterator[Point]:
    for name, value in values.items():
        if isinstance(value, int | float):
            yield prefix + name, value, step


def _key(name: str) -> str:
    """MLflow refuses other signs in a name, such as the @ of `ndcg@10`."""
    return re.sub(r"[^\w./ -]", "_", name)


def _milliseconds(artifact: Artifact) -> int:
    return round(1000 * artifact.manifest.created.timestamp())
