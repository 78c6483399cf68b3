import pytest

from danlu.formats.corpus import documents
from danlu.lineage.exposure import saw_purged_text
from danlu.storage import champions
from tasks.core.models import forebears
from tests.tasks.retrain.support import Project, made_by, stories


@pytest.fixture
def project(promoted, tmp_path):
    """Its champion, model/test@2, had month 02, and was continued from one that had month 01."""
    return promoted[0].copy(tmp_path)


def purge(project, month, split="train"):
    workspace = project.workspace
    every = documents(workspace.get("corpus/test").store)
    chosen = next(each for each in every if (each["id"][:2], each["split"]) == (month, split))
    workspace.purge(chosen["id"], delete=True)


def line_of_champion(project):
    workspace = project.workspace
    champion = workspace.get("model/test@champion")
    assert not saw_purged_text(workspace, champion)
    return [str(each.ref) for each in forebears(workspace, champion)]


def plan_of(project):
    return project.plan_retrain()[1]


def steps_of(project, *numbers):
    return sum(project.workspace.get(f"model/test@{n}").metrics["steps"] for n in numbers)


def test_with_no_new_file_the_newest_clean_model_is_continued(project):
    purge(project, "02")
    assert "saw purged text, so a model is continued from model/test@1" in plan_of(project)
    report = project.retrain(retrain={"min_new_bytes": 30_000})  # more than is left of month 02
    assert report.result == "promote" and "never saw the purged text" in report.message
    assert line_of_champion(project) == ["model/test@3", "model/test@1"]
    assert steps_of(project, 3) == steps_of(project, 2)
    assert project.retrain_at_once().result == "nothing new"

    champions.roll_back(project.workspace, "test")
    assert "model/test@2 saw purged text" in project.retrain_at_once().message


@pytest.mark.parametrize(("month", "start"), [("01", "champion"), ("02", "afresh")])
def test_a_new_model_makes_up_for_all_the_training_that_is_lost(project, month, start):
    purge(project, month)
    assert project.retrain(retrain={"start": start}).result == "promote"
    assert line_of_champion(project) == ["model/test@3"]
    assert steps_of(project, 3) == steps_of(project, 1, 2)


def test_next_month_does_not_continue_from_weights_that_saw_the_text(project):
    purge(project, "02")
    project.add("03", stories(200, 100))
    weights = made_by(project.retrain())["model"].manifest.settings["weights"]
    assert line_of_champion(project) == ["model/test@3", "model/test@1"]
    assert weights.keys() == {"new/wire", "old/wire"}


def test_a_clean_model_with_nothing_to_learn_is_itself_the_challenger(project):
    purge(project, "02")
    (project.folder / "wire/02.jsonl").unlink()
    report = project.retrain()
    assert report.verdict.metrics["models"]["challenger"] == "model/test@1"
    assert (report.result, report.champion) == ("refuse", "model/test@2")
    assert "model/test@2 saw purged text" in report.message

    assert (
        project.retrain(retrain={"verdict": {"seeds": 1, "max_forgetting": 50}}).result == "promote"
    )
    assert str(project.workspace.get("model/test").ref) == "model/test@1"


def test_a_new_line_does_not_start_from_weights_that_saw_the_text(project):
    purge(project, "02")
    heir = Project(project.folder, name="heir")
    model = made_by(heir.retrain(pretrain={"init_from": "model/test@2"}))["model"]
    assert [str(each.ref) for each in forebears(heir.workspace, model)][1:] == ["model/test@1"]


def test_text_that_was_only_held_out_costs_no_model(project):
    purge(project, "02", "holdout")
    assert project.retrain().result == "nothing new"
