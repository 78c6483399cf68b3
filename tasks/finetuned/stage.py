"""The stage that keeps a task's fine-tuned weights, and scores them as they are stored."""

import re
from dataclasses import replace
from typing import Any

from danlu.errors import InputError
from danlu.formats import finetuned as stored
from danlu.formats.model import CARD, CONFIG, FOLDER
from danlu.recipe import Recipe
from danlu.recipe.evaluate import SupervisedTask
from danlu.storage import Artifact, digest_of
from danlu.storage.refs import NAME_PATTERN
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import finetuned_checks
from tasks.core.stage import Built, Inputs, Job, Settings
from tasks.downstream.jobs import JobRunner
from tasks.downstream.kind import Plan
from tasks.downstream.model import ModelFolder, model_among
from tasks.downstream.results import predictions_path, task_result
from tasks.downstream.stage import TasksStage
from tasks.downstream.supervised import Supervised
from tasks.finetuned.card import card_for

# What other batches and rounding may change: so many points, or so many examples.
_DRIFT_POINTS, _DRIFT_EXAMPLES = 1, 2


class FinetunedStage(TasksStage):
    """Keeps the task's first seed, so no score chooses among seeds.

    `model` is the one to fine-tune, or else the kind of the stage that makes it.
    """

    kind = "finetuned"
    version = 1
    payload = (f"{FOLDER}/",)
    engines = ("ray",)

    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        task: SupervisedTask,
        model: Artifact | str,
        name: str,
        role: str = "finetuned",
    ) -> None:
        if not re.fullmatch(NAME_PATTERN, name):
            cause = f"`{name}` is too long for the name of a fine-tuned model"
            raise InputError(cause, f"evaluate.tasks.{task.name}", "shorten the task's name")
        self._task = task.model_copy(update={"ship": True, "seeds": None})
        super().__init__(_with_only(self._task.model_copy(update={"seeds": 1}), recipe), workspace)
        self._model, self._name, self._role = model, name, role

    @property
    def name(self) -> str:
        return self._name

    @property
    def role(self) -> str:
        return self._role

    @property
    def needs(self) -> tuple[str, ...]:
        return (self._model,) if isinstance(self._model, str) else ()

    def named_inputs(self) -> dict[str, Artifact]:
        return {} if isinstance(self._model, str) else {self._model.ref.kind: self._model}

    @property
    def task_kind(self) -> Supervised[Any]:
        kind = self.kinds[self._task.name]
        assert isinstance(kind, Supervised)
        return kind

    def how_read(self) -> list[str]:
        """The evaluation has told of it."""
        return []

    def _plan(self, inputs: Inputs) -> Plan[Any]:
        return self.plans(inputs)[self._task.name]

    def build(self, job: Job) -> Built:
        kind, plan, name = self.task_kind, self._plan(job.inputs), self._task.name
        runner = JobRunner(model_among(job.inputs), self.with_shared_cache(job))
        [submission] = kind.submissions(plan, keep=True)
        folder = _store(runner.weights(submission), kind.head_of(plan), job)
        [trained] = kind.run(plan, runner)
        [shipped] = kind.run(kind.as_shipped(plan), JobRunner(folder, replace(job, cache=job.work)))
        result = task_result(kind, plan, [trained._replace(predictions=shipped.predictions)])
        main = kind.metrics[0]
        metrics: Settings = {
            "tasks": {name: result.scores},
            "details": {name: result.details},
            "max_length": plan.settings["max_length"],
            "score_in_training": round(kind.score(plan.scored, trained.predictions)[main], 6),
        }
        job.output.write(predictions_path(name), result.predictions)
        job.output.write(stored.TASK, self._task.model_dump_json(exclude_unset=True).encode())
        stored.write_learnt(job.output, kind.learnt_texts(plan))
        job.output.write(CARD, card_for(self.name, job, metrics, self.workspace))
        return Built(metrics, folder.files)

    def measure(self, job: Job, built: Built) -> Measurements:
        name = self._task.name
        scores, details = built.metrics["tasks"][name], built.metrics["details"][name]
        gap = abs(scores[self.task_kind.metrics[0]] - built.metrics["score_in_training"])
        row = {
            "task": name,
            "examples": details["examples"],
            "predictions": job.output.read(details["predictions"]).count(b"\n"),
            "drift": gap / max(_DRIFT_POINTS, 100 * _DRIFT_EXAMPLES / details["examples"]),
        }
        return Measurements(tables={"tasks": [row | scores]})

    def checks(self) -> list[Check]:
        return finetuned_checks(self.recipe.gates.evaluation)


def _store(kept: ModelFolder, head: stored.Head | None, job: Job) -> ModelFolder:
    kept.store.copy_to(job.output)
    config = job.output.read_json(CONFIG)
    config.pop(stored.KEY, None)  # the starting model's
    if head:
        config[stored.KEY] = head.model_dump(exclude_defaults=True)
    files = kept.files | {CONFIG: job.output.write_json(CONFIG, config)}
    content = digest_of({path: file.sha256 for path, file in files.items()})
    return ModelFolder(url=job.output.url, folder=FOLDER, files=files, content=content)


def _with_only(task: SupervisedTask, recipe: Recipe) -> Recipe:
    gate = recipe.gates.evaluation
    others = {each.name for each in recipe.evaluate.tasks} - {task.name}
    floors = {name: own for name, own in gate.floors.items() if name not in others}
    gates = recipe.gates.model_copy(
        update={"evaluation": gate.model_copy(update={"floors": floors})}
    )
    evaluate = recipe.evaluate.model_copy(update={"tasks": [task]})
    return recipe.model_copy(update={"evaluate": evaluate, "gates": gates})
