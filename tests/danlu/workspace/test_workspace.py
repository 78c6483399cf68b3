import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from danlu import InputError, Workspace
from danlu.io.store import Store
from danlu.storage import Judgement, Manifest, Ref
from danlu.storage.records import Finding


def manifest(fingerprint, folder="data"):
    return Manifest(
        kind="corpus", stage_version=1, fingerprint=fingerprint, content="", folder=folder
    )


def judgement(passed):
    finding = Finding(check="c", expectation="e", passed=passed, expected="", observed="")
    return Judgement(key=str(passed), findings=[finding])


def test_one_of_many_racers_creates_a_record(tmp_path):
    store = Store(str(tmp_path))
    with ThreadPoolExecutor(16) as pool:
        won = list(pool.map(lambda n: store.create("a/race.json", str(n).encode()), range(16)))
    assert won.count(True) == 1
    assert store.read_json("a/race.json") == won.index(True)
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["race.json"]


def test_losers_of_a_race_adopt_the_winner_and_numbers_are_not_shared(tmp_path):
    workspace = Workspace(tmp_path)
    with ThreadPoolExecutor(12) as pool:
        made = list(
            pool.map(lambda n: workspace.commit(manifest(f"f{n % 4}", f"d{n}"), "news"), range(12))
        )
    assert made[:4] == made[4:8] == made[8:]
    assert sorted(artifact.ref.number for artifact in made[:4]) == [1, 2, 3, 4]


def test_latest_is_the_highest_number(tmp_path):
    workspace = Workspace(tmp_path)
    for n in range(11):
        workspace.commit(manifest(f"f{n}"), "新闻")
    assert str(workspace.get("corpus/新闻@latest").ref) == "corpus/新闻@11"
    assert workspace.get("corpus/新闻@2").manifest.fingerprint == "f1"


def test_two_names_can_share_one_artifact(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.commit(manifest("f"), "a")
    assert workspace.find("corpus", "b", "f").ref == Ref("corpus", "b", None)
    assert str(workspace.claim("corpus", "b", "f").ref) == "corpus/b@1"


def test_status_follows_the_latest_judgement(tmp_path):
    workspace = Workspace(tmp_path)
    artifact = workspace.commit(manifest("f"), "news")
    statuses = [artifact.status]
    for passed in (True, False, True):
        workspace.record_judgement(artifact, judgement(passed))
        statuses.append(workspace.get("corpus/news@1").status)
    assert statuses == ["unjudged", "accepted", "refused", "accepted"]


@pytest.mark.parametrize(
    ("ref", "told"),
    [
        ("corpus/nwes", "did you mean `news`"),
        ("corpus/news@7", "the latest is corpus/news@1"),
        ("corups/news", "did you mean `corpus`"),
        ("corpus/../news", "not a ref"),
        ("news", "not a ref"),
    ],
)
def test_a_wrong_ref_is_explained(tmp_path, ref, told):
    workspace = Workspace(tmp_path)
    workspace.commit(manifest("f"), "news")
    with pytest.raises(InputError, match=told):
        workspace.get(ref)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "danlu-workspace.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(InputError, match="upgrade Danlu"):
        Workspace(tmp_path)


def test_a_link_that_nfs_made_and_then_repeated_is_no_lost_race(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths), link(*paths)])
    assert [Store(str(tmp_path)).create("a.json", b"same") for _ in range(2)] == [True, False]
