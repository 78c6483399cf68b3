"""The stage in the line, on real Ray and Dask."""

import json
import math

import pytest

from danlu.errors import InputError
from danlu.workspace import Workspace
from tasks.engines import Engines
from tasks.evaluation.stage import EvaluationStage
from tasks.model.stage import ModelStage
from tests.ray_train.support import inputs_of
from tests.support import (
    corpus_of,
    failed_checks,
    make_recipe,
    prose,
    run_stage,
    runner_for,
    write_jsonl,
)
from tests.tasks.downstream.support import topic_row, write_splits

PRETRAIN = {"size": "tiny", "steps": 12, "batch_size": 8, "sequence_length": 32}
TOPIC = {"name": "topic", "kind": "classify", "path": "topic", "epochs": 6, "seeds": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    write_splits(folder / "topic", topic_row, train=120, dev=30)
    return folder


@pytest.fixture(scope="module")
def inputs(folder, engines):
    workspace = Workspace(folder / "workspace")
    made = inputs_of(workspace)
    model = run_stage(ModelStage, make_recipe(folder, pretrain=PRETRAIN), engines, **made).artifact
    leaks = [f"Before. {topic_row(seed)['text']} After." for seed in (1003, 1004)]
    texts = {
        ("text", "train"): ["Nothing.", *leaks],
        ("text", "holdout"): [topic_row(1005)["text"]],
    }
    return {"corpus": corpus_of(workspace, texts), "tokens": made["tokens"], "model": model}


def recipe_with(folder, *tasks, **gate):
    return make_recipe(folder, evaluate={"tasks": list(tasks)}, gates={"evaluation": gate})


@pytest.fixture(scope="module")
def evaluation(folder, inputs, engines):
    return run_stage(EvaluationStage, recipe_with(folder, TOPIC), engines, **inputs).artifact


def run_without_engines(recipe, inputs):
    with Engines(recipe.compute) as unused:
        outcome = run_stage(EvaluationStage, recipe, unused, **inputs)
        assert not {"dask", "ray"} & vars(unused).keys()
    return outcome


def test_the_export_has_the_trainers_validation_loss(evaluation, inputs):
    loss = evaluation.metrics["loss"]
    assert loss == pytest.approx(inputs["model"].metrics["validation_loss"], abs=1e-3)
    assert evaluation.metrics["perplexity"] == pytest.approx(math.exp(loss))


def test_scores_come_with_their_evidence(evaluation):
    scores, details = evaluation.metrics["tasks"]["topic"], evaluation.metrics["details"]["topic"]
    assert evaluation.status == "accepted" and details["seeds"] == [1, 2]
    assert scores["accuracy"] > 90 > details["baseline"]["scores"]["accuracy"]
    rows = [json.loads(line) for line in evaluation.store.read(details["predictions"]).splitlines()]
    for place, run in enumerate(details["runs"]):
        right = sum(row["predictions"][place] == row["target"] for row in rows)
        assert run["scores"]["accuracy"] == pytest.approx(100 * right / 30)
    assert details["overlap"]["ids"] == ["dev.jsonl:4", "dev.jsonl:5"]


def test_finished_jobs_and_overlaps_are_not_repeated(folder, inputs, evaluation):
    tasks = (TOPIC, TOPIC | {"name": "one-seed", "seeds": 1})
    outcome = run_without_engines(recipe_with(folder, *tasks), inputs)
    details = outcome.artifact.metrics["details"]
    assert not outcome.reused and "one-seed" in outcome.reason
    assert details["one-seed"]["runs"] == evaluation.metrics["details"]["topic"]["runs"][:1]


def test_an_edited_task_is_evaluated_again(folder, inputs, evaluation):
    copy = write_splits(folder / "copy", topic_row, train=120, dev=30)
    recipe = recipe_with(folder, TOPIC | {"path": "copy"})
    assert runner_for(EvaluationStage, recipe).decide(inputs).artifact.ref == evaluation.ref
    write_jsonl(copy / "dev.jsonl", [{"text": prose(1), "label": "sea"}])
    assert runner_for(EvaluationStage, recipe).decide(inputs).action == "build"


@pytest.mark.parametrize(
    ("gate", "check", "setting"),
    [
        ({"floors": {"topic": {"f1": 100.5}}}, "topic reaches its floor of f1", "floors.topic.f1"),
        ({"max_perplexity": 1.5}, "perplexity is low enough", "max_perplexity"),
    ],
)
def test_the_gate_refuses_without_a_rebuild(folder, inputs, evaluation, gate, check, setting):
    outcome = run_without_engines(recipe_with(folder, TOPIC, **gate), inputs)
    assert outcome.reused and failed_checks(outcome.artifact) == [check]
    assert outcome.artifact.judgement.failures[0].setting == f"gates.evaluation.{setting}"
    met = recipe_with(folder, TOPIC, floors={"topic": {"f1": 80}})
    assert run_without_engines(met, inputs).artifact.status == "accepted"


@pytest.mark.parametrize(
    ("task", "floors", "told"),
    [
        (TOPIC, {"topics": {"f1": 1}}, "did you mean `topic`"),
        (TOPIC, {"topic": {"acuracy": 1}}, "did you mean `accuracy`"),
        (TOPIC | {"path": "nowhere"}, {}, "does not exist"),
        (TOPIC | {"mode": "as-is"}, {}, "no head"),
        (TOPIC | {"kind": "summarize", "summary_field": "label"}, {}, "cannot summarise"),
    ],
)
def test_refused_before_anything_is_trained(folder, task, floors, told):
    with pytest.raises(InputError, match=told):
        runner_for(EvaluationStage, recipe_with(folder, task, floors=floors))
