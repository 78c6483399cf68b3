"""Embedding a file: an import and a calibration, where they are needed, then the vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from danlu.datasets.texts import read_sentences
from danlu.errors import InputError, suggest
from danlu.formats.model import DESCRIPTION, Description
from danlu.formats.pipeline import read_pipeline
from danlu.io.compression import uncompressed_name
from danlu.io.locations import is_url
from danlu.io.store import Store
from danlu.recipe.embeddings import Pooling
from danlu.recipe.shorthand import recipe_without_corpus
from danlu.storage import Artifact, Ref
from danlu.storage.sources import find_files
from danlu.workspace import Workspace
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
from tasks.core.stage import Stage
from tasks.core.workflow import Pass, Workflow
from tasks.downstream.model import ModelFolder
from tasks.embeddings.stage import NamedModelEmbeddings
from tasks.embeddings.vectors import Vectors, check_output, write_vectors
from tasks.engines import Engine, Engines
from tasks.pretrained.stage import ImportStage


@dataclass(frozen=True)
class Request:
    """What to embed, and how. The fields are the options of `danlu embed`."""

    model: str
    file: str
    workspace: str
    folder: str  # where relative paths start
    output: str | None = None
    text_field: str | None = None
    pooling: Pooling | None = None
    max_length: int | None = None
    calibration: str | None = None
    fit_on: str | None = None
    prompt: str | None = None
    prompt_name: str | None = None
    overrides: Sequence[str] = ()

    def locate(self, path: str) -> str:
        return locate(path, self.folder)


@dataclass(frozen=True)
class Embedded:
    outcomes: list[Outcome]
    encoder: str  # its ref, or the folder of an export
    description: Description
    vectors: Vectors
    modules: str  # in words, where the pooling is the model's own
    prompt: str


class Embedding(Workflow[Embedded]):
    """Writes a vector for each sentence of a file, or for each document of a corpus."""

    job = "embed"

    def __init__(self, request: Request) -> None:
        self._request, self._model = request, locate_model(request.model, Path(request.folder))
        if request.max_length is not None and request.max_length < 8:
            raise InputError("a sentence needs room for at least 8 tokens", "--max-length")
        if request.pooling not in (None, *get_args(Pooling)):
            fix = suggest(str(request.pooling), get_args(Pooling))
            raise InputError(f"`{request.pooling}` is not a pooling", "--pooling", fix)
        is_corpus = _is_corpus(request.file, request.folder)
        file = request.file if is_corpus else one_file(request.locate(request.file))
        self._output = _output_path(request, file)
        if is_corpus and request.calibration and not request.fit_on:
            self._request = request = replace(request, fit_on=file)
        given = {"name": name_of(self._model.partition("@")[0]), "workspace": request.workspace}
        given |= _calibration_keys(request, file)
        super().__init__(recipe_without_corpus(given, request.overrides, Path(request.folder)))
        self._texts: Artifact | list[str]
        if is_corpus:
            self._texts = _accepted(self.workspace, file, "FILE")
            self._texts.require_files()
        else:
            self._texts = read_sentences(file, request.text_field)
        self._ready = self._ready_encoder()
        self.runners = [self.runner(stage) for stage in self._stages()]

    def _ready_encoder(self) -> tuple[str, ModelFolder] | None:
        """What can embed with no stage run first."""
        request, model = self._request, self._model
        if model.startswith("embeddings/"):
            artifact = _accepted(self.workspace, model, "MODEL")
            warn_about(self.workspace, artifact)
            ready = str(artifact.ref), ModelFolder.of(artifact)
        elif is_folder(model) and Store(model).exists(DESCRIPTION):
            if is_url(model):
                fix = "copy it to this machine, or give its ref"
                raise InputError("an exported encoder is read only from a local folder", model, fix)
            ready = model, ModelFolder(url=model)
        elif is_ref(model) and not self.recipe.embeddings:
            artifact = accepted_model(self.workspace, model, "MODEL", USABLE)
            warn_about(self.workspace, artifact)
            return str(artifact.ref), ModelFolder.of(artifact)
        else:
            return None
        if self.recipe.embeddings or request.pooling or request.max_length:
            cause = f"{request.model} has its pooling, length and calibration already"
            raise InputError(cause, "MODEL", "leave those options out, or name its model instead")
        return ready

    def _stages(self) -> list[Stage]:
        if self._ready:
            return []
        recipe, workspace, model = self.recipe, self.workspace, self._model
        stages: list[Stage] = [] if is_ref(model) else [ImportStage(recipe, workspace, model)]
        if recipe.embeddings:
            corpus = None
            if recipe.embeddings.fit_on == "corpus":
                corpus = _accepted(workspace, self._request.fit_on or "corpus", "--fit-on")
            stages.append(NamedModelEmbeddings(recipe, workspace, model, corpus))
        return stages

    def engines_needed(self) -> set[Engine]:
        return super().engines_needed() | {"ray"}

    def finish(self, made: Pass, engines: Engines) -> Embedded:
        return self.embed(made.outcomes, engines)

    def embed(self, outcomes: list[Outcome], engines: Engines) -> Embedded:
        """Embeds with the last of the stages' artifacts, if there were stages."""
        name, model = self._ready or (
            str(outcomes[-1].artifact.ref),
            ModelFolder.of(outcomes[-1].artifact),
        )
        folder, request = model.store / model.folder, self._request
        pipeline = read_pipeline(folder)
        description = (
            Description.model_validate_json(folder.read(DESCRIPTION))
            if folder.exists(DESCRIPTION)
            else Description.of_bare(pipeline, request.pooling, request.max_length)
        )
        prompt = pipeline.prompt(request.prompt_name) if request.prompt is None else request.prompt
        vectors = write_vectors(
            model, description, prompt, self._texts, self._output, self.workspace.store, engines
        )
        modules = str(pipeline) if description.pooling == "own" else ""
        return Embedded(outcomes, name, description, vectors, modules, prompt)


def one_file(path: str) -> str:
    first, *others = find_files(path, "FILE")
    if others:
        raise InputError(f"{path} is several files", "FILE", f"give one, such as {first.location}")
    return first.location


def default_output(file: str) -> str:
    """The name of the vectors' file, for whoever gives none."""
    if _is_corpus(file, str(Path.cwd())):
        return f"{Ref.parse(file).name}.vectors.parquet"
    found = one_file(locate(file, str(Path.cwd())))
    return f"{PurePosixPath(uncompressed_name(found)).stem}.vectors.npy"


def locate(path: str, folder: str) -> str:
    return path if is_url(path) else str((folder / Path(path).expanduser()).resolve())


def _output_path(request: Request, file: str) -> Path:
    path = request.locate(request.output or default_output(file))
    if is_url(path) or path == file:
        fix = "choose a local file other than the input"
        raise InputError("vectors cannot be written there", path, fix)
    check_output(Path(path))
    return Path(path)


def _is_corpus(given: str, folder: str) -> bool:
    return given.partition("/")[0] == "corpus" and not Path(locate(given, folder)).exists()


def _calibration_keys(request: Request, file: str) -> dict[str, Any]:
    """The recipe's section, if any option asks for a calibrated encoder."""
    is_set = any(override.startswith("embeddings.") for override in request.overrides)
    if not (request.calibration or request.fit_on or is_set):
        return {}
    keys = {key: getattr(request, key) for key in ("pooling", "calibration", "max_length")}
    if request.fit_on is None:
        keys |= {"fit_on": file, "text_field": request.text_field}
    else:
        keys["fit_on"] = (
            "corpus"
            if _is_corpus(request.fit_on, request.folder)
            else request.locate(request.fit_on)
        )
    return {"embeddings": keys}


def _accepted(workspace: Workspace, ref: str, place: str) -> Artifact:
    artifact = workspace.get(ref)
    if artifact.status != "accepted":
        fix = f"`danlu show {artifact.ref}` says why"
        raise InputError(f"{artifact.ref} has not passed its gate", place, fix)
    return artifact
