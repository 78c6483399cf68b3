"""Predicting for a file: an import, unless the model can be read as it is, then the rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from danlu import progress
from danlu.errors import InputError
from danlu.formats.finetuned import KEY, Head
from danlu.formats.model import ONNX_FILE
from danlu.formats.pipeline import read_pipeline
from danlu.io.compression import uncompressed_name
from danlu.io.locations import is_url
from danlu.io.store import Store
from danlu.recipe.shorthand import recipe_without_corpus
from danlu.wording import counted
from ray_train.architectures import usable_positions
from tasks.core.models import (
    USABLE,
    accepted_model,
    is_folder,
    is_ref,
    locate_model,
    name_of,
    warn_about,
)
from tasks.core.runner import Outcome
from tasks.core.workflow import Pass, Workflow
from tasks.downstream.model import ModelFolder
from tasks.engines import Engine, Engines
from tasks.finetuned.inputs import InputFile
from tasks.finetuned.predicting import Written, uses_ray, write_predictions
from tasks.pretrained.stage import ImportStage
from tasks.workflows.embed import locate, one_file


@dataclass(frozen=True)
class Request:
    """What to predict for, and how. The fields are the options of `danlu predict`."""

    model: str
    file: str
    output: str
    workspace: str
    folder: str  # where relative paths start
    text_field: str | None = None
    pair_field: str | None = None
    max_length: int | None = None
    overrides: Sequence[str] = ()


@dataclass(frozen=True)
class Predicted:
    outcomes: list[Outcome]
    model: str  # its ref, or the folder of an export
    head: Head
    columns: list[str]
    written: Written


class Prediction(Workflow[Predicted]):
    """Writes a model's prediction for each record of a file, in order."""

    job = "predict"

    def __init__(self, request: Request) -> None:
        self._request, model = request, locate_model(request.model, Path(request.folder))
        self._file = one_file(locate(request.file, request.folder))
        self._output = _output_path(locate(request.output, request.folder), self._file)
        given = {"name": name_of(model.partition("@")[0]), "workspace": request.workspace}
        super().__init__(recipe_without_corpus(given, request.overrides, Path(request.folder)))
        self._ready: tuple[str, ModelFolder] | None = None
        if is_ref(model):
            artifact = accepted_model(self.workspace, model, "MODEL", USABLE)
            warn_about(self.workspace, artifact)
            self._ready = str(artifact.ref), ModelFolder.of(artifact)
        elif self.recipe.compute.ray == "local" and _is_export(model):
            self._ready = model, ModelFolder(url=model)
        else:
            self.runners = [self.runner(ImportStage(self.recipe, self.workspace, model))]

    def open(self) -> None:
        """A workspace may be one that can only be read, and an export needs none."""
        if self.runners:
            super().open()

    def engines_needed(self) -> set[Engine]:
        return {"ray"} if uses_ray(Engines.of(self.recipe)) else set()

    def finish(self, made: Pass, engines: Engines) -> Predicted:
        name, model = self._ready or (
            str(made.outcomes[0].artifact.ref),
            ModelFolder.of(made.outcomes[0].artifact),
        )
        head, request = self._head_of(model.store / model.folder, name), self._request
        inputs = InputFile(self._file, head, (request.text_field, request.pair_field))
        written = write_predictions(
            model, head, inputs.parts(), self._output, self.workspace.store, engines
        )
        if written.truncated:
            told = f"{counted(written.truncated, 'text')} had more than the model reads"
            progress.say(f"Warning: {told}, and only the start counts. Each row says `truncated`.")
        return Predicted(made.outcomes, name, head, inputs.columns, written)

    def _head_of(self, folder: Store, name: str) -> Head:
        config = folder.read_json("config.json")
        if not (head := Head.of(config)):
            fix = "give it one with `danlu finetune`"
            if read_pipeline(folder):
                fix = "it is an embedder, so use `danlu embed`"
            raise InputError(f"{name} has no head to predict with", "MODEL", fix)
        most, given = usable_positions(config), self._request.max_length
        if given is not None and not 16 <= given <= most:
            raise InputError(f"this model reads from 16 to {most} tokens", "--max-length")
        usual = min(384, most) if head.kind == "squad" else most
        return head.model_copy(update={"max_length": given or head.max_length or usual})


def _is_export(model: str) -> bool:
    """Whether a local folder needs no import: it has no pickle, and says how it was trained."""
    if not is_folder(model) or is_url(model) or not (folder := Store(model)).exists("config.json"):
        return False
    with suppress(ValueError):
        return (folder.exists(ONNX_FILE) and not folder.exists("model.safetensors")) or (
            KEY in folder.read_json("config.json") and folder.exists("model.safetensors")
        )
    return False


def default_output(file: str) -> str:
    found = one_file(locate(file, str(Path.cwd())))
    return f"{PurePosixPath(uncompressed_name(found)).stem}.predictions.jsonl"


def _output_path(path: str, file: str) -> Path:
    if is_url(path) or path == file or Path(path).is_dir() or not path.lower().endswith(".jsonl"):
        fix = "name a local .jsonl file other than the input"
        raise InputError("predictions cannot be written there", path, fix)
    return Path(path)
