"""A task with `ship: true`, through runs, retrains, rollbacks and take-downs."""

import pytest

from danlu.errors import InputError
from danlu.formats.corpus import documents
from danlu.storage import champions
from tasks.workflows.finetune import Finetuning
from tasks.workflows.line import Line
from tests.support import write_jsonl
from tests.tasks.downstream.support import save_model, topic_row, write_splits
from tests.tasks.finetuned.support import count_training
from tests.tasks.retrain.support import HERE, Project, after_first_month, run_here, stories

TASK = {"name": "topic", "kind": "classify", "path": "topic", "epochs": 3, "ship": True}
SHIPPED = "finetuned/test-topic@champion"


@pytest.fixture
def project(tmp_path_factory, tmp_path):
    project = after_first_month(tmp_path_factory.getbasetemp()).copy(tmp_path)
    write_splits(project.folder / "topic", topic_row, train=64)
    return Project(project.folder, evaluate={"tasks": [TASK]})


def shipped(project):
    artifact = project.workspace.get(SHIPPED)
    [model] = artifact.manifest.inputs.values()
    return artifact.ref.number, model.ref


def standings(project):
    return [each["standing"] for each in project.workspace.ls("finetuned")]


def test_the_champion_follows_the_models_and_nothing_is_trained_twice(project, monkeypatch):
    seeds = count_training(monkeypatch)
    assert Line(project.recipe()).plan()[-1].kind == "finetuned"
    project.run()
    assert shipped(project) == (1, "model/test@1") and seeds == [1]
    assert all(each.reused for each in project.run().values())

    project.workspace.gc(cache=True, delete=True)
    project.add("02", stories(100, 100))
    report = project.retrain(retrain={"verdict": {"seeds": 3}})
    assert report.result == "promote" and seeds == [1, 1]
    assert shipped(project) == (2, "model/test@2")
    [compared] = (each for each in report.verdict.metrics["comparisons"] if each["name"] == "topic")
    assert compared["scores"] == {
        role: pytest.approx(
            project.workspace.get(f"finetuned/test-topic@{n}").metrics["tasks"]["topic"]["accuracy"]
        )
        for role, n in (("champion", 1), ("challenger", 2))
    }
    assert project.retrain_at_once(retrain={"verdict": {"seeds": 3}}).result == "nothing new"

    workspace = project.workspace
    assert standings(project) == ["accepted", "champion"]
    assert "corpus/test@1" in workspace.lineage(SHIPPED)["artifacts"]
    assert "finetuned/test-topic@2" in (
        workspace.report(project.folder / "r.html") and (project.folder / "r.html").read_text()
    )
    workspace.gc(keep=0, delete=True)
    champions.roll_back(workspace, "test")
    assert shipped(project) == (1, "model/test@1") and not workspace.get(SHIPPED).altered
    assert standings(project) == ["champion", "set aside"]
    assert workspace.get("finetuned/test-topic").ref.number == 1
    assert workspace.verify()["problems"] == []


def test_new_labels_move_it_both_ways_and_an_experiment_never_does(project):
    project.run()
    write_splits(project.folder / "topic", topic_row, train=80)
    report = project.retrain()
    assert report.result == "nothing new" and shipped(project) == (2, "model/test@1")
    assert report.is_news and "now ships in place of finetuned/test-topic@1" in report.message
    assert not project.retrain_at_once().is_news
    write_splits(project.folder / "topic", topic_row, train=64)
    project.run()
    assert shipped(project) == (1, "model/test@1")
    task = ["test-topic=classify:topic"]
    Finetuning.on_tasks("model/test@1", task, ["epochs=1"], "workspace", project.folder).run(
        run_here, HERE
    )
    assert standings(project) == ["champion", "accepted", "accepted"]


def test_a_published_champion_ships_until_it_is_beaten(tmp_path):
    keys = {"init_from": str(save_model(tmp_path / "start")), "steps": 20, "sequence_length": 32}
    project = Project(tmp_path, pretrain=keys, tokenizer={}, evaluate={"tasks": [TASK]})
    project.add("01", stories(0, 100))
    write_splits(tmp_path / "topic", topic_row, train=64)
    project.run()
    assert shipped(project) == (1, "pretrained/start@1")
    assert project.workspace.get("finetuned/test-topic").ref.number == 2
    champions.promote(project.workspace, "test", project.workspace.get("model/test@1"))
    assert shipped(project) == (2, "model/test@1")


def test_a_champion_with_no_weights_for_the_task_is_not_passed_over(project):
    project.run()
    pretrain = {"steps": 21}
    Line(project.recipe(pretrain=pretrain), "model").run(run_here, HERE)
    champions.promote(project.workspace, "test", project.workspace.get("model/test@2"))
    with pytest.raises(InputError, match="has no accepted weights"):
        project.workspace.get(SHIPPED)
    project.retrain()
    assert shipped(project) == (2, "model/test@2")


@pytest.mark.parametrize("split", ["train", "holdout"])
def test_a_take_down_reaches_the_labelled_examples_too(project, split):
    workspace = project.workspace
    chosen = next(e for e in documents(workspace.get("corpus/test").store) if e["split"] == split)
    rows = [*map(topic_row, range(64)), {"text": chosen["text"], "label": "sea"}]
    write_jsonl(project.folder / "topic/train.jsonl", rows)
    project.run()
    [story] = workspace.why(chosen["id"])["documents"]
    assert "finetuned/test-topic@1" in [each["ref"] for each in story["models"]]
    workspace.purge(chosen["id"], delete=True)
    assert workspace.show(SHIPPED)["saw_purged_text"]
    project.retrain(retrain={"verdict": {"max_forgetting": 50, "max_task_drop": 50}})
    now = workspace.show(SHIPPED)
    assert not now["saw_purged_text"] and now["metrics"]["details"]["topic"]["train_examples"] == 64
