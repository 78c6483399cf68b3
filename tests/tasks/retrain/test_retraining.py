import json
import shutil

import pytest
from transformers import AutoModel

from danlu.errors import InputError
from danlu.formats.corpus import documents
from danlu.formats.verdict import read_verdict
from danlu.storage import champions
from danlu_cli.main import main
from tasks.corpus.stage import CorpusStage
from tasks.workflows.line import Line
from tasks.workflows.retrain import Retraining
from tests.small_encoders import save_embedder, save_encoder, scored_pairs, write_pairs
from tests.support import prose, write_jsonl
from tests.tasks.retrain.support import Project, made_by, run_here, stories


def test_a_better_model_is_continued_from_the_champion_and_replaces_it(promoted):
    project, report = promoted
    made, first = made_by(report), project.workspace.get("model/test@1")
    assert report.result == "promote"
    assert project.history == [("model/test@1", "first"), ("model/test@2", "verdict")]
    assert project.workspace.get("model/test@champion").ref == made["model"].ref
    assert (
        made["model"].metrics["initial_validation_loss"]
        < first.metrics["initial_validation_loss"] - 1
    )
    assert made["model"].manifest.settings["weights"] == {"new/wire": 0.5, "old/wire": 0.5}
    assert made["model"].manifest.settings["learning_rate"] == 5e-4


def test_the_verdict_scores_each_months_held_out_text_apart(promoted):
    made = made_by(promoted[1])
    held_out = {d["id"] for d in documents(made["corpus"].store) if d["split"] == "holdout"}
    for name, month in (("new text", "02"), ("old text", "01")):
        lines = made["verdict"].store.read(f"examples/{name}.jsonl").splitlines()
        assert {json.loads(line)["id"] for line in lines} == {i for i in held_out if i[:2] == month}


def test_neither_a_promotion_nor_a_rollback_starts_any_work(promoted, tmp_path):
    project = promoted[0].copy(tmp_path)
    assert project.retrain_at_once().result == "nothing new"
    champions.roll_back(project.workspace, "test")
    report = project.retrain_at_once()
    assert (report.result, report.champion) == ("nothing new", "model/test@1")
    assert str(report.verdict.ref) == "verdict/test@1"


def test_a_new_verdict_does_not_undo_a_rollback(promoted, tmp_path):
    project = promoted[0].copy(tmp_path)
    champions.roll_back(project.workspace, "test")
    report = project.retrain(retrain={"verdict": {"seeds": 1, "max_forgetting": 5}})
    assert read_verdict(report.verdict).answer == "promote"
    assert (report.result, report.champion) == ("nothing new", "model/test@1")


def test_an_upgrade_alone_starts_no_work(promoted, tmp_path, monkeypatch):
    project = promoted[0].copy(tmp_path)
    monkeypatch.setattr(CorpusStage, "version", CorpusStage.version + 1)
    monkeypatch.setattr("tasks.corpus.filters._VERSION", 99)
    monkeypatch.setattr("tasks.corpus.readers.files.VERSION", 99)
    assert project.retrain_at_once().result == "nothing new"
    champions.roll_back(project.workspace, "test")
    assert "model/test@2, which was rolled back" in project.retrain_at_once().message


def test_a_plan_gives_the_length_of_a_continued_run(promoted, tmp_path):
    project = promoted[0].copy(tmp_path)
    champions.roll_back(project.workspace, "test")
    step = project.plan_retrain(retrain={"epochs": 2})[0][-1]
    assert (step.kind, step.action) == ("model", "build") and "steps of 8 × 32" in step.outlook


def test_show_prints_a_verdict(promoted, capsys):
    assert main(["show", "verdict/test", "--workspace", promoted[0].workspace.store.url]) == 0
    shown = capsys.readouterr().out
    assert "new text" in shown and "95% interval" in shown and "promote" in shown


def test_small_files_end_it_before_a_corpus_is_built(project):
    project.add("02", stories(100, 3))
    report = project.retrain_at_once()
    assert report.result == "too little new" and "02.jsonl" in report.message
    assert len(project.workspace.artifacts("corpus")) == 1


def test_text_is_new_until_a_champion_has_had_it(project):
    project.add("02", stories(100, 30))
    undecided = project.retrain()
    assert (undecided.result, undecided.champion) == ("cannot tell", "model/test@1")
    assert "too little is held out" in undecided.message
    assert project.retrain_at_once().result == "nothing new"

    project.add("03", stories(130, 30))
    waiting = project.retrain(retrain={"min_new_bytes": 25_000})
    novelty = made_by(waiting)["novelty"].metrics
    assert waiting.result == "too little new"
    assert novelty["new_documents"] + novelty["new_held_out_documents"] == 60


def test_a_verdict_is_void_if_the_champion_has_moved(promoted, tmp_path):
    def meddling(runner):
        if runner.stage.kind == "verdict":
            champions.promote(workspace, "test", workspace.get("model/test@2"))
            champions.roll_back(workspace, "test")
        return run_here(runner)

    project = promoted[0].copy(tmp_path)
    workspace = project.workspace
    champions.roll_back(workspace, "test")
    report = project.retrain(meddling, retrain={"verdict": {"seeds": 1, "max_forgetting": 5}})
    assert [each.artifact.ref.kind for each in report.outcomes if not each.reused] == ["verdict"]
    assert read_verdict(report.verdict).answer == "promote"
    assert (report.result, report.champion) == ("void", "model/test@1")


def test_a_promotion_that_a_crash_cut_off_is_made_by_the_next_retrain(promoted, tmp_path):
    project = promoted[0].copy(tmp_path)
    project.workspace.store.remove("champions/test/2.json")
    report = project.retrain_at_once()
    assert (report.result, report.champion) == ("promote", "model/test@2")


def test_a_worse_model_made_afresh_is_refused_across_tokenizers(project):
    project.add("02", stories(100, 100))
    report = project.retrain(
        retrain={"start": "afresh"}, tokenizer={"vocab_size": 360}, pretrain={"steps": 3}
    )
    assert (report.result, report.champion) == ("refuse", "model/test@1")
    assert "tokenizers differ" in read_verdict(report.verdict).notes[0]


def test_the_published_model_is_the_first_champion_and_stays_in_the_verdicts(first_month, tmp_path):
    shutil.copytree((first_month.workspace.get("model/test").store / "hf").url, tmp_path / "bert")
    rows = [{"text": prose(n, t, 2), "label": t} for n in range(900, 930) for t in ("sea", "farm")]
    task = {"name": "topic", "kind": "classify", "path": "topic.jsonl", "mode": "probe"}
    write_jsonl(tmp_path / "topic.jsonl", rows)
    project = Project(tmp_path, tokenizer={}, evaluate={"tasks": [task]})
    keys = {
        "pretrain": {"init_from": str(tmp_path / "bert")},
        "retrain": {"verdict": {"seeds": 1, "max_task_drop": 100}},
    }
    project.add("01", stories(0, 100))
    first = read_verdict(project.retrain(**keys).verdict)
    assert first.models == {"challenger": "model/test@1", "champion": "pretrained/bert@1"}
    assert project.history == [("pretrained/bert@1", "start"), ("model/test@1", "verdict")]

    project.add("02", stories(100, 100))
    second = read_verdict(project.retrain(**keys).verdict)
    assert [each.name for each in second.comparisons] == ["new text", "old text", "topic"]
    assert second.comparisons[2].scores["published"] == first.comparisons[1].scores["champion"]
    assert second.comparisons[0].scores["published"] > second.comparisons[0].scores["champion"]


@pytest.mark.parametrize("has_head", [False, True])
def test_to_beat_a_head_that_was_never_trained_proves_nothing(tmp_path, has_head):
    folder = save_encoder(tmp_path / "bert")
    if not has_head:
        AutoModel.from_pretrained(folder).save_pretrained(folder)
    project = Project(tmp_path, tokenizer={})
    project.add("01", stories(0, 100))
    report = project.retrain(pretrain={"init_from": str(folder), "steps": 5})
    assert (report.result, report.champion) == ("cannot tell", "pretrained/bert@1")
    assert "no trained masked-LM head" in report.message and "kind: classify" in report.message
    assert any("unigram baseline" in note for note in read_verdict(report.verdict).notes)


def test_an_embedder_is_judged_by_its_own_vectors_and_nothing_else(tmp_path):
    folder, project = save_embedder(tmp_path / "embedder"), Project(tmp_path, tokenizer={})
    keys = {"pretrain": {"method": "roberta", "init_from": str(folder), "steps": 5}}
    project.add("01", stories(0, 100))
    index = (folder / "modules.json").rename(tmp_path / "modules.json")
    project.run(**keys)
    index.rename(folder / "modules.json")
    report = project.retrain(**keys)
    assert project.history == [(f"pretrained/embedder@{n}", "start") for n in (1, 2)]
    assert report.result == "cannot tell" and "kind: sts" in report.message

    task = {"name": "alike", "kind": "sts", "path": "pairs.csv", "calibrations": ["whitening"]}
    write_pairs(tmp_path / "pairs.csv", scored_pairs(60))
    search = {"name": "search", "kind": "retrieve", "path": "pairs.csv"}
    search |= {"question_field": "1", "answer_field": "2"}
    report = project.retrain(**keys, evaluate={"tasks": [task, search]})
    shipped = made_by(report)["evaluation"].metrics["tasks"]
    compared = [each.scores["challenger"] for each in read_verdict(report.verdict).comparisons]
    expected = [shipped["alike"]["spearman"], shipped["search"]["ndcg@10"]]
    assert compared == pytest.approx(expected, abs=1e-3)


def test_a_challenger_that_has_learnt_next_to_nothing_is_not_promoted(project):
    project.add("02", stories(100, 100))
    report = project.retrain(retrain={"learning_rate": 3e-7})
    assert read_verdict(report.verdict).comparisons[0].interval[0] > 0
    assert report.result == "cannot tell" and "less than the 0.1% that counts" in report.message


def test_init_from_champion_is_pinned_once_it_has_given_a_model(project):
    keys = {"pretrain": {"init_from": "champion"}}
    model = project.run(**keys)["model"].artifact
    assert project.history == [("model/test@1", "first")]  # a plain run moves nothing
    champions.promote(project.workspace, "test", model)
    assert {step.action for step in Line(project.recipe(**keys)).plan()} == {"reuse"}
    project.add("02", stories(100, 10))
    assert Line(project.recipe(**keys)).recipe.pretrain.init_from == "model/test@2"


@pytest.mark.parametrize("start", [None, "champion"])
def test_a_line_with_a_tokenizer_of_characters_can_be_continued(project, start):
    project.add("02", stories(100, 100))
    recipe = project.recipe(tokenizer={"level": "character"}, pretrain={"init_from": start})
    assert "continued from model/test@1" in Retraining(recipe).rehearse()[1]


def test_init_from_champion_needs_one(tmp_path):
    with pytest.raises(InputError, match="has no champion yet"):
        Line(Project(tmp_path).recipe(pretrain={"init_from": "champion"}))


def test_a_plan_says_what_would_happen_and_writes_nothing(project):
    assert project.plan_retrain()[1].startswith("Nothing is new")
    project.add("02", stories(100, 100))
    before = project.workspace.store.walk()
    [step], ending = project.plan_retrain()
    assert (step.kind, step.action, step.reason) == ("corpus", "build", "wire: 02.jsonl added")
    assert "continued from model/test@1" in ending
    assert project.workspace.store.walk() == before
