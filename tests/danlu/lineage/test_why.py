import io

import pytest

from danlu.formats.corpus import documents
from tests.histories import CHINESE, EDITED, STORY, made
from tests.tasks.corpus.growing import page, similarity


def only(answer):
    (document,) = answer["documents"]
    return document


def ways(document):
    return {model["ref"]: (model["how"], model["through"]) for model in document["models"]}


def test_a_copy_leads_to_its_original_in_an_earlier_month(past):
    edited = only(past.workspace.why("edited"))
    assert (edited["file"], edited["position"]) == ("02.jsonl", "line 2")
    assert (edited["fate"], edited["reason"], edited["models"]) == ("dropped", "near_duplicate", [])
    original = edited["duplicate_of"]
    assert (original["id"], original["file"]) == ("story", "01.jsonl")
    assert original["similarity"] == pytest.approx(similarity(STORY, EDITED))
    assert original["source_file"]["location"] == str(past.folder / "text/01.jsonl")
    assert [each["ref"] for each in original["corpora"]] == ["corpus/news@1", "corpus/news@2"]
    assert set(ways(original)) == {f"model/news@{n}" for n in (1, 2, 3)}


def test_a_held_out_document_trains_nothing(past):
    corpus = past.workspace.get("corpus/news").store
    held = next(each["id"] for each in documents(corpus) if each["split"] == "holdout")
    document = past.workspace.why(held)["documents"][0]
    assert (document["fate"], document["models"]) == ("held_out", [])


def test_a_model_inherits_a_document_that_has_left_the_corpus(project):
    workspace = project.workspace
    (project.folder / "text/01.jsonl").unlink()
    tokens = made(workspace, "tokens", "news", {"corpus": project.run().artifact})
    start = made(workspace, "pretrained", "news-2", {"model": workspace.get("model/news@2")})
    made(workspace, "model", "news", {"tokens": tokens, "pretrained": start})
    made(workspace, "model", "news", {"tokens": tokens})
    found = ways(only(workspace.why("story")))
    assert found["model/news@2"] == ("directly", "corpus/news@2")
    assert found["model/news@4"] == ("init_from", "model/news@2")
    assert "model/news@5" not in found


def test_a_retrain_on_new_text_alone_only_inherits_the_old(project):
    workspace = project.workspace
    inputs = {"corpus": workspace.get("corpus/news")}
    mix = made(workspace, "mix", "news", inputs, settings={"train": ["new"]})
    start = workspace.get("pretrained/news-1")
    made(workspace, "model", "news", {"tokens": mix, "pretrained": start})
    assert ways(only(workspace.why("story")))["model/news@4"][0] == "init_from"
    assert ways(only(workspace.why("anthology")))["model/news@4"][0] == "directly"


def test_a_shared_id_gives_both_documents(past):
    found = past.workspace.why("jan-0")["documents"]
    assert [(each["file"], each["own_id"]) for each in found] == [
        ("01.jsonl", None),
        ("02.jsonl", "jan-0"),
    ]


def test_a_url_is_found_however_it_is_spelt(past):
    answer = past.workspace.why("HTTP://Example.com/%E6%96%B0%E9%97%BB/story/?a=1&b=2&utm_source=x")
    assert (answer["matched_by"], only(answer)["id"]) == ("url", "story")
    assert not past.workspace.why("https://example.com/新闻/story?a=2&b=1")["documents"]


def test_pasted_text_has_its_exact_similarity_to_kept_and_dropped_documents(past):
    pasted = STORY.upper().replace(" ", "\r\n") + " and a few words more"
    answer = past.workspace.why(pasted)
    found = {each["id"]: each["match"] for each in answer["documents"]}
    assert (answer["matched_by"], list(found)) == ("text", ["story", "copy", "anthology", "edited"])
    assert found["edited"]["similarity"] == similarity(pasted, EDITED)
    assert (found["edited"]["exact"], found["edited"]["share"]) == (True, 99 / 105)


def test_similarity_is_estimated_once_the_text_is_gone(project):
    project.workspace.gc(cache=True, delete=True)
    found = {each["id"]: each for each in project.workspace.why(STORY)["documents"]}
    assert (found["edited"]["text"], found["edited"]["match"]["exact"]) == (None, False)
    assert found["edited"]["match"]["similarity"] == pytest.approx(0.9, abs=0.08)


def test_chinese_is_found_from_standard_input(past, ask, monkeypatch):
    pasted = (CHINESE.replace("，", ", ") + "。这是我们在一个网页上看到的文章。").encode("utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(pasted)))
    assert only(ask(past.workspace, "why", "-", "--json")[1])["id"] == "中文"


@pytest.mark.parametrize(
    ("passage", "ids"),
    [
        (" ".join(STORY.split()[20:32]), {"story", "copy", "edited", "anthology"}),
        (" ".join(STORY.split()[48:52]).upper(), {"story", "copy", "anthology"}),
        (" ".join(EDITED.split()[49:52]), {"edited"}),
        ("Amended", {"edited"}),
        (CHINESE[40:60], {"中文"}),
        (CHINESE[41:43], {"中文"}),
        ("}} \x1b[", {"<b>hostile</b>", "hostile again"}),
    ],
)
def test_a_passage_is_found_in_the_documents_that_hold_it(past, passage, ids):
    answer = past.workspace.why(passage)
    assert (answer["matched_by"], {each["id"] for each in answer["documents"]}) == ("passage", ids)
    assert (answer["found"], answer["not_searched"]) == ("exact", [])


@pytest.mark.parametrize("query", ["absent", page("unseen"), "(((", "half a \udcff character"])
def test_nothing_matches(past, ask, query):
    status, printed = ask(past.workspace, "why", query)
    assert (status, printed.splitlines()[0][:9]) == (0, "No corpus")


def test_a_document_cannot_drive_the_terminal(past, ask):
    printed = ask(past.workspace, "why", "hostile again")[1]
    assert "a copy of <b>hostile</b>" in printed
    assert "\x1b" not in printed
