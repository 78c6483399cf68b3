"""The commands that need no engine. The others are held to their keys wherever tests run them."""

import json
import tarfile
from pathlib import Path

import pytest

from danlu_cli.main import main
from tests.command import write_project
from tests.released.json_keys import require_released_keys


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    write_project(folder)
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "init text -o new.yaml",
        "plan recipe.yaml",
        "plan recipe.yaml --retrain",
        "preview recipe.yaml",
        "ablate recipe.yaml span-objectives --plan",
        "doctor recipe.yaml",
        "ls",
        "show model/test@2",
        "lineage model/test@2",
        "lineage model/test@2 --mermaid",
        "lineage model/test@2 --openlineage events.jsonl",
        "diff model/test@1 model/test@2",
        "why 01-0",
        "report",
        "verify",
        "gc",
        "gc --purge 01-0",
        "export model/test@2 model",
        "export corpus/test@1 corpus.jsonl",
        "champions",
    ],
)
def test_a_command_keeps_its_keys(folder, words, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DANLU_WORKSPACE", raising=False)
    assert main([*words.split(), "--json"]) == 0
    require_released_keys(words.split(), json.loads(capsys.readouterr().out))


def test_a_lost_key_is_noticed():
    value = {"deleted": False, "size": 0, "running": [], "items": [{"what": "cache", "name": "a"}]}
    with pytest.raises(AssertionError, match=r"has lost .*size"):
        require_released_keys(["gc"], value)
