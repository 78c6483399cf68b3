"""The Python API. The commands of the same names call these functions, and print what they return.

This is the one module of `danlu` that stands above `flows`, and nothing below imports it. Each
function imports what it needs, so that one call does not pay for all the others.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from danlu import progress
from danlu.arguments import (
    Location,
    Overrides,
    Texts,
    as_set,
    model_name,
    recipe_of,
    records_file,
    run_parameters,
    sentences_file,
    size_of,
    workspace_url,
)
from danlu.errors import InputError
from danlu.guest import as_guest
from danlu.recipe import Recipe
from danlu.recipe.embeddings import Pooling
from danlu.workspace import Workspace

if TYPE_CHECKING:
    import numpy as np

    from tasks.core.runner import Outcome
    from tasks.core.workflow import Step
    from tasks.retrain.report import Report
    from tasks.workflows.embed import Embedded
    from tasks.workflows.line import Until
    from tasks.workflows.predict import Predicted

Detail = TypeVar("Detail")


class Summary(dict[str, Any], Generic[Detail]):
    """What the command prints with `--json`. `detail` is the workflow's own result."""

    def __init__(self, value: Mapping[str, Any], workspace: Workspace, detail: Detail) -> None:
        super().__init__(value)
        self.workspace, self.detail = workspace, detail


@as_guest()
def run(
    recipe: Location | Recipe, until: "Until" = "evaluation", *, overrides: Overrides = ()
) -> "Summary[list[Outcome]]":
    """Runs a recipe's stages up to `until`, reusing what exists and resuming what was begun."""
    from flows.launch import launch
    from tasks.core.runner import describe_outcomes
    from tasks.workflows.line import Line

    line = Line(recipe_of(recipe, overrides), until)
    outcomes = launch(line, **run_parameters(recipe, overrides), until=until)
    value = {"workspace": line.recipe.workspace, "artifacts": describe_outcomes(outcomes)}
    return Summary({"status": "ok"} | value, line.workspace, outcomes)


@as_guest()
def plan(
    recipe: Location | Recipe,
    until: "Until" = "evaluation",
    *,
    overrides: Overrides = (),
    retrain: bool = False,
    text: int | str | None = None,
) -> dict[str, Any]:
    """Says what a run, or a retrain, would reuse or build, and why. It writes nothing.

    With `text`, a size such as "160GB", it only estimates a run on that much text.
    """
    from tasks.model.start import suited_to_its_start
    from tasks.workflows.forecast import estimate_line, forecast
    from tasks.workflows.line import Line
    from tasks.workflows.retrain import Retraining

    loaded = recipe_of(recipe, overrides)
    if text:
        loaded = suited_to_its_start(loaded, Workspace(loaded.workspace))
        return {
            "stages": {},
            "estimate": estimate_line(loaded, forecast(loaded, {}, size_of(text))),
        }
    if retrain:
        steps, ending = Retraining(loaded).rehearse()
        return {"stages": _describe_steps(steps), "message": ending}
    line = Line(loaded, until)
    steps, estimate = line.plan(), None
    if any(step.kind == "model" and step.action == "build" for step in steps):
        built = {step.kind: step.artifact for step in steps if step.artifact}
        estimate = estimate_line(line.recipe, forecast(line.recipe, built))
    return {"stages": _describe_steps(steps), "estimate": estimate}


@as_guest()
def retrain(recipe: Location | Recipe, *, overrides: Overrides = ()) -> "Summary[Report]":
    """Trains on what the champion has not seen, and promotes the result if it proves better."""
    from flows.launch import launch
    from tasks.core.runner import describe_outcomes
    from tasks.workflows.retrain import Retraining

    retraining = Retraining(recipe_of(recipe, overrides))
    report = launch(retraining, **run_parameters(recipe, overrides))
    value = {"status": "ok", **report.summary(), "artifacts": describe_outcomes(report.outcomes)}
    return Summary(value, retraining.workspace, report)


@as_guest()
def evaluate(
    model: Location,
    tasks: str | Sequence[str] = (),
    *,
    recipe: Location | Recipe | None = None,
    mode: Literal["as-is", "probe"] | None = None,
    overrides: Overrides = (),
    workspace: Location | Workspace | None = None,
) -> "Summary[list[Outcome]]":
    """Scores a ref, a folder or a hub model, fine-tuning it where a task needs that.

    Give `tasks`, each as "KIND:PATH", or else a `recipe`, whose tasks and workspace are used.
    """
    from flows.launch import launch
    from tasks.workflows.evaluate import Scoring

    named, listed = model_name(model), [tasks] if isinstance(tasks, str) else list(tasks)
    if recipe is None and listed:
        changes = as_set(overrides)
        scoring = Scoring.on_tasks(
            named, listed, mode, changes, workspace_url(workspace), Path.cwd()
        )
    elif recipe is not None and not (listed or mode or workspace):
        scoring = Scoring.on_tasks_of(recipe_of(recipe, overrides), named)
    else:
        fix = "give `tasks`, or else a `recipe`, which has its own tasks, modes and workspace"
        raise InputError("it is not clear which tasks to score", "danlu.evaluate", fix)
    outcomes = launch(scoring, model=named, tasks=listed, mode=mode, overrides=as_set(overrides))
    evaluation = outcomes[-1].artifact
    value = {
        "status": "ok",
        "ref": str(evaluation.ref),
        "reused": outcomes[-1].reused,
        "predictions": evaluation.store.locate("predictions"),
    }
    return Summary(value | evaluation.metrics, scoring.workspace, outcomes)


@as_guest()
def finetune(
    model: Location,
    tasks: str | Sequence[str] = (),
    *,
    recipe: Location | Recipe | None = None,
    overrides: Overrides = (),
    workspace: Location | Workspace | None = None,
) -> "Summary[list[Outcome]]":
    """Fine-tunes a ref, a folder or a hub model on each task, and keeps it as `finetuned/NAME@N`.

    Give `tasks`, each as "NAME=KIND:PATH", or else a `recipe`, whose tasks and workspace are used.
    """
    from flows.launch import launch
    from tasks.workflows.finetune import Finetuning

    named, listed = model_name(model), [tasks] if isinstance(tasks, str) else list(tasks)
    if recipe is None and listed:
        changes = as_set(overrides)
        tuning = Finetuning.on_tasks(named, listed, changes, workspace_url(workspace), Path.cwd())
    elif recipe is not None and not (listed or workspace):
        tuning = Finetuning.on_tasks_of(recipe_of(recipe, overrides), named)
    else:
        fix = "give `tasks`, or else a `recipe`, which has its own tasks and workspace"
        raise InputError("it is not clear which tasks to learn", "danlu.finetune", fix)
    outcomes = launch(tuning, model=named, tasks=listed, overrides=as_set(overrides))
    tuned = [each for each in outcomes if each.artifact.ref.kind == "finetuned"]
    value: dict[str, Any] = {
        "status": "ok",
        "ref": str(tuned[0].artifact.ref),
        "refs": [str(each.artifact.ref) for each in tuned],
        "reused": all(each.reused for each in tuned),
    }
    for key in ("tasks", "details"):
        value[key] = {k: v for each in tuned for k, v in each.artifact.metrics[key].items()}
    return Summary(value, tuning.workspace, outcomes)


class PredictOptions(TypedDict, total=False):
    """The options of `danlu predict`, which docs/shipping.md describes."""

    text_field: str | None
    pair_field: str | None
    max_length: int | None


@overload
def predict(
    model: Location,
    texts: Texts,
    output: None = None,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[PredictOptions],
) -> list[dict[str, Any]]: ...
@overload
def predict(
    model: Location,
    texts: Texts,
    output: Location,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[PredictOptions],
) -> "Summary[Predicted]": ...
@as_guest()
def predict(
    model: Location,
    texts: Texts,
    output: Location | None = None,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[PredictOptions],
) -> "list[dict[str, Any]] | Summary[Predicted]":
    """Returns a prediction for each record of a file, or each string or mapping of a list.

    With `output`, a .jsonl file, it writes them there and returns a summary.
    """
    from flows.launch import launch
    from tasks.workflows.predict import Prediction, Request

    with tempfile.TemporaryDirectory(prefix="danlu-") as scratch:
        request = Request(
            model=model_name(model),
            file=records_file(texts, Path(scratch)),
            output=f"{scratch}/rows.jsonl" if output is None else os.fspath(output),
            workspace=workspace_url(workspace),
            folder=str(Path.cwd()),
            overrides=as_set(overrides),
            **options,
        )
        prediction = Prediction(request)
        predicted = launch(prediction, **asdict(request))
        if output is None:
            return [*map(json.loads, Path(predicted.written.path).read_bytes().splitlines())]
    value = {"status": "ok", **asdict(predicted.written), "model": predicted.model}
    value |= {"columns": predicted.columns, "max_length": predicted.head.max_length}
    return Summary(value, prediction.workspace, predicted)


class EmbedOptions(TypedDict, total=False):
    """The options of `danlu embed`, which docs/embeddings.md describes."""

    text_field: str | None
    pooling: Pooling | None
    max_length: int | None
    prompt: str | None
    prompt_name: str | None
    calibration: Literal["flow", "whitening", "none"] | None
    fit_on: str | None


@overload
def embed(
    model: Location,
    sentences: Location | Iterable[str],
    output: None = None,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[EmbedOptions],
) -> "np.ndarray": ...
@overload
def embed(
    model: Location,
    sentences: Location | Iterable[str],
    output: Location,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[EmbedOptions],
) -> "Summary[Embedded]": ...
@as_guest()
def embed(
    model: Location,
    sentences: Location | Iterable[str],
    output: Location | None = None,
    *,
    overrides: Overrides = (),
    workspace: Location | Workspace | Recipe | None = None,
    **options: Unpack[EmbedOptions],
) -> "np.ndarray | Summary[Embedded]":
    """Returns an array with a row for each sentence of a file, or of a list, in order.

    With `output`, a .npy, .jsonl or .parquet file, it writes them there and returns a summary.
    A corpus's ref may stand for the file, and its documents then go by their ids.
    """
    import numpy as np

    from flows.launch import launch
    from tasks.core.runner import describe_outcomes
    from tasks.workflows.embed import Embedding, Request

    with tempfile.TemporaryDirectory(prefix="danlu-") as scratch:
        request = Request(
            model=model_name(model),
            file=sentences_file(sentences, Path(scratch)),
            output=f"{scratch}/vectors.npy" if output is None else os.fspath(output),
            workspace=workspace_url(workspace),
            folder=str(Path.cwd()),
            overrides=as_set(overrides),
            **options,
        )
        embedding = Embedding(request)
        embedded = launch(embedding, **asdict(request))
        if output is None:
            return np.asarray(np.load(embedded.vectors.path))
    value = {
        "status": "ok",
        **asdict(embedded.vectors),
        "encoder": embedded.encoder,
        **embedded.description.model_dump(include={"pooling", "calibration"}),
        "prompt": embedded.prompt,
        "artifacts": describe_outcomes(embedded.outcomes),
    }
    return Summary(value, embedding.workspace, embedded)


@as_guest()
def export(
    ref: str,
    path: Location,
    *,
    dropped: bool = False,
    force: bool = False,
    format: Literal["transformers", "onnx"] = "transformers",
    int8: bool = False,
    task: str | None = None,
    workspace: Location | Workspace | Recipe | None = None,
) -> dict[str, Any]:
    """Writes a model or a tokenizer as a Hugging Face folder, or a corpus as JSON Lines.

    A model may also be written for ONNX Runtime. In `int8` it is scored anew, on its own task or
    on the `task` given as "KIND:PATH".
    """
    from danlu.exporting import export as write
    from danlu.lineage.marks import marks_of, warnings

    if format not in ("transformers", "onnx"):
        raise InputError(f"`{format}` is not a format", "--format", "write transformers or onnx")
    if (int8 and format != "onnx") or (task and not int8):
        raise InputError("--task is for --int8, which is for --format onnx", fix="give those too")
    if "://" in os.fspath(path):
        raise InputError("an export goes to a local path", os.fspath(path))
    found = Workspace(workspace_url(workspace))
    if not found.exists:
        fix = "give --workspace or set DANLU_WORKSPACE; `danlu run` makes one"
        raise InputError("there is no workspace here", found.store.url, fix)
    artifact, target = found.get(ref), Path(path).expanduser().resolve()
    marks = marks_of(found, artifact)
    for warning in warnings(str(artifact.ref), marks):
        progress.say(f"Warning: {warning}")
    checked: dict[str, Any] = {}
    if format == "onnx":
        from tasks.finetuned.onnx import OnnxExport

        onnx = OnnxExport(found, artifact, int8, task, checked)
        count = write(artifact, target, dropped, force, marks, onnx.convert)
    else:
        count = write(artifact, target, dropped, force, marks)
    unit = "records" if artifact.ref.kind == "corpus" else "files"
    return {"ref": str(artifact.ref), "path": str(target), unit: count, **marks, **checked}


def _describe_steps(steps: "Sequence[Step]") -> dict[str, Any]:
    return {
        step.kind: {
            "action": step.action,
            "reason": step.reason,
            "ref": str(step.artifact.ref) if step.artifact else None,
            "outlook": step.outlook or None,
        }
        for step in steps
    }
