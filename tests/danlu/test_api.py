"""The Python API: what it takes and returns, and how it behaves in someone else's process."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import danlu
from danlu_cli.main import main
from tests.command import write_decoys, write_project
from tests.small_encoders import WIDTH, save_encoder
from tests.tasks.retrain.support import after_first_month

NOTEBOOK = """
import asyncio, json, logging, os, signal, threading
from concurrent.futures import ThreadPoolExecutor

import danlu
import psutil

def state():
    signals = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    root = logging.getLogger()
    children = psutil.Process().children(recursive=True)
    return dict(os.environ), os.getcwd(), signals, list(root.handlers), root.level, children

async def cell():
    before, loop = state(), asyncio.get_running_loop()
    recipe = danlu.load_recipe("recipe.yaml").model_copy(update={"name": "mine"})
    ran = danlu.run(recipe, until="corpus")
    with ThreadPoolExecutor(1) as thread:
        vectors = thread.submit(danlu.embed, "encoder", ["a ship", "丹炉", "a ship"]).result()
    assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
    assert asyncio.get_running_loop() is loop
    await asyncio.sleep(0)
    print(json.dumps({"ran": ran, "vectors": vectors.tolist()}))

asyncio.run(cell())
"""


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def recipe(tmp_path):
    return write_project(tmp_path)


@pytest.fixture
def first_month(tmp_path_factory, tmp_path):
    return after_first_month(tmp_path_factory.getbasetemp()).copy(tmp_path)


@pytest.mark.engines
def test_it_works_twice_in_a_notebook_beside_decoys_and_leaves_nothing_behind(recipe, tmp_path):
    write_decoys(tmp_path)
    save_encoder(tmp_path / "encoder")
    done = python(NOTEBOOK, tmp_path)
    assert done.returncode == 0, done.stderr
    told = json.loads(done.stdout)
    assert told["ran"]["artifacts"]["corpus"]["ref"] == "corpus/mine@1"
    ship, other, again = vectors = np.array(told["vectors"])
    assert vectors.shape == (3, WIDTH)
    assert np.allclose(ship, again, atol=1e-5) and not np.allclose(ship, other, atol=1e-5)
    assert "Building corpus/mine" in done.stderr
    assert "Traceback" not in done.stderr and "never awaited" not in done.stderr


def test_importing_danlu_loads_next_to_nothing(tmp_path):
    loaded = python("import sys, danlu; print(*sys.modules)", tmp_path).stdout.split()
    assert "danlu" in loaded
    assert not {"danlu.api", "flows", "tasks", "numpy", "pydantic", "rich"} & set(loaded)


def test_a_module_of_the_users_that_has_taken_one_of_our_names_is_explained(recipe, tmp_path):
    (tmp_path / "tasks.py").touch()
    done = python("import tasks, danlu; danlu.plan('recipe.yaml')", tmp_path)
    assert "another of that name is imported already" in done.stderr


def test_a_function_returns_what_its_command_prints(recipe, capsys):
    assert main(["plan", str(recipe), "--set", "pretrain.steps=7", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert danlu.plan(recipe, overrides={"pretrain.steps": np.int64(7)}) == printed
    assert printed["estimate"]["steps"] == 7


def test_a_recipe_may_be_made_or_changed_in_memory(recipe, tmp_path, monkeypatch):
    loaded = danlu.load_recipe(recipe)
    assert danlu.plan(loaded) == danlu.plan(recipe)
    changed = loaded.model_copy(update={"pretrain": {"steps": "2K"}})
    assert danlu.plan(changed)["estimate"]["steps"] == 2000
    assert danlu.plan(changed, overrides=["pretrain.steps=9"])["estimate"]["steps"] == 9
    monkeypatch.chdir(tmp_path)
    made = danlu.Recipe(name="made", corpus={"sources": [{"name": "text", "path": "text"}]})
    assert list(danlu.plan(made, "tokenizer")["stages"]) == ["corpus", "tokenizer"]


def test_a_recipe_in_memory_reuses_what_its_file_made(first_month):
    recipe = first_month.recipe()
    ran = danlu.run(recipe)
    assert ran["status"] == "ok" and all(each["reused"] for each in ran["artifacts"].values())
    assert danlu.retrain(recipe)["result"] == "nothing new"


def test_a_model_is_exported_from_the_workspace_of_a_recipe(first_month, tmp_path):
    written = danlu.export("model/test", tmp_path / "out", workspace=first_month.recipe())
    assert (written["ref"], written["champion"]) == ("model/test@1", True)
    assert written["files"] == len(list((tmp_path / "out").iterdir()))


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda recipe: danlu.run(recipe, "tokenz"), "did you mean `tokens`"),
        (lambda recipe: danlu.run(recipe, overrides={"pretrain.stepz": 3}), "did you mean `steps`"),
        (
            lambda recipe: danlu.run(danlu.load_recipe(recipe).model_copy(update={"seed": -1})),
            "seed",
        ),
        (lambda recipe: danlu.evaluate("model/tiny"), "give `tasks`"),
        (lambda recipe: danlu.evaluate("model/tiny", recipe=recipe), "no model/tiny"),
        (lambda recipe: danlu.embed("model/tiny", []), "not sentences"),
        (lambda recipe: danlu.embed("model/tiny", ["a"], pooling="sum"), "pooling"),
        (lambda recipe: danlu.export("model/tiny", "out"), "no workspace"),
    ],
)
def test_bad_input_is_an_input_error_and_writes_nothing(recipe, monkeypatch, call, told):
    monkeypatch.chdir(recipe.parent)
    monkeypatch.delenv("DANLU_WORKSPACE", raising=False)
    with pytest.raises(danlu.InputError, match=told):
        call(recipe)
    assert not Path("workspace").exists()
