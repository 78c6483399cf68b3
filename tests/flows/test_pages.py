"""The pages of a run and the answers of the look-up form, with the server stood in for."""

import re
from contextlib import nullcontext
from types import SimpleNamespace
from uuid import uuid4

import pytest

from danlu.display import markdown
from danlu.storage import Judgement
from danlu.storage.champions import promote
from danlu.storage.records import Finding
from flows import pages
from flows.serving.lookup import LookupForm
from tests.histories import made, two_months


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    return two_months(tmp_path_factory.mktemp("past"))


@pytest.fixture
def workspace(past, tmp_path):
    return past.copy_to(tmp_path).workspace


class Server:
    """Holds the name and the pages of one run."""

    def __init__(self):
        self.name, self.pages = "news: retrain", {"left by an earlier attempt": ""}

    def create(self, page, key, description):
        self.pages[key] = page
        return key

    def read_artifacts(self, artifact_filter):
        return [SimpleNamespace(id=key, type="markdown") for key in self.pages]

    def delete_artifact(self, key):
        del self.pages[key]

    def update_artifact(self, key, update):
        self.pages[key] = update.data

    def read_flow_run(self, run):
        return self

    def update_flow_run(self, run, name):
        self.name = name


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setattr(pages, "flow_run", SimpleNamespace(id=str(uuid4())))
    monkeypatch.setattr(pages, "get_client", lambda sync_client: nullcontext(server))
    monkeypatch.setattr(pages, "create_markdown_artifact", server.create)
    return server


def publish(workspace, ref):
    pages.publish_stage(SimpleNamespace(artifact=workspace.get(ref), reused=True), workspace)


def answer(workspace, question, subject="", **fields):
    form = LookupForm(recipe="recipe.yaml", question=question, subject=subject, **fields)
    return markdown.render(form.answer(workspace, "news"))


def test_the_end_of_a_run_shows_the_new_champion_and_the_verdict(workspace, server):
    def champions():
        return re.findall(r'"(model/news@\d)<br/>champion"', server.pages["summary"])

    publish(workspace, "model/news@2")
    assert (set(server.pages), champions()) == ({"model-news", "summary"}, ["model/news@1"])
    promote(workspace, "news", workspace.get("model/news@2"))
    for _ in range(2):  # as when the run is retried
        pages.publish_ending(workspace, "It is promoted", "promote")
    assert champions() == ["model/news@2"]
    assert server.name == "news: retrain → promote"
    assert server.pages["summary"].startswith("**It is promoted**")


@pytest.mark.parametrize(
    ("problem", "told"),
    [
        ("new text is in other languages", "Because new text is in other languages"),
        ("", "Because it fails the check “new text is in the usual languages”"),  # as 0.1.0 stored
    ],
)
def test_a_refusal_says_what_is_wrong(workspace, server, problem, told):
    check = "new text is in the usual languages"
    finding = Finding(
        check=check, problem=problem, expectation="e", passed=False, expected="", observed=""
    )
    workspace.record_judgement(
        workspace.get("corpus/news@2"), Judgement(key="", findings=[finding])
    )
    publish(workspace, "corpus/news@2")
    assert server.pages["summary"].startswith(
        f"### The gate refused corpus/news@2\n\n#### {told}\n"
    )


def test_no_answer_calls_a_corpus_accepted_that_the_drift_gate_refused(workspace):
    corpus = {"corpus": workspace.get("corpus/news@2")}
    made(workspace, "drift", "news", corpus, {"corpus": "corpus/news@2"}, passed=False)
    assert "| corpus/news@2 | drifted |" in answer(workspace, "ls")
    assert "corpus/news@1, @2 (not accepted):" in answer(workspace, "why", "story")
    assert "drifted: the drift gate refused it" in answer(workspace, "show", "corpus/news@2")


@pytest.mark.parametrize(
    ("subject", "fields", "kinds"),
    [
        ("model/news", {}, {"model"}),
        ("model/news@champion", {}, {"model"}),
        ("model", {}, {"model"}),
        ("news", {"kind": "corpus"}, {"corpus"}),
        ("news-1", {}, {"pretrained"}),
        ("model/other", {}, set()),
    ],
)
def test_ls_takes_a_kind_a_name_or_both(past, subject, fields, kinds):
    page = answer(past.workspace, "ls", subject, **fields)
    assert set(re.findall(r"\| (\w+)/news", page)) == kinds
    assert kinds or page == "No artifact matches."


def test_lineage_and_diff_are_answered(past):
    page = answer(past.workspace, "lineage", "model/news@2")
    assert "```mermaid\nflowchart TD" in page and "| text | 02.jsonl |" in page
    assert "| topic.accuracy | 73 | 71 | -2 |" in answer(past.workspace, "diff")


def test_keys_of_chinese_names_are_valid_and_distinct():
    keys = {pages.key_for("corpus", name) for name in ("鲁迅", "新闻", "News_2.0")}
    assert len(keys) == 3
    assert all(re.fullmatch("corpus-[a-z0-9-]+", key) for key in keys)
