"""The evaluation stage: of the line's own model, or of one that a command names."""

from typing import Any

from danlu.errors import InputError, suggest
from danlu.recipe import Recipe
from danlu.storage import Artifact, SourceFile
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import held_out_checks, task_checks
from ray_train.launcher import Json
from tasks.core.models import accepted_model, is_ref
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.encoder_material import Material, fitting_sources
from tasks.evaluation.held_out import measure_held_out
from tasks.evaluation.jobs import JobData, JobRunner, RayJob
from tasks.evaluation.kinds.kind import Kind, LineEncoder, Plan, Setup
from tasks.evaluation.model_facts import ModelFacts
from tasks.evaluation.overlap import measure_overlap
from tasks.evaluation.reading import place_of, read_task
from tasks.evaluation.results import task_result


class TasksStage(Stage):
    kind = "evaluation"
    version = 2
    payload = ("predictions/",)

    def prepare(self, memo: ChecksumMemo) -> Sources:
        self.kinds: dict[str, Kind[Any]] = {}
        sources: Sources = {}
        for task in self.recipe.evaluate.tasks:
            self.kinds[task.name] = read_task(task)
            found = _files_of(self.kinds[task.name], memo)
            sources |= {f"{task.name}.{key}".removesuffix(".path"): found[key] for key in found}
        self._refuse_unknown_floors()
        self._material = self._encoder_material(memo)
        return sources

    def _encoder_material(self, memo: ChecksumMemo) -> Material | None:
        """If the line makes a sentence encoder, and has a task to judge it by."""
        keys, tasks = self.recipe.embeddings, self.recipe.evaluate.tasks
        if keys and "corpus" in self.needs and any(task.kind == "sts" for task in tasks):
            return Material(keys, fitting_sources(keys, memo))
        return None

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

    def plans(self, inputs: Inputs) -> dict[str, Plan]:
        """With no inputs, for a model and a corpus that the line has yet to make."""
        setup = self.setup(_model_among(inputs) if inputs else None, inputs.get("corpus"))
        return {name: kind.plan(setup) for name, kind in self.kinds.items()}

    def setup(self, model: Artifact | None, corpus: Artifact | None) -> Setup:
        expected = ModelFacts(has_decoder=self.recipe.pretrain.has_decoder)
        facts = ModelFacts.of(model) if model else expected
        on_gpu = self.recipe.compute.accelerator is not None
        encoder = self._line_encoder(model, corpus) if model and corpus else None
        return Setup(facts, self.recipe.seed, on_gpu, "corpus" in self.needs, corpus, encoder)

    def _line_encoder(self, model: Artifact, corpus: Artifact) -> LineEncoder | None:
        if self._material is None:
            return None
        description, seed = self._material.description(model), self.recipe.seed
        if description.calibration == "none":
            return LineEncoder(description, seed, [])
        texts, _ = self._material.texts(corpus, model, seed)
        return LineEncoder(description, seed, texts.sentences)

    def settings(self, inputs: Inputs) -> Settings:
        plans = self.plans(inputs)
        return {"tasks": {name: _settings_of(self.kinds[name], plans[name]) for name in plans}}

    def how_read(self) -> list[str]:
        accounts = {name: kind.dataset.account for name, kind in self.kinds.items()}
        return [
            f"{name}: {line}"
            for name, account in accounts.items()
            for line in (account.summary(), *account.notes())
        ]

    def outlook(self, inputs: Inputs) -> str:
        plans = self.plans(inputs)
        return "; ".join(f"{name}: {_describe(plan)}" for name, plan in plans.items())

    def build(self, job: Job) -> Built:
        plans = self.plans(job.inputs)
        jobs = {name: jobs_of(self.kinds[name], plan) for name, plan in plans.items()}
        runner = JobRunner(_model_among(job.inputs), job)
        runner.finish([each for task in jobs.values() for each in task])
        scored = {name: plan.scored for name, plan in plans.items()}
        overlaps = measure_overlap(scored, job) if "corpus" in job.inputs else {}
        metrics: Json = {"tasks": {}, "details": {}}
        for name, plan in plans.items():
            result = task_result(self.kinds[name], plan, [*map(runner.result, jobs[name])])
            metrics["tasks"][name] = result.scores
            metrics["details"][name] = result.details | {"overlap": overlaps.get(name)}
            for path, content in result.files.items():
                job.output.write(path, content)
        return Built(metrics)

    def measure(self, job: Job, built: Built) -> Measurements:
        metrics, rows = built.metrics, []
        for name, details in metrics["details"].items():
            stored = job.output.read(details["predictions"]).count(b"\n")
            row = {"task": name, "examples": details["examples"], "predictions": stored}
            overlap = {"overlap": details["overlap"]["share"]} if details["overlap"] else {}
            rows.append(row | overlap | metrics["tasks"][name])
        held_out = {key: metrics[key] for key in ("loss", "perplexity") if key in metrics}
        tables = {"tasks": rows, "held_out": [held_out] if held_out else []}
        return Measurements(tables={name: table for name, table in tables.items() if table})

    def checks(self) -> list[Check]:
        return task_checks(self.recipe.gates.evaluation) if self.recipe.evaluate.tasks else []


class EvaluationStage(TasksStage):
    """Also measures held-out loss, and each task's overlap with the training text."""

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "tokens", "model")

    def prepare(self, memo: ChecksumMemo) -> Sources:
        sources = super().prepare(memo)
        self.plans({})  # so that an unsuitable task is refused before pretraining
        return sources

    def build(self, job: Job) -> Built:
        # First and alone, to leave every core to the tasks.
        held_out = measure_held_out(self.workspace, job)
        return Built(held_out | super().build(job).metrics)

    def checks(self) -> list[Check]:
        return [*held_out_checks(self.recipe.gates.evaluation), *super().checks()]


class NamedModelEvaluation(TasksStage):
    """Of a ref, or else of the folder or hub model that an import stage brings in."""

    def __init__(self, recipe: Recipe, workspace: Workspace, model: str) -> None:
        super().__init__(recipe, workspace)
        self.model = model

    @property
    def needs(self) -> tuple[str, ...]:
        return () if is_ref(self.model) else ("pretrained",)

    def named_inputs(self) -> dict[str, Artifact]:
        if not is_ref(self.model):
            return {}
        model = accepted_model(self.workspace, self.model, "MODEL")
        return {model.ref.kind: model}


def _model_among(inputs: Inputs) -> Artifact:
    return inputs.get("model") or inputs["pretrained"]


def _files_of(kind: Kind[Any], memo: ChecksumMemo) -> dict[str, list[SourceFile]]:
    """Those that were read, by the key that names them."""
    task, opened = kind.task, sorted(kind.dataset.account.opened)
    found = {"path": memo.source_files(task.path, place_of(task, "path"), lambda _: opened)}
    others = kind.other_paths(task).items()
    return found | {key: memo.source_files(path, place_of(task, key)) for key, path in others}


def jobs_of(kind: Kind[Any], plan: Plan) -> list[RayJob]:
    data = JobData.of(plan, kind.dataset.facts)
    return [
        RayJob(kind.task.name, kind.function, kind.version, plan.settings | own, data)
        for own in plan.jobs
    ]


def _settings_of(kind: Kind[Any], plan: Plan) -> Settings:
    located = {"name", "path", *kind.other_paths(kind.task)}
    keys = kind.task.model_dump(mode="json", exclude=located, exclude_none=True)
    sizes = {"train_examples": len(plan.train), "examples": len(plan.scored)}
    work = {"jobs": plan.jobs, "version": kind.version, "examples_read": kind.digest}
    return keys | plan.settings | sizes | work


def _describe(plan: Plan) -> str:
    work = f"score {len(plan.scored):,} examples"
    if epochs := plan.settings.get("epochs"):
        work = f"{len(plan.jobs)} × {epochs} epochs on {len(plan.train):,} examples, then {work}"
    return work
