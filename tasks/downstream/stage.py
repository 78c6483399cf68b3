"""The base of the stages that score a model on the recipe's tasks: evaluation and verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from danlu.errors import InputError, suggest
from danlu.formats.model import EVALUATION_CACHE
from danlu.recipe.evaluate import Task
from danlu.storage import Artifact, SourceFile
from danlu.storage.purges import purges
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.core.stage import Inputs, Job, Settings, Sources, Stage
from tasks.downstream.encoder import EncoderInputs, fitting_sources
from tasks.downstream.kind import LineEncoder, Plan, Setup, TaskKind
from tasks.downstream.kinds import place_of, read_task
from tasks.downstream.model import ModelFacts, model_among


class TasksStage(Stage):
    """Reads the tasks when it is prepared, and plans them for any model."""

    kind = "evaluation"

    def prepare(self, memo: ChecksumMemo) -> Sources:
        self.kinds = read_tasks(self.recipe.evaluate.tasks, self.workspace)
        sources: Sources = {}
        for task in self.recipe.evaluate.tasks:
            found = _files_of(self.kinds[task.name], memo)
            sources |= {f"{task.name}.{key}".removesuffix(".path"): found[key] for key in found}
        self._refuse_unknown_floors()
        self._encoder = None
        if (keys := self.recipe.embeddings) and "corpus" in self.needs and self.scores_vectors:
            self._encoder = EncoderInputs(keys, fitting_sources(keys, memo))
        return sources

    def settings(self, inputs: Inputs) -> Settings:
        plans = self.plans(inputs)
        return {"tasks": {name: self.kinds[name].settings(plans[name]) for name in plans}}

    def how_read(self) -> list[str]:
        reports = {name: kind.dataset.report for name, kind in self.kinds.items()}
        return [
            f"{name}: {line}"
            for name, report in reports.items()
            for line in (report.summary(), *report.notes())
        ]

    @property
    def scores_vectors(self) -> bool:
        """Whether any task judges the sentence encoder made of the model."""
        return any(task.scores_vectors for task in self.recipe.evaluate.tasks)

    def plans(self, inputs: Inputs) -> dict[str, Plan[Any]]:
        """With no inputs, for a model and a corpus that the line has yet to make."""
        setup = self.setup(model_among(inputs) if inputs else None, inputs.get("corpus"))
        return {name: kind.plan(setup) for name, kind in self.kinds.items()}

    def setup(self, model: Artifact | None, corpus: Artifact | None) -> Setup:
        expected = ModelFacts(has_decoder=self.recipe.pretrain.has_decoder)
        facts = ModelFacts.of(model) if model else expected
        on_gpu = self.recipe.compute.accelerator is not None
        encoder = self._line_encoder(model, corpus) if model and corpus else None
        return Setup(facts, self.recipe.seed, on_gpu, "corpus" in self.needs, corpus, encoder)

    def with_shared_cache(self, job: Job) -> Job:
        """In the evaluations' cache, a model is fine-tuned on a task once, whoever asks."""
        return replace(job, cache=self.workspace.store / EVALUATION_CACHE)

    def _line_encoder(self, model: Artifact, corpus: Artifact) -> LineEncoder | None:
        if self._encoder is None:
            return None
        description, seed = self._encoder.description(model), self.recipe.seed
        if description.calibration == "none":
            return LineEncoder(description, seed, [])
        texts, _ = self._encoder.texts(corpus, model, seed)
        return LineEncoder(description, seed, texts.sentences)

    def _refuse_unknown_floors(self) -> None:
        for name, floors in self.recipe.gates.evaluation.floors.items():
            place = f"gates.evaluation.floors.{name}"
            if name not in self.kinds:
                fix = suggest(name, self.kinds) or "add it to evaluate.tasks"
                raise InputError(f"there is no task `{name}`", place, fix)
            for metric in floors:
                if metric not in (known := self.kinds[name].metrics):
                    cause = f"the task `{name}` has no metric `{metric}`"
                    raise InputError(cause, place, suggest(metric, known))


def read_tasks(tasks: Sequence[Task], workspace: Workspace) -> dict[str, TaskKind[Any]]:
    """By name, and without any text that has been purged from the workspace."""
    kinds = {task.name: read_task(task) for task in tasks}
    if kinds and (made := purges(workspace)):
        from danlu.upkeep.purge.traces import Traces  # Numba is slow to import

        for kind in kinds.values():
            kind.leave_out(Traces(made).copies)
    return kinds


def _files_of(kind: TaskKind[Any], memo: ChecksumMemo) -> dict[str, list[SourceFile]]:
    """Those that were read, by the key that names them."""
    task, opened = kind.task, sorted(kind.dataset.report.opened)
    found = {"path": memo.source_files(task.path, place_of(task, "path"), lambda _: opened)}
    others = kind.other_paths(task).items()
    return found | {key: memo.source_files(path, place_of(task, key)) for key, path in others}
