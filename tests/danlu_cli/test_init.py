"""`init` says what it cannot read, and `plan` takes every recipe that it writes."""

import json
import textwrap

import pytest

from danlu import load_recipe
from danlu_cli.main import main
from ray_train.cards import Cards
from tests.released.json_keys import require_released_keys
from tests.support import prose

STORIES = [prose(seed, sentences=3) for seed in range(600)]
CHINESE = [f"第{n}天，天气很好，我们去公园散步，看见许多人在湖边钓鱼。" for n in range(200)]
SLIDES = b"PK\x03\x04" + bytes(range(256)) * 9
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(99)
POST = {"id": "a", "score": 3, "url": "http://a.test/", "subreddit": "news", "title": "A post"}


def jsonl(texts, field="text"):
    return "".join(json.dumps({field: text}) + "\n" for text in texts)


def lines(count, start=0):
    return "\n".join(STORIES[start : start + count])


def labelled(count, start=0):
    rows = (f"{text},{'ab'[n % 2]}\n" for n, text in enumerate(STORIES[start : start + count]))
    return "text,label\n" + "".join(rows)


ARTICLES = {f"text/{n}.txt": lines(5, 5 * n) for n in range(60)}
NEWS = {"text/a.jsonl": jsonl(STORIES[:50])}
TWO_FIELDS = "question,answer\n" + "".join(f"{STORIES[n]},{STORIES[n + 99]}\n" for n in range(50))
FOLDERS = {
    "small files": ARTICLES,
    "a doubt of layout": {f"text/{n}.txt": lines(50, 10 * n) for n in range(5)},
    "a doubt of field": {"text/qa.csv": TWO_FIELDS},
    "a doubt beside other fields": NEWS | {"text/qa.csv": TWO_FIELDS},
    "a field each": NEWS | {"text/b.jsonl": jsonl(STORIES[50:99], "content")},
    "numbers beside a field": {"text/qa.csv": TWO_FIELDS, "text/n.csv": "x,y\n1,2\n3,4\n"},
    "a collection among articles": ARTICLES | {"text/list.txt": lines(600)},
    "unlike subfolders": {f"text/a/{n}.txt": lines(5, n) for n in range(9)}
    | {"text/b/list.txt": lines(600), "text/c/x.png": PICTURE, "text/README.md": "About"},
    "an unknown archive": NEWS | {"text/b.7z": b"7z\xbc\xaf\x27\x1c" + bytes(99)},
    "links beside text": NEWS | {"text/RS_2005-06": json.dumps(POST) + "\n"},
    "odd names": {
        "text/#1: [a]\n.txt": lines(200),
        "text/*.pptx": SLIDES,
        "text/- x.7z": b"\0" * 9,
    },
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DANLU_WORKSPACE", raising=False)
    monkeypatch.setattr("tasks.drafting.draft.local_cards", lambda: None)

    def call(*words, files=None, as_json=True):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status = main([*words, *["--json"] * as_json])
        printed = capsys.readouterr().out
        return status, require_released_keys(words, json.loads(printed)) if as_json else printed

    return call


@pytest.mark.parametrize("kind", FOLDERS)
def test_plan_takes_what_init_writes(command, kind):
    assert command("init", "text", files=FOLDERS[kind])[0] == 0
    status, planned = command("plan", "recipe.yaml")
    assert status == 0, planned
    assert planned["estimate"]["documents"] >= 50


TASKS = {
    "classify": {"task/train.csv": labelled(40), "task/dev.csv": labelled(20, 40)},
    "summarize": {
        "task/train.jsonl": json.dumps({"document": lines(3), "summary": "The sea."}) + "\n",
        "task/dev.jsonl": json.dumps({"document": lines(3, 3), "summary": "The ship."}) + "\n",
    },
    "tag": {f"task/{split}.txt": f"Ann B-PER\n{split} O\n\n" * 20 for split in ("train", "dev")},
}


@pytest.mark.parametrize("kind", TASKS)
def test_plan_takes_the_tasks_that_init_writes(command, kind):
    status, printed = command("init", "text", "--task", f"{kind}:task", files=NEWS | TASKS[kind])
    assert status == 0
    assert "train" in printed["tasks"][0]["read"]["summary"]
    status, planned = command("plan", "recipe.yaml")
    assert status == 0
    assert printed["tasks"][0]["read"]["summary"] in planned["stages"]["evaluation"]["outlook"]


@pytest.mark.parametrize(
    ("files", "words", "told"),
    [
        ({"text/a.pptx": SLIDES}, "", ".pptx files are not read"),
        ({"text/RS": json.dumps(POST) + "\n"}, "", "--set fetch=true"),
        (NEWS, "--set layuot=line", "did you mean `layout`"),
        (NEWS, "--set layout=lines", "line"),
        (NEWS | {"task/a.csv": "x,y\n1,2\n"}, "--task classify:task", "task"),
    ],
)
def test_no_recipe_is_written_that_would_be_refused(command, tmp_path, files, words, told):
    status, printed = command("init", "text", *words.split(), files=files)
    assert (status, (tmp_path / "recipe.yaml").exists()) == (2, False)
    assert told in " ".join(printed["error"].values())


def test_what_cannot_be_read_is_listed_and_excluded_and_pictures_are_not(command):
    files = NEWS | {"text/a.pptx": SLIDES, "text/b.pptx": SLIDES, "text/c.png": PICTURE}
    _, printed = command("init", "text", files=files, as_json=False)
    lost, harmless = printed.split("Not read")[1].split("Passed over")
    assert "a.pptx, b.pptx" in lost
    assert "c.png" in harmless
    assert load_recipe("recipe.yaml").corpus.sources[0].exclude == ["*.pptx"]


def test_a_crawl_that_is_taken_for_reddits_pages_is_said_to_be(command):
    head = f"WARC-Type: conversion\r\nWARC-Target-URI: {POST['url']}\r\nContent-Length: 6"
    files = {
        "RS_2005-06": json.dumps(POST),
        "crawl.wet": f"WARC/1.0\r\n{head}\r\n\r\nWords.\r\n\r\n",
    }
    _, printed = command("init", *files, files=files, as_json=False)
    assert "with their pages from crawl" in printed
    assert load_recipe("recipe.yaml").corpus.sources[0].pages.endswith("crawl.wet")


def test_a_file_unlike_the_rest_gets_a_source_of_its_own(command):
    command("init", "text", files=FOLDERS["a collection among articles"])
    sources = load_recipe("recipe.yaml").corpus.sources
    assert [(each.layout, each.exclude) for each in sources] == [
        ("file", ["./list.txt"]),
        ("line", []),
    ]


def test_a_guess_has_its_evidence_and_is_checked_against_later_files(command, tmp_path):
    command("init", "text", files={"text/jan.txt": lines(80)})
    assert "layout: line  # in doubt, and may be `file`. jan.txt: 80 lines" in (
        (tmp_path / "recipe.yaml").read_text()
    )
    planned = command("plan", "recipe.yaml", files={"text/feb.txt": lines(500, 80)})[1]
    assert planned["estimate"]["documents"] == 580
    wrapped = {"text/mar.txt": textwrap.fill(lines(50))}
    status, printed = command("plan", "recipe.yaml", files=wrapped)
    assert (status, printed["error"]["place"]) == (2, str(tmp_path / "text/mar.txt"))


def test_a_key_that_is_given_is_not_guessed(command):
    command("init", "text", "--set", "text.text_field=answer", files=FOLDERS["a doubt of field"])
    (source,) = load_recipe("recipe.yaml").corpus.sources
    assert (source.text_field, source.guessed) == ("answer", [])


@pytest.mark.parametrize(("texts", "level"), [(CHINESE, "character"), (STORIES, "byte")])
def test_chinese_gets_characters_and_whole_words(command, texts, level):
    command("init", "text", files={"text/a.jsonl": jsonl(texts)})
    recipe = load_recipe("recipe.yaml")
    assert recipe.tokenizer.level == level
    assert (recipe.pretrain.masking == "whole-word") == (level == "character")


@pytest.mark.parametrize(
    ("problem", "compute"), [(None, ("V100", 4)), ("PyTorch is a CPU build", (None, 1))]
)
def test_this_machines_cards_are_written_down(command, monkeypatch, tmp_path, problem, compute):
    cards = Cards("V100", 4, problem=problem)
    monkeypatch.setattr("tasks.drafting.draft.local_cards", lambda: cards)
    _, printed = command("init", "text", files=NEWS, as_json=False)
    written = load_recipe("recipe.yaml").compute
    assert (written.accelerator, written.workers) == compute
    assert (problem or "4 × V100") in printed


def test_a_small_corpus_is_pointed_to_a_published_start_for_its_language(command):
    files = NEWS | {"zh/a.jsonl": jsonl(CHINESE)}
    assert command("init", "text", files=files)[1]["suggested_start"].startswith("distilbert/")
    _, told = command("init", "zh", "-o", "zh.yaml", as_json=False)
    assert "too little to pretrain" in told and "--from google-bert/bert-base-chinese" in told


@pytest.mark.parametrize("method", ["roberta", "contrastive"])
def test_init_adapts_the_model_that_it_is_given_and_ships_the_task(command, tmp_path, method):
    from tests.small_encoders import save_embedder, save_encoder

    (save_encoder if method == "roberta" else save_embedder)(tmp_path / "start")
    files = {"text/a.jsonl": jsonl(CHINESE)} | TASKS["classify"]
    words = "--from", "start", "--task", "classify:task", "-o", "line/recipe.yaml"
    assert command("init", "text", *words, files=files)[1]["suggested_start"] is None
    recipe = load_recipe(tmp_path / "line/recipe.yaml")
    assert (recipe.pretrain.init_from, recipe.pretrain.method) == (str(tmp_path / "start"), method)
    assert [task.name for task in recipe.evaluate.shipped] == ["task"]
    status, planned = command("plan", "line/recipe.yaml")
    assert status == 0 and [*planned["stages"]][-2:] == ["champion's finetuned", "finetuned"]


def test_a_start_that_is_no_model_leaves_no_recipe(command, tmp_path):
    status, told = command("init", "text", "--from", "./text", files=NEWS)
    assert status == 2 and "--from" in str(told) and not (tmp_path / "recipe.yaml").exists()
