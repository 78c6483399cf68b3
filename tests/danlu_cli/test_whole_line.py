"""The installed command on real Prefect, Dask and Ray. One first run serves every test."""

import json
import os
import shutil

import pytest

from tests.command import danlu, write_decoys, write_project

pytestmark = pytest.mark.engines

STAGES = ["corpus", "tokenizer", "tokens", "model", "evaluation"]
ENGINES = "dask distributed great_expectations numba pandas prefect ray torch transformers"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("丹炉 [line]")
    write_project(folder)
    write_decoys(folder)
    ran = danlu("run", "recipe.yaml", "--json", cwd=folder)
    assert ran.status == 0, ran.stderr
    return folder, ran


@pytest.fixture
def project(first, tmp_path):
    """A copy of the project and its workspace, somewhere else."""
    return shutil.copytree(first[0], tmp_path / "copy")


def test_the_first_run_builds_and_accepts_every_stage(first):
    ran = first[1]
    artifacts = ran.json["artifacts"]
    assert (ran.json["status"], ran.reused) == ("ok", [])
    assert [each["ref"] for each in artifacts.values()] == [f"{kind}/tiny@1" for kind in STAGES]
    corpus, model, evaluation = (artifacts[k]["metrics"] for k in ("corpus", "model", "evaluation"))
    assert (corpus["records"], corpus["dropped"]) == (201, 1)
    assert model["validation_loss"] < model["initial_validation_loss"] - 1
    assert evaluation["tasks"]["topic"]["accuracy"] > 80
    assert "Traceback" not in ran.stderr


def test_a_second_run_reuses_everything_and_loads_no_engine(project):
    ran = danlu("run", "recipe.yaml", "--json", cwd=project, PYTHONPROFILEIMPORTTIME="1")
    assert ran.reused == STAGES
    assert not heavy_imports(ran.stderr)
    assert "Starting" not in ran.stderr


def heavy_imports(stderr):
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "danlu.errors" in imported
    return imported & set(ENGINES.split())


def test_a_new_learning_rate_rebuilds_only_the_model_and_its_evaluation(project):
    change = ("recipe.yaml", "--set", "pretrain.learning_rate=1e-3", "--json")
    planned = danlu("plan", *change, cwd=project).json["stages"]
    assert [step["action"] for step in planned.values()] == ["reuse"] * 3 + ["build"] * 2
    assert "learning_rate: 0.002 → 0.001" in planned["model"]["reason"]
    ran = danlu("run", *change, cwd=project)
    assert ran.reused == STAGES[:3]
    assert "Starting Dask" not in ran.stderr


def test_an_edit_of_the_same_size_rebuilds_the_corpus(project):
    stories = project / "text/stories.jsonl"
    stories.write_text(stories.read_text().replace("ship", "boat"))
    ran = danlu("run", "recipe.yaml", "--until", "corpus", "--json", cwd=project)
    (corpus,) = ran.json["artifacts"].values()
    assert (corpus["ref"], corpus["reason"]) == ("corpus/tiny@2", "stories: stories.jsonl changed")


def test_a_refusal_stops_the_line_and_says_what_to_change(project):
    strict = ("recipe.yaml", "--set", "gates.corpus.max_duplicate_share=0", "--json")
    for ran in (danlu("run", *strict, cwd=project) for _ in ("judged", "remembered")):
        assert (ran.status, ran.json["status"]) == (3, "refused")
        assert list(ran.json["artifacts"]) == ["corpus"]
        for told in ("expect_column", "observed", ">  copy", "gates.corpus.max_duplicate_share"):
            assert told in ran.stderr
        assert "Traceback" not in ran.stderr
    assert danlu("ls", "corpus", "--json", cwd=project).json[0]["status"] == "refused"
    planned = danlu("plan", *strict, cwd=project).json["stages"]
    assert {planned[kind]["action"] for kind in STAGES[1:]} == {"blocked"}


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--help"], "lineage"),
        (["--version"], "danlu 0."),
        (["ls"], "model/tiny@1"),
        (["show", "corpus/tiny"], "Dropped: exact duplicate"),
        (["show", "tokenizer/tiny"], "bytes_per_token"),
        (["show", "tokens/tiny"], "ids are in range"),
        (["show", "model/tiny@1"], "unigram baseline"),
        (["show", "evaluation/tiny"], "majority"),
        (["lineage", "evaluation/tiny"], "stories.jsonl"),
        (["run", "recipe.yaml"], "danlu export model/tiny@1"),
    ],
    ids=str,
)
def test_look_ups_tell_people_and_load_no_engine(first, words, told):
    ran = danlu(*words, cwd=first[0], PYTHONPROFILEIMPORTTIME="1")
    assert (ran.status, heavy_imports(ran.stderr)) == (0, set())
    assert told in ran.stdout


def test_look_ups_tell_programs(first):
    workspace = {"DANLU_WORKSPACE": str(first[0] / "workspace")}
    shown = danlu("show", "model/tiny", "--json", **workspace).json
    assert shown["flow_run"] and shown["versions"]["torch"]
    assert "Great Expectations" in (first[0] / shown["gate"]["data_docs"]).read_text()
    lineage = danlu("lineage", "model/tiny", "--json", **workspace).json["artifacts"]
    assert set(lineage) == {f"{kind}/tiny@1" for kind in STAGES[:4]}
    assert lineage["corpus/tiny@1"]["sources"]["stories"][0]["name"] == "stories.jsonl"


def test_a_corpus_exports_as_json_lines(project):
    def exported(*flags):
        assert danlu("export", "corpus/tiny", "out.jsonl", *flags, cwd=project).status == 0
        return list(map(json.loads, (project / "out.jsonl").read_text().splitlines()))

    documents = exported()
    assert len(documents) == 200
    assert {(d["source"], d["split"]) for d in documents} == {
        ("stories", "train"),
        ("stories", "holdout"),
    }
    assert danlu("export", "corpus/tiny", "out.jsonl", "--dropped", cwd=project).status == 2
    os.mkfifo(project / "pipe")
    for path in ("pipe", "out.parquet", "out.jsonl/inside"):
        assert danlu("export", "corpus/tiny", path, "--force", cwd=project).status == 2
    (drop,) = exported("--dropped", "--force")
    assert (drop["id"], drop["duplicate_of"]) == ("copy", "sea-0")


def test_a_model_exports_for_plain_transformers(project):
    from transformers import pipeline

    assert danlu("export", "model/tiny", "out", cwd=project).status == 0
    guesses = pipeline("fill-mask", str(project / "out"))("The ship passes <mask> island.")
    assert guesses[0]["sequence"] == "The ship passes the island."


def test_the_lines_classifier_is_kept_and_predicts_on_two_workers(project):
    task = ("--task", "topic=classify:topic", "--set", "epochs=3")
    tuned = danlu("finetune", "model/tiny@champion", *task, "--json", cwd=project).json
    assert tuned["ref"] == "finetuned/topic@1" and tuned["details"]["topic"]["examples"] == 50
    words = ("predict", tuned["ref"], "topic/dev.jsonl", "--set", "compute.workers=2")
    ran = danlu(*words, cwd=project)
    assert ran.status == 0 and "50, from `text`" in ran.stdout, ran.stderr
    given, found = (
        [json.loads(line)["label"] for line in (project / name).read_text().splitlines()]
        for name in ("topic/dev.jsonl", "dev.predictions.jsonl")
    )
    right = sum(a == b for a, b in zip(given, found, strict=True))
    assert 2 * right == pytest.approx(tuned["tasks"]["topic"]["accuracy"])
