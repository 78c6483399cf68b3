import re
from datetime import date, timedelta

import pytest

from danlu.io.store import Checksum
from danlu.storage import Judgement, catalogue
from tests.histories import made

TOMORROW = date.today() + timedelta(days=1)


@pytest.mark.parametrize(
    ("filters", "numbers"),
    [
        ({}, [1, 2, 3]),
        ({"status": "refused"}, [3]),
        ({"status": "champion"}, [1]),
        ({"name": "ne*"}, [1, 2, 3]),
        ({"name": "other"}, []),
        ({"since": "1d", "until": TOMORROW}, [1, 2, 3]),
        ({"since": TOMORROW + timedelta(days=1)}, []),
        ({"until": "2020-01-01"}, []),
        ({"metrics": ["validation_loss<7", "validation_loss >= 6"]}, [2]),
    ],
)
def test_ls_filters(past, filters, numbers):
    listed = past.workspace.ls("model", **filters)
    assert [each["ref"] for each in listed] == [f"model/news@{n}" for n in numbers]


def test_ls_shows_a_task_score_and_marks_the_champion(past, ask):
    _, printed = ask(past.workspace, "ls", "--metric", "topic.accuracy>72")
    assert re.findall(r"(\S+@\d).* (\d+)\n", printed) == [("evaluation/news@3", "73")]
    assert re.search(r"model/news@1 +champion", ask(past.workspace, "ls")[1])


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("ls modle", "did you mean `model`"),
        ("ls --status acepted", "did you mean `accepted`"),
        ("ls --since 03/04/2026", "is not a date"),
        ("ls --metric validation_los<3", "did you mean `validation_loss`"),
        ("ls --metric validation_loss<low", "not a condition"),
        ("lineage", "no artifact is named"),
        ("lineage model/news --depth -1", "--depth"),
        ("diff model/news corpus/news", "different kinds"),
        ("why story --name nwes", "did you mean `news`"),
        ("report --name nwes", "did you mean `news`"),
        ("gc --keep -1", "negative"),
        ("gc --purge story --keep 1", "--purge takes no"),
        ("gc --purge absent --yes", "no corpus has a document"),
    ],
)
def test_bad_usage_is_explained(past, ask, words, told):
    status, printed = ask(past.workspace, *words.split())
    assert status == 2
    assert told in printed


def test_the_saved_catalogue_hides_no_later_change(project, monkeypatch):
    workspace = project.workspace
    monkeypatch.setattr(catalogue, "_WORTH_SAVING", 5)
    before = workspace.ls()
    assert workspace.store.exists(catalogue.CACHE)
    assert workspace.ls() == before
    workspace.record_judgement(workspace.get("model/news@3"), Judgement(key="new", findings=[]))
    made(workspace, "model", "news")
    workspace.gc(keep=1, delete=True)
    after = workspace.ls()
    assert [each["status"] for each in workspace.ls("model")] == ["accepted"] * 4
    assert workspace.ls(status="collected")
    workspace.store.write(catalogue.CACHE, b"[[1, 2")
    assert workspace.ls() == after


def test_lineage_reaches_the_source_files_through_init_from(past):
    artifacts = past.workspace.lineage("model/news@2")["artifacts"]
    assert {"model/news@1", "corpus/news@1", "corpus/news@2"} <= artifacts.keys()
    assert "model/news@3" not in artifacts
    file = artifacts["corpus/news@2"]["sources"]["text"][1]
    assert file["sha256"] == Checksum.of((past.folder / "text/02.jsonl").read_bytes()).sha256


def test_lineage_goes_down_and_stops_at_a_depth(past):
    down = past.workspace.lineage("model/news@champion", "down")["artifacts"]
    assert {ref for ref in down if ref.startswith("model")} == {"model/news@1", "model/news@2"}
    near = past.workspace.lineage("model/news@2", depth=1)["artifacts"]
    assert set(near) == {"model/news@2", "tokens/news@2", "pretrained/news-1@1"}


@pytest.mark.parametrize("words", ["evaluation/news@2", "corpus/news@1 --down"])
def test_a_tree_has_each_artifact_once(past, ask, words):
    artifacts = ask(past.workspace, "lineage", *words.split(), "--json")[1]["artifacts"]
    tree = ask(past.workspace, "lineage", *words.split())[1]
    assert sorted(
        re.findall(r"(\S+@\d+)  (?:accepted|refused|champion|set aside)", tree)
    ) == sorted(artifacts)


def test_a_long_line_of_models_stays_on_the_screen(project, ask):
    model = project.workspace.get("model/news@2")
    for _ in range(70):
        model = made(project.workspace, "model", "news", {"pretrained": model})
    tree = ask(project.workspace, "lineage", "model/news")[1]
    assert max(map(len, tree.splitlines())) < 110
    assert "01.jsonl" in tree
    assert "more artifacts" in project.workspace.mermaid("model/news")


def test_no_file_name_can_be_read_as_mermaid(project):
    project.add('a"] --> x[<img src=y> `*b*` www.c.org', [{"text": "one more document"}])
    project.run()
    chart = project.workspace.mermaid("corpus/news")
    labels = re.findall(r'"(.*)"', chart)
    assert "corpus/news@3" in labels
    assert not re.search(r'["<>\[\]`*]|www\.', "".join(labels).replace("<br/>", ""))


def test_diff_tells_of_settings_data_and_scores(past, ask):
    difference = past.workspace.diff("model/news@1", "model/news@2")
    assert difference["settings"] == {"model.budget.steps": [10, 20]}
    assert difference["inputs"]["init_from"] == [None, "model/news@1"]
    assert [(each["file"], each["change"]) for each in difference["files"]] == [
        ("02.jsonl", "added")
    ]
    before, after = (past.workspace.get(f"corpus/news@{n}").metrics["kept"] for n in (1, 2))
    expected = {"shared": before, "added": after - before, "removed": 0}
    assert difference["documents"]["train"] == expected
    assert difference["scores"] == {"topic.accuracy": [71, 72]}
    assert (
        "dropped.near_duplicate" in ask(past.workspace, "diff", "corpus/news@1", "corpus/news")[1]
    )
