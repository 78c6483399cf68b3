"""From a task's predictions to its scores, and to the files that let two models be compared."""

import json
from typing import Any, NamedTuple

from danlu.datasets.metrics import Scores
from danlu.datasets.metrics.intervals import intervals, medians
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Kind, Plan, Run


class TaskResult(NamedTuple):
    scores: Scores
    details: Json
    files: dict[str, bytes]  # by their paths in the artifact


def task_result(kind: Kind[Any], plan: Plan, results: list[Json]) -> TaskResult:
    runs, baseline, name = kind.runs(plan, results), kind.baseline(plan), kind.task.name
    scores = [kind.score(plan.scored, run.predictions) for run in runs]
    ends = intervals([kind.scorer(plan.scored, run.predictions) for run in runs], len(plan.scored))
    account = kind.dataset.account
    details: Json = {"kind": kind.task.kind, "examples": len(plan.scored), **plan.details} | {
        "read": account.as_json(),
        "notes": [*account.notes(), *plan.details["notes"]],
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
        "predictions": f"predictions/{name}.jsonl",
    }
    attached = kind.attachments(plan, results)
    files = {f"attachments/{name}/{file}": content for file, content in attached.items()}
    files[details["predictions"]] = _predictions(plan, runs)
    return TaskResult(_rounded(medians(scores)), _rounded(details), files)


def _predictions(plan: Plan, runs: list[Run]) -> bytes:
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
