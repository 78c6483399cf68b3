"""The verdict stage: a challenger beside the champion, on held-out text and on the tasks."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from danlu.errors import InputError
from danlu.formats.verdict import FOLDER, Role, Subject, Verdict
from danlu.recipe import Recipe
from danlu.storage import Artifact, digest_of
from danlu.storage.champions import Move
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.retrain import verdict_checks
from tasks.core.stage import Built, Inputs, Job, Settings
from tasks.downstream.jobs import JobRunner
from tasks.downstream.kind import Plan, Run, Setup, TaskKind
from tasks.downstream.model import ModelFacts
from tasks.downstream.results import predictions_path
from tasks.downstream.stage import TasksStage
from tasks.retrain.ruling import Drawn, Evidence, Rules, paired_interval

_CPU_BYTES, _GPU_BYTES = 100_000, 2_000_000
_ADD_A_TASK = "add a task under evaluate.tasks"
_STS = "{name: pairs, kind: sts, path: pairs.csv}"
_RETRIEVE = "{name: search, kind: retrieve, path: answers.csv, mode: as-is}"
_CLASSIFY = "{name: labels, kind: classify, path: labels.csv}"
_ROLES: dict[Role, str] = {"challenger": "model", "champion": "champion", "published": "published"}


class VerdictStage(TasksStage):
    """`reign` is left out of the fingerprint: a champion that comes back revives no verdict."""

    kind = "verdict"
    version = 2
    engines = ("dask", "ray")
    payload = (f"{FOLDER}/",)

    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        reign: Move,
        published: Artifact | None,
        take_down: bool,
    ) -> None:
        super().__init__(_with_seeds(recipe), workspace)
        self.reign, self.published, self.trial = reign, published, recipe.retrain.verdict
        self.rules = Rules(self.trial, take_down)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "novelty", "model", "champion")

    def named_inputs(self) -> dict[str, Artifact]:
        return {"published": self.published} if self.published else {}

    def settings(self, inputs: Inputs) -> Settings:
        usual = _GPU_BYTES if self.recipe.compute.accelerator else _CPU_BYTES
        own = {
            "name": self.name,
            "seed": self.recipe.seed,
            "max_bytes": self.trial.max_bytes or usual,
            "take_down": self.rules.take_down,
            "makes_encoder": self.recipe.embeddings is not None,
        }
        return self.trial.model_dump() | own | super().settings(inputs)

    def build(self, job: Job) -> Built:
        models = {role: job.inputs[key] for role, key in _ROLES.items() if key in job.inputs}
        evidence, notes = self._weigh(models, self.with_shared_cache(job))
        for each in evidence:
            rows = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in each.rows)
            job.output.write(_examples_path(each.name), rows.encode())
        comparisons = [*map(self.rules.compare, evidence)]
        answer, reasons = self.rules.answer(comparisons)
        notes += [note for each in evidence for note in each.notes]
        notes += _learning_notes(models["challenger"])
        verdict = Verdict(
            answer=answer,
            reasons=reasons,
            models={role: str(model.ref) for role, model in models.items()},
            champion_move=self.reign.number,
            comparisons=comparisons,
            notes=list(dict.fromkeys(notes)),
        )
        return Built(verdict.model_dump(mode="json"))

    def _weigh(self, models: dict[Role, Artifact], job: Job) -> tuple[list[Evidence], list[str]]:
        """Whatever can speak for the thing that ships, and notes on what cannot."""
        from tasks.retrain.text_loss import UntrainedHeadError

        tasks, champion = list(self._weigh_tasks(models, job)), models["champion"].ref
        is_embedder = any(ModelFacts.of(models[r]).pipeline for r in ("champion", "challenger"))
        are_scored = any(kind.scores_shipped_vectors for kind in self.kinds.values())
        is_contrastive = models["challenger"].manifest.settings.get("method") == "contrastive"
        if is_contrastive and not self.recipe.embeddings:
            return self._add_pairs(tasks, are_scored, models, job)
        if (is_embedder or self.recipe.embeddings) and not are_scored:
            doubt = f"no task scores them, so {_ADD_A_TASK}, such as {_STS} or {_RETRIEVE}"
            tasks.append(Evidence("sentence vectors", "task", "spearman", 0, doubt=doubt))
        if is_embedder:
            return tasks, ["loss on text is no measure of an embedder, so tasks alone decide"]
        try:
            texts = list(self._weigh_texts(models, job))
        except UntrainedHeadError:
            cause = f"{champion} has no trained masked-LM head, so to beat its loss proves nothing"
            doubt = f"{cause}: {_ADD_A_TASK}, such as {_CLASSIFY} or {_STS}"
            unsettled = Evidence("new text", "new text", "loss", 0, doubt=doubt)
            return (tasks, [f"{cause}, and tasks alone decide"]) if tasks else ([unsettled], [])
        return texts + tasks, list(_holdout_notes(job.inputs["novelty"].metrics))

    def _add_pairs(
        self, tasks: list[Evidence], are_scored: bool, models: dict[Role, Artifact], job: Job
    ) -> tuple[list[Evidence], list[str]]:
        """Pairs that are too few are only noted, if anything else speaks for what ships."""
        from tasks.retrain.held_out_pairs import weigh_pairs

        new, *old = weigh_pairs(models, self.trial, self.recipe.seed, job)
        is_excused = (
            are_scored
            or bool(self.recipe.evaluate.shipped)
            or (self.rules.take_down and any(each.interval for each in old))
        )
        scarce = [each for each in [new] * is_excused + old if not each.interval]
        notes = [f"{each.name} are not measured: {each.doubt}" for each in scarce]
        notes += _holdout_notes(job.inputs["novelty"].metrics)
        return [each for each in [new, *old] if each not in scarce] + tasks, notes

    def _weigh_texts(self, models: dict[Role, Artifact], job: Job) -> Iterator[Evidence]:
        from danlu.kinds.novelty import Age
        from tasks.retrain.text_loss import sample_passages, weigh_text

        seed, has_old = self.recipe.seed, job.inputs["novelty"].metrics["old_held_out_bytes"]
        subjects: dict[Subject, Age] = {"new text": Age.NEW, "old text": Age.OLD}
        for subject, age in subjects.items():
            passages = sample_passages(job, age, job.settings["max_bytes"], seed)
            # A published champion has no old text to forget, and a take-down needs no new.
            if passages or (age == Age.NEW and not (self.rules.take_down and has_old)):
                seeds = range(seed, seed + self.trial.seeds)
                yield weigh_text(subject, passages, models, seeds, self.trial, job)

    def _weigh_tasks(self, models: dict[Role, Artifact], job: Job) -> Iterator[Evidence]:
        setups = {
            role: replace(self.setup(model, job.inputs["corpus"]), main_only=True)
            for role, model in models.items()
        }
        for kind in self.kinds.values():
            yield _weigh_task(kind, models, setups, partial(self._runs, kind, job))

    def _runs(self, kind: TaskKind[Any], job: Job, model: Artifact, plan: Plan[Any]) -> list[Run]:
        """Where a task ships, those of the kept weights, which outlast the cache."""
        name = kind.task.name
        ships = any(task.name == name for task in self.recipe.evaluate.shipped)
        for kept in self.workspace.history("finetuned", f"{self.name}-{name}") if ships else ():
            [start], settings = kept.manifest.inputs.values(), kept.manifest.settings["tasks"]
            is_same = digest_of(settings) == digest_of({name: kind.settings(plan)})
            if is_same and start.content == model.manifest.content:
                rows = map(json.loads, kept.store.read(predictions_path(name)).splitlines())
                return [Run(self.recipe.seed, [row["predictions"][0] for row in rows])]
        return kind.run(plan, JobRunner(model, job))

    def measure(self, job: Job, built: Built) -> Measurements:
        rows = [
            {"task": each["name"], "examples": each["examples"]}
            | {"stored": job.output.read(_examples_path(each["name"])).count(b"\n")}
            for each in built.metrics["comparisons"]
        ]
        return Measurements(tables={"comparisons": rows})

    def checks(self) -> list[Check]:
        return verdict_checks()

    def outlook(self, inputs: Inputs) -> str:
        return f"{inputs['model'].ref} against {inputs['champion'].ref}"


def _weigh_task(
    kind: TaskKind[Any],
    models: Mapping[Role, Artifact],
    setups: Mapping[Role, Setup],
    runs_of: Callable[[Artifact, Plan[Any]], list[Run]],
) -> Evidence:
    """The models' scores on one task of the recipe, and the challenger's gain."""
    name, examples = kind.task.name, kind.plan(setups["challenger"]).scored
    runs: dict[Role, list[Run]] = {}
    notes = []
    for role, model in models.items():
        try:
            plan = kind.plan(setups[role])
        except InputError as refusal:
            notes.append(f"{model.ref} cannot be scored on {name}: {refusal.cause}")
            continue
        if plan.scored == examples:
            runs[role] = runs_of(model, plan)
        else:
            notes.append(f"{model.ref} would be scored on other examples of {name}")
    metric = next(iter(kind.score(examples, runs["challenger"][0].predictions)))
    scorers = {
        role: [kind.scorer(examples, run.predictions) for run in runs[role]] for role in runs
    }

    def score(role: Role, chosen: Drawn, seeds: Drawn) -> float:
        own = scorers[role]
        return float(np.mean([own[seed % len(own)](chosen)[metric] for seed in seeds]))

    def gain(chosen: Drawn, seeds: Drawn) -> float:
        return score("challenger", chosen, seeds) - score("champion", chosen, seeds)

    every, seeds = np.arange(len(examples)), np.arange(len(runs["challenger"]))
    evidence = Evidence(name, "task", metric, len(seeds), notes=notes)
    evidence.scores = {role: score(role, every, seeds) for role in runs}
    evidence.rows = [
        {"id": each.id, "target": each.target}
        | {role: [run.predictions[n] for run in runs[role]] for role in runs}
        for n, each in enumerate(examples)
    ]
    if "champion" not in runs:
        evidence.doubt = "the champion has no score"
        return evidence
    evidence.gain = gain(every, seeds)
    if len(examples) < 2:
        evidence.doubt = "one example gives no interval"
    else:
        evidence.interval = paired_interval(gain, len(examples), len(seeds))
    return evidence


def _learning_notes(challenger: Artifact) -> Iterator[str]:
    loss, baseline = (challenger.metrics[key] for key in ("validation_loss", "unigram_loss"))
    if baseline is not None and loss > baseline:
        yield (
            f"{challenger.ref} fills blanks worse than guessing by token frequency: its loss is "
            f"{loss:.2f}, and the unigram baseline's {baseline:.2f}"
        )


def _holdout_notes(novelty: dict[str, int]) -> Iterator[str]:
    if spoilt := novelty["spoilt_held_out_documents"]:
        yield f"held-out documents left out, since the champion trained on them: {spoilt:,}"
    if novelty["old_documents"] and not novelty["old_held_out_documents"]:
        yield "no old text is held out, so forgetting is not measured"


def _examples_path(name: str) -> str:
    return f"{FOLDER}/{name}.jsonl"


def _with_seeds(recipe: Recipe) -> Recipe:
    """With one run of a task, the luck of fine-tuning would pass for a difference of models.

    Where a task ships, the two sets of kept weights are the very things to compare, luck and all.
    """
    seeds, shipped = recipe.retrain.verdict.seeds, recipe.evaluate.shipped
    tasks = [
        task.model_copy(update={"seeds": 1 if task in shipped else task.seeds or seeds})
        for task in recipe.evaluate.tasks
    ]
    return recipe.model_copy(
        update={"evaluate": recipe.evaluate.model_copy(update={"tasks": tasks})}
    )
