import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from danlu import InputError
from danlu.formats.corpus import documents, dropped
from danlu.formats.tokenizer import read_tokenizer
from danlu.formats.tokens import TokenArrays, token_shards
from danlu.io.store import Store
from danlu.storage.leases import leased
from danlu.upkeep.purge import erasing
from danlu.upkeep.purge.shards import without_documents
from tasks.tokens.encoder import Encoder
from tasks.tokens.shards import tokenize
from tests.histories import CHINESE, STORY, URL, Project, files_holding
from tests.support import prose, write_jsonl
from tests.tasks.corpus.growing import page
from tests.tasks.corpus.reddit import support as web

OPENING, ENDING = " ".join(STORY.split()[:3]), " ".join(STORY.split()[-3:])
COPIES = {"story", "copy", "edited", "anthology"}


def texts_of(corpus):
    return {each["id"]: each["text"] for each in documents(corpus.store)}


def test_listing_changes_nothing(project, ask):
    before = project.workspace.store.sizes()
    status, printed = ask(project.workspace, "gc", "--purge", "story")
    assert status == 0
    assert all(word in printed for word in [*COPIES, "model/news@1 (champion)", "01.jsonl"])
    assert project.workspace.store.sizes() == before


def test_no_file_holds_the_text_afterwards_and_all_else_stays(project):
    workspace = project.workspace
    for path in (
        "work/tokenizer/f/a",
        "data/corpus/f/lost/a",
        "cache/corpus/a.partial",
        "cache/b/c",
    ):
        workspace.store.write(path, STORY.encode())
    workspace.store.write("work/model/f/checkpoint", b"weights")
    holders = {"/".join(path.split("/")[:2]) for path in files_holding(workspace, OPENING)}
    assert holders >= {"data/corpus", "data/tokens", "cache/corpus", "manifests/corpus"}
    before = texts_of(workspace.get("corpus/news"))

    purged = workspace.purge("story", delete=True)
    assert {each["id"] for each in purged["documents"]} == COPIES
    assert [each["ref"] for each in purged["models"]] == [f"model/news@{n}" for n in (1, 2, 3)]
    assert not files_holding(workspace, OPENING) + files_holding(workspace, ENDING)
    assert OPENING not in json.dumps(purged)
    assert workspace.verify()["status"] == "ok"
    assert workspace.store.exists("work/model/f/checkpoint")

    after = texts_of(workspace.get("corpus/news"))
    assert after == {key: text for key, text in before.items() if key not in COPIES}
    tokens, tokenizer = workspace.get("tokens/news"), workspace.get("tokenizer/news")
    decoded = [
        read_tokenizer(tokenizer.store).decode(ids.tolist())
        for shard in token_shards(tokens.store)
        for arrays in [TokenArrays.decode(tokens.store.read(shard.path))]
        for ids in np.split(arrays.ids, arrays.document_starts[1:-1])
    ]
    assert list(filter(None, decoded)) == list(after.values())
    (story,) = workspace.why(URL)["documents"]
    assert (story["purged"], story["text"], len(story["models"])) == (True, None, 3)


def test_it_stays_out_though_the_sources_have_it_and_the_cache_is_gone(project):
    workspace = project.workspace
    workspace.purge(URL, delete=True)
    rebuilt = project.run()
    assert (str(rebuilt.artifact.ref), rebuilt.artifact.status) == ("corpus/news@3", "accepted")
    assert project.run().reused
    workspace.gc(cache=True, delete=True)
    project.add("03", [{"id": "reposted", "text": f"Breaking news: {STORY.upper()}"}])
    corpus = project.run().artifact
    reasons = {each["id"] for each in dropped(corpus.store) if each["reason"] == "purged"}
    assert reasons == COPIES | {"reposted"}
    assert not files_holding(workspace, OPENING) + files_holding(workspace, OPENING.upper())


def test_chinese_goes_from_the_pages_and_findings_of_a_refusal(project):
    arguments = {"column": "text", "regex": "[一-鿿]"}
    check = {"type": "expect_column_values_to_not_match_regex", "kwargs": arguments}
    (project.folder / "suite.json").write_text(json.dumps({"expectations": [check]}))
    project.keys["gates"] = {"corpus": {"suite": "suite.json"}}
    assert project.run().artifact.status == "refused"
    holders = {path.partition("/")[0] for path in files_holding(project.workspace, CHINESE[:12])}
    assert holders >= {"data-docs", "judgements"}
    project.workspace.purge("中文", delete=True)
    assert not files_holding(project.workspace, CHINESE[:12])
    assert project.workspace.show("corpus/news")["gate"]["data_docs"] is None
    assert project.workspace.verify()["status"] == "ok"


@pytest.mark.parametrize("writes", [0, 1, 3, 6, 9])
def test_a_purge_that_was_cut_short_is_finished_by_the_next(project, monkeypatch, writes):
    write, allowed = Store.write, iter(range(writes))

    def failing(store, path, data):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return write(store, path, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", failing)
        project.workspace.purge("story", delete=True)
    project.workspace.purge("story", delete=True)
    assert not files_holding(project.workspace, OPENING)
    assert project.workspace.verify()["status"] == "ok"


def test_one_of_two_texts_with_an_id_can_be_picked(project):
    workspace = project.workspace
    (first,) = workspace.purge("jan-0")["documents"]
    assert first["file"] == "01.jsonl"
    renamed = workspace.why("jan-0")["documents"][1]["id"]
    workspace.purge(renamed, delete=True)
    assert texts_of(workspace.get("corpus/news"))["jan-0"] == page(0, 30)
    assert renamed not in texts_of(workspace.get("corpus/news"))
    assert workspace.purge(first["exact_id"])["documents"] == [first]


def test_it_waits_for_running_stages(project):
    lease = leased(project.workspace.store / "leases/corpus/f", seconds=600)
    with lease, pytest.raises(InputError, match="could store the text again"):
        project.workspace.purge("story", delete=True)
    assert not project.workspace.store.exists("purges")


def test_it_stops_if_a_stage_began_and_ended_while_it_searched(project, monkeypatch):
    store, edits_for = project.workspace.store, erasing.edits_for

    def beside_a_build(*given):
        with leased(store / "leases/tokens/f"):
            return edits_for(*given)

    monkeypatch.setattr(erasing, "edits_for", beside_a_build)
    with pytest.raises(InputError, match="tokens/f has just begun"):
        project.workspace.purge("story", delete=True)
    assert not store.exists("purges")


def test_a_fetched_page_is_cut_out_and_not_fetched_again(tmp_path):
    project = Project(tmp_path)
    fetch = {"allow_private": True, "delay": 0}
    source = {"name": "web", "format": "reddit", "path": "dumps", "fetch": fetch}
    project.keys["corpus"]["sources"] = [source]
    with web.serving() as site:
        site.answers = {f"/{n}": web.page(n) for n in range(4)} | {"/moved": web.redirect("/3")}
        links = {"zero": "0", "one": "1", "two": "2", "three": "moved"}
        posts = [web.post(name, f"{site.url}/{path}") for name, path in links.items()]
        write_jsonl(tmp_path / "dumps/RS_2020-01.jsonl", posts)
        project.run()
        assert any(".warc" in path for path in files_holding(project.workspace, prose(3)[:100]))
        project.workspace.purge("three", delete=True)
        assert not files_holding(project.workspace, prose(3)[:100])
        project.workspace.gc(cache=True, delete=True)
        corpus = project.run().artifact
        assert site.hits["/3"] == 1
    assert set(texts_of(corpus)) == {"zero", "one", "two"}
    assert corpus.metrics["dropped_by_reason"] == {"purged": 1}


@pytest.mark.parametrize("rows", [[0], [1], [2], [0, 1, 2]])
def test_erased_tokens_are_those_of_an_empty_document(past, rows):
    encoder = Encoder(read_tokenizer(past.workspace.get("tokenizer/news").store))
    texts = [prose(1, sentences=3), CHINESE, prose(2, sentences=2)]

    def arrays(texts):
        plain = tokenize(encoder, texts)
        starts = np.unique(plain.document_starts)[:-1]
        return replace(plain, entities=np.stack([starts, starts + 2], 1).reshape(-1))

    erased = TokenArrays.decode(without_documents(rows, arrays(texts).encode()))
    expected = arrays(["" if row in rows else text for row, text in enumerate(texts)])
    np.testing.assert_equal(asdict(erased), asdict(expected))
