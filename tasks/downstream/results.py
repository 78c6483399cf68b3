"""A task's scores as an artifact keeps them: with intervals, a baseline and every prediction."""

import json
from typing import Any, NamedTuple

from danlu.datasets.metrics import Scores, intervals, medians
from tasks.downstream.kind import Details, Plan, Run, TaskKind


class TaskResult(NamedTuple):
    scores: Scores  # the medians over seeds
    details: Details
    predictions: bytes  # JSON Lines, by which two models can be compared example by example


def task_result(kind: TaskKind[Any], plan: Plan[Any], runs: list[Run]) -> TaskResult:
    baseline, report = kind.baseline(plan), kind.dataset.report
    scores = [kind.score(plan.scored, run.predictions) for run in runs]
    ends = intervals([kind.scorer(plan.scored, run.predictions) for run in runs], len(plan.scored))
    details = {
        "kind": kind.task.kind,
        "examples": len(plan.scored),
        **plan.details,
        "notes": [*report.notes(), *plan.notes],
        "read": report.as_json(),
        "seeds": [run.seed for run in runs if run.seed is not None],
        "runs": [
            {"seed": run.seed, "scores": each, **run.details}
            for run, each in zip(runs, scores, strict=True)
        ],
        "interval": {metric: ends[metric] for metric in scores[0]},
        "baseline": {
            "name": baseline.name,
            "scores": kind.score(plan.scored, baseline.predictions),
        },
        "predictions": predictions_path(kind.task.name),
    }
    return TaskResult(_rounded(medians(scores)), _rounded(details), _predictions(plan, runs))


def predictions_path(task: str) -> str:
    return f"predictions/{task}.jsonl"


def _predictions(plan: Plan[Any], runs: list[Run]) -> bytes:
    rows = (
        {"id": each.id, "target": each.target, "predictions": [run.predictions[n] for run in runs]}
        for n, each in enumerate(plan.scored)
    )
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(inner) for inner in value]
    return round(value, 6) if isinstance(value, float) else value
