import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from danlu.storage import champions
from danlu.workspace import Workspace
from danlu_cli.main import main
from tests.released.json_keys import require_released_keys
from tests.support import accepted_artifact


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    for number in range(3):
        accepted_artifact(workspace, "model", lambda store, n=number: store.write_json("n", n))
    return workspace


@pytest.fixture
def danlu(workspace, capsys):
    def call(*words, status=0):
        assert main([*words, "--workspace", workspace.store.url, "--json"]) == status
        return require_released_keys(words, json.loads(capsys.readouterr().out))

    return call


def test_repeated_rollbacks_go_further_back(danlu):
    for number in (1, 2, 3, 3):
        danlu("promote", f"model/test@{number}", "--reason", "试一试")
    assert danlu("rollback")["champion"] == "model/test@2"
    assert danlu("rollback", "model/test@champion")["champion"] == "model/test@1"
    assert "no champion before model/test@1" in danlu("rollback", status=2)["error"]["cause"]
    danlu("promote", "model/test@3")
    assert danlu("rollback", "test")["champion"] == "model/test@1"
    moves = danlu("champions")["moves"]
    assert [move["model"][-1] for move in moves] == list("1232131")
    assert moves[1]["previous"] == "model/test@1" and moves[1]["reason"] == "试一试"
    assert danlu("show", "model/test@champion")["ref"] == "model/test@1"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("show", "model/test@champion"), "`test` has no champion"),
        (("show", "corpus/test@champion"), "only a model"),
        (("promote", "corpus/test@1"), "not a model"),
        (("promote", "model/test@1", "--name", "../x"), "not a"),
        (("rollback",), "has no champion"),
    ],
)
def test_bad_requests_are_explained(danlu, words, cause):
    assert cause in danlu(*words, status=2)["error"]["cause"]


def test_of_racing_moves_exactly_one_is_made(workspace):
    rivals = [champions.Move.after(None, f"model/test@{n % 3 + 1}", "first") for n in range(12)]
    with ThreadPoolExecutor(12) as pool:
        won = list(pool.map(lambda move: champions.record(workspace, "test", move), rivals))
    assert sum(won) == 1 and champions.moves(workspace, "test") == [rivals[won.index(True)]]
