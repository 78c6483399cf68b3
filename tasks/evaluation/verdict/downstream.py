"""The models' scores on a task of the recipe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from danlu.errors import InputError
from danlu.formats.verdict import Role
from danlu.storage import Artifact
from tasks.evaluation.jobs import JobRunner
from tasks.evaluation.kinds.kind import Kind, Plan, Run, Setup
from tasks.evaluation.stage import jobs_of
from tasks.evaluation.verdict.paired import Drawn, paired_interval
from tasks.evaluation.verdict.ruling import Evidence
from tasks.stage import Job


def weigh_task(
    kind: Kind[Any], models: Mapping[Role, Artifact], setups: Mapping[Role, Setup], job: Job
) -> Evidence:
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
            runs[role] = _runs(kind, plan, JobRunner(model, job))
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


def _runs(kind: Kind[Any], plan: Plan, runner: JobRunner) -> list[Run]:
    jobs = jobs_of(kind, plan)
    runner.finish(jobs)
    return kind.runs(plan, [*map(runner.result, jobs)])
