"""What the command does before any engine starts."""

import gzip
import json

import pytest

from danlu import load_recipe
from danlu.display.terminal import printable
from danlu_cli.main import main
from tasks.drafting.demo import PACKAGES, write_demo
from tests.command import write_project
from tests.released.json_keys import require_released_keys
from tests.support import prose, write_jsonl


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DANLU_WORKSPACE", raising=False)

    def call(*words):
        status = main([*words, "--json"])
        printed = capsys.readouterr()
        return status, require_released_keys(words, json.loads(printed.out)), printed.err

    return call


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("run absent.yaml", "cannot read the recipe"),
        ("run recipe.yaml --set pretrain.stepz=3", "did you mean `steps`"),
        ("run recipe.yaml --set corpus.sources.0.path=txet", "did you mean `text`"),
        ("run recipe.yaml --set corpus.sources.0.path=text/*.csv", "no file matches"),
        ("run recipe.yaml --set evaluate.tasks.0.path=absent", "does not exist"),
        ("run recipe.yaml --set gates.model.suite=absent.json", "cannot read the suite"),
        ("run recipe.yaml --set tokenizer.add_words=[ship]", "pretrain.init_from"),
        ("run recipe.yaml --set workspace=recipe.yaml", "workspace"),
        ("run recipe.yaml --until done", "is not a stage"),
        ("fly", "invalid choice"),
        ("ls", "no workspace"),
        ("init absent", "does not exist"),
        ("init text", "there already"),
    ],
)
def test_bad_input_is_refused_with_status_2(command, tmp_path, words, told):
    write_project(tmp_path)
    if words == "init absent":
        (tmp_path / "recipe.yaml").unlink()
    status, printed, errors = command(*words.split())
    assert (status, printed["status"]) == (2, "invalid")
    assert told in errors
    assert "Starting" not in errors
    assert not (tmp_path / "workspace").exists()


def test_plan_builds_nothing(command, tmp_path):
    write_project(tmp_path)
    status, printed, _ = command("plan", "recipe.yaml")
    assert (status, {step["action"] for step in printed["stages"].values()}) == (0, {"build"})
    assert not (tmp_path / "workspace").exists()


def test_init_writes_a_recipe_that_plans(command, tmp_path):
    write_project(tmp_path)
    months = [
        write_jsonl(tmp_path / f"新闻: #1/2024.{n}.jsonl", [{"Content": prose(n)}]) for n in (1, 2)
    ]
    (tmp_path / "no").mkdir()
    (tmp_path / "no/book.txt.gz").write_bytes(gzip.compress(prose(3).encode()))
    words = ("init", *map(str, months), "no", "--task", "classify:topic", "-o", "lines/new.yaml")
    assert command(*words)[0] == 0
    recipe = load_recipe(tmp_path / "lines/new.yaml")
    assert [(source.name, source.path) for source in recipe.corpus.sources] == [
        ("新闻-1", str(tmp_path / "新闻: #1/*.jsonl")),
        ("no", str(tmp_path / "no")),
    ]
    assert (
        recipe.corpus.decontaminate == [recipe.evaluate.tasks[0].path] == [str(tmp_path / "topic")]
    )
    assert "# JSON Lines" in (tmp_path / "lines/new.yaml").read_text()
    assert command("plan", "lines/new.yaml")[0] == 0


def test_init_keeps_the_documents_that_a_task_searches_in_the_corpus(command, tmp_path):
    write_project(tmp_path)
    (tmp_path / "test.csv").write_text("question,answer\nWho sails?,The captain\nWhere?,At sea\n")
    assert command("init", "text", "--task", "retrieve:test.csv", "-o", "new.yaml")[0] == 0
    recipe = load_recipe(tmp_path / "new.yaml")
    assert (recipe.corpus.decontaminate, recipe.evaluate.tasks[0].kind) == ([], "retrieve")


def test_init_does_not_decontaminate_against_all_of_an_unsplit_task(command, tmp_path):
    write_project(tmp_path)
    (tmp_path / "topic/train.jsonl").rename(tmp_path / "labels.jsonl")
    assert command("init", "text", "--task", "classify:labels.jsonl", "-o", "new.yaml")[0] == 0
    assert load_recipe(tmp_path / "new.yaml").corpus.decontaminate == []
    assert command("init", "text", "--task", "glue:absent", "-o", "other.yaml")[0] == 2


def test_init_keeps_files_apart_when_a_glob_would_take_more(command, tmp_path):
    files = [write_jsonl(tmp_path / f"text/{n}.jsonl", [{"text": prose(n)}]) for n in "abc"]
    _, printed, _ = command("init", *map(str, files[:2]))
    assert [source["name"] for source in printed["sources"]] == ["a", "b"]


def test_the_demo_has_text_from_every_package_and_keeps_edits(tmp_path):
    recipe = write_demo(tmp_path)
    dev = list(map(json.loads, (tmp_path / "which-package/dev.jsonl").read_text().splitlines()))
    train = (tmp_path / "which-package/train.jsonl").read_text()
    assert {row["label"] for row in dev} == set(PACKAGES)
    assert not [row for row in dev if json.dumps(row["text"]) in train]
    recipe.write_text(recipe.read_text() + "seed: 7\n")
    assert load_recipe(write_demo(tmp_path)).seed == 7


def test_escape_codes_in_a_document_are_shown_not_obeyed():
    assert printable("a\x1b[2J\x07\n丹") == "a\\x1b[2J\\x07\n丹"
