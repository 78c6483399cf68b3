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
from danlu.errors import InputError
from danlu.guest import as_guest
from danlu.recipe import Recipe, load_recipe, parse_recipe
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

Location = str | os.PathLike[str]
Overrides = Mapping[str, object] | Sequence[str]  # {"pretrain.steps": 500}, or as for --set
Texts = Location | Iterable[str | Mapping[str, object]]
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

    line = Line(_recipe(recipe, overrides), until)
    outcomes = launch(line, **_request(recipe, overrides), until=until)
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

    loaded = _recipe(recipe, overrides)
    if text:
        loaded = suited_to_its_start(loaded, Workspace(loaded.workspace))
        return {"stages": {}, "estimate": estimate_line(loaded, forecast(loaded, {}, _size(text)))}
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

    retraining = Retraining(_recipe(recipe, overrides))
    report = launch(retraining, **_request(recipe, overrides))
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

    named, listed = _model(model), [tasks] if isinstance(tasks, str) else list(tasks)
    if recipe is None and listed:
        changes = _as_set(overrides)
        scoring = Scoring.on_tasks(named, listed, mode, changes, _place(workspace), Path.cwd())
    elif recipe is not None and not (listed or mode or workspace):
        scoring = Scoring.on_tasks_of(_recipe(recipe, overrides), named)
    else:
        fix = "give `tasks`, or else a `recipe`, which has its own tasks, modes and workspace"
        raise InputError("it is not clear which tasks to score", "danlu.evaluate", fix)
    outcomes = launch(scoring, model=named, tasks=listed, mode=mode, overrides=_as_set(overrides))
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

    named, listed = _model(model), [tasks] if isinstance(tasks, str) else list(tasks)
    if recipe is None and listed:
        changes = _as_set(overrides)
        tuning = Finetuning.on_tasks(named, listed, changes, _place(workspace), Path.cwd())
    elif recipe is not None and not (listed or workspace):
        tuning = Finetuning.on_tasks_of(_recipe(recipe, overrides), named)
    else:
        fix = "give `tasks`, or else a `recipe`, which has its own tasks and workspace"
        raise InputError("it is not clear which tasks to learn", "danlu.finetune", fix)
    outcomes = launch(tuning, model=named, tasks=listed, overrides=_as_set(overrides))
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
            model=_model(model),
            file=_as_records(texts, Path(scratch)),
            output=f"{scratch}/rows.jsonl" if output is None else os.fspath(output),
            workspace=_place(workspace),
            folder=str(Path.cwd()),
            overrides=_as_set(overrides),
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
            model=_model(model),
            file=_as_file(sentences, Path(scratch)),
            output=f"{scratch}/vectors.npy" if output is None else os.fspath(output),
            workspace=_place(workspace),
            folder=str(Path.cwd()),
            overrides=_as_set(overrides),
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
    found = Workspace(_place(workspace))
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


def _recipe(recipe: Location | Recipe, overrides: Overrides) -> Recipe:
    """Validates a recipe of the caller's again, since `model_copy` checks nothing."""
    from danlu.recipe.loading import apply_override, parse_override

    if not isinstance(recipe, Recipe):
        return load_recipe(recipe, _as_set(overrides))
    given = recipe.model_dump(exclude_unset=True, warnings=False) | {"workspace": recipe.workspace}
    for override in _as_set(overrides):
        apply_override(given, *parse_override(override))
    return parse_recipe(given, Path.cwd())


def _as_set(overrides: Overrides) -> list[str]:
    """Overrides in the form of `--set`, whose values are YAML and so may be JSON."""
    if not isinstance(overrides, Mapping):
        return [overrides] if isinstance(overrides, str) else list(overrides)
    return [
        f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}"
        for key, value in overrides.items()
    ]


def _plain(value: Any) -> object:
    """A NumPy number as Python's, and a path or a date as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _request(recipe: Location | Recipe, overrides: Overrides) -> dict[str, object]:
    """The parameters that a flow run shows."""
    named = recipe.name if isinstance(recipe, Recipe) else str(Path(recipe).absolute())
    return {"recipe": named, "overrides": _as_set(overrides)}


def _place(workspace: Location | Workspace | Recipe | None) -> str:
    if isinstance(workspace, Recipe):
        return workspace.workspace
    if isinstance(workspace, Workspace):
        return workspace.store.url
    return os.fspath(workspace or os.environ.get("DANLU_WORKSPACE") or "workspace")


def _model(model: Location) -> str:
    """A `Path` always means a folder, though its text may look like a ref or a hub name."""
    return model if isinstance(model, str) else str(Path(model).expanduser().absolute())


def _as_file(sentences: Location | Iterable[str], scratch: Path) -> str:
    if isinstance(sentences, str | os.PathLike):
        return os.fspath(sentences)
    listed = list(sentences)
    if not listed or not all(isinstance(each, str) for each in listed):
        fix = "give a file, or a list of strings with at least one"
        raise InputError("these are not sentences", "danlu.embed", fix)
    (file := scratch / "sentences.json").write_text(json.dumps(listed), "utf-8")
    return str(file)


def _as_records(texts: Texts, scratch: Path) -> str:
    if isinstance(texts, str | os.PathLike):
        return os.fspath(texts)
    if hasattr(texts, "columns"):  # a data frame, which would give the names of its columns
        fix = "give one column, or frame.to_dict('records')"
        raise InputError("a table is not a list of texts", "danlu.predict", fix)
    with (file := scratch / "texts.jsonl").open("w") as lines:
        for each in texts:
            if not isinstance(each, str | Mapping):
                fix = "give a file, or strings, or mappings such as {'text': …, 'text_pair': …}"
                raise InputError(f"{each!r:.40} is not a text", "danlu.predict", fix)
            record = {"text": each} if isinstance(each, str) else dict(each)
            print(json.dumps(record, default=_plain), file=lines)
    return str(file)


def _size(text: int | str) -> int:
    from pydantic import TypeAdapter, ValidationError

    from danlu.recipe.base import Amount

    try:
        return TypeAdapter[int](Amount).validate_python(text)
    except ValidationError:
        fix = "write it as 500MB or 160GB"
        raise InputError(f"`{text}` is not a size", "--text", fix) from None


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
