import io

import pytest

from danlu.formats.corpus import corpus_shards, documents
from danlu.lineage import search as searching
from tests.histories import CHINESE, EDITED, JANUARY, STORY, Project, made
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
    printed = ask(past.workspace, "why", "7 * 7 }} \x1b[2J")[1]
    assert "«7 * 7 }} \\x1b[2J»" in printed


def words_of(text, start, stop):
    return " ".join(text.split()[start:stop])


def gaps(answer):
    return {gap["cause"]: gap["count"] for gap in answer["not_searched"]}


def said(ask, workspace, *words):
    return " ".join(ask(workspace, "why", *words)[1].split())


@pytest.fixture(scope="module")
def drops(tmp_path_factory):
    """Two versions, with a record for each way of being dropped."""
    project = Project(tmp_path_factory.mktemp("drops"))
    source = {"name": "text", "path": "text", "supersede": True, "since": "2020-01-01"}
    keys = {
        "sources": [source],
        "filters": {"preset": "none", "min_words": 20},
        "block": {"ids": ["blocked"]},
    }
    project.keys["corpus"] |= keys
    project.keys["gates"] = {"corpus": {"max_bad_share": 0.5}}

    def rows(**texts):
        return [{"id": key, "text": text, "date": "2026-01-01"} for key, text in texts.items()]

    kept = {f"kept-{n}": page(n) for n in range(30)}
    project.add("01", rows(**kept, blocked=page("blocked"), law=page("old"), short="tiny odd note"))
    project.add("02", rows(withdrawn=page("withdrawn")))
    project.run()
    early = {"id": "early", "text": page("early"), "date": "1999-01-01"}
    project.add("02", [*rows(law=page("new")), early])
    with (project.folder / "text/02.jsonl").open("a") as file:
        file.write('{"text": "cut off in the midd\n')
    project.run()
    return project


@pytest.mark.parametrize(
    ("passage", "expected"),
    [
        (words_of(page("blocked"), 8, 24), ("blocked", "blocked", "corpus/news@2")),
        (words_of(page("old"), 8, 24), ("law", "superseded", "corpus/news@2")),
        ("odd note", ("short", "too_short", "corpus/news@2")),
        (words_of(page("early"), 2, 6), ("early", "outside_dates", "corpus/news@2")),
        (words_of(page("withdrawn"), 8, 24), ("withdrawn", None, "corpus/news@1")),
    ],
)
def test_dropped_text_and_earlier_versions_are_searched(drops, passage, expected):
    document = drops.workspace.why(passage)["documents"][0]
    assert (
        document["own_id"] or document["id"],
        document["reason"],
        document["corpus"],
    ) == expected
    assert document["match"]["verbatim"]


def test_records_without_their_whole_text_are_owned_up_to(drops, ask):
    answer = drops.workspace.why(words_of(page("early"), 80, 90))
    assert (answer["found"], gaps(answer)) == (None, {"unreadable": 1, "left_out": 1})
    assert answer["searched"]["texts"] == 36  # each once, in however many versions
    printed = said(ask, drops.workspace, "cut off in the midd")
    assert printed.startswith("Not found so far")
    assert "1 record that could not be read" in printed


def test_what_gc_took_is_counted(project):
    workspace, passage = project.workspace, CHINESE[:8]
    project.add("01", JANUARY[2:])
    project.add("03", [{"id": "march", "text": page("march")}])
    project.run()
    project.add("03", [{"id": "april", "text": page("april")}])
    project.run()
    assert "corpus/news@3" in [each["name"] for each in workspace.gc(keep=0, delete=True)["items"]]
    assert only(workspace.why(words_of(page("march"), 5, 9)))["id"] == "march"  # from the cache
    workspace.gc(cache=True, delete=True)
    answer = workspace.why(words_of(page("march"), 5, 9))
    assert (answer["found"], gaps(answer)) == (None, {"collected": 1, "uncached": 2})
    assert only(workspace.why(passage))["corpus"] == "corpus/news@2"
    assert only(workspace.why(page("march")))["match"]["verbatim"]  # by its digest


def test_what_is_past_the_budget_is_offered(past, ask, monkeypatch):
    everything = past.workspace.why("amended")["searched"]
    monkeypatch.setattr(searching, "READ_UNASKED", everything["bytes"] - len(EDITED))
    answer = past.workspace.why("amended")
    (gap,) = answer["not_searched"]
    assert (answer["found"], answer["passages_searched"], gap["cause"]) == (
        None,
        False,
        "too_large",
    )
    assert answer["searched"]["texts"] + gap["count"] == everything["texts"]
    assert "To search it all, add --passage" in said(ask, past.workspace, "amended")
    assert only(past.workspace.why("amended", passage=True))["id"] == "edited"
    monkeypatch.setattr(searching, "READ_UNASKED", 0)
    whole = past.workspace.why(EDITED)["documents"]
    assert [(each["id"], each["match"]["share"]) for each in whole[:2]] == [
        ("edited", 1),
        ("story", 0.99),
    ]


def test_a_damaged_shard_is_not_taken_for_searched(project):
    corpus = project.workspace.get("corpus/news")
    shard = next(each for each in corpus_shards(corpus.store) if each.split == "train")
    corpus.store.write(shard.path, b"damaged")
    answer = project.workspace.why(STORY)
    assert (answer["found"], gaps(answer)) == ("exact", {"damaged": shard.documents})


@pytest.mark.parametrize("cut_short", [False, True])
def test_a_purged_text_is_counted_and_never_quoted(project, monkeypatch, cut_short):
    if cut_short:
        monkeypatch.setattr("danlu.upkeep.purge.erasing._erase", lambda *_: None)
    project.workspace.purge("story", delete=True)
    answer = project.workspace.why(words_of(STORY, 20, 30))
    assert (answer["found"], gaps(answer)) == (None, {"purged": 3})
    for query in ("story", STORY, EDITED + " more"):
        documents = project.workspace.why(query)["documents"]
        assert documents
        assert all(each["purged"] for each in documents)
        assert not any(word in str(documents) for word in STORY.split()[6:])


def test_an_invented_sentence_is_a_resemblance_and_comes_after_a_true_one(project, ask):
    invented = f"{words_of(STORY, 10, 17)} and then something quite different"
    answer = project.workspace.why(invented)
    match = answer["documents"][0]["match"]
    assert (answer["found"], match["verbatim"], match["share"]) == ("resemblance", False, 7 / 12)
    printed = said(ask, project.workspace, invented)
    assert printed.startswith("No corpus has this id, this URL or these words. What follows is a")
    assert "only resembles it: 58% of the words match" in printed
    assert f"{STORY.split()[9]} «{words_of(STORY, 10, 17)}» {STORY.split()[17]}" in printed

    alike = {"id": "alike", "text": invented.replace("different", "else")}
    project.add("03", [alike, {"id": "true", "text": f"{page('long', 500)} {invented}"}])
    project.run()
    answer = project.workspace.why(invented)
    assert [each["id"] for each in answer["documents"][:2]] == ["true", "alike"]
    assert answer["found"] == "exact"


def test_matches_beyond_the_limit_are_counted_and_offered(project, ask):
    copies = [{"id": f"copy-{n}", "text": "all rights reserved here"} for n in range(15)]
    footed = [{"id": f"foot-{n}", "text": f"{page(-n, 9)} All rights reserved."} for n in range(15)]
    project.add("03", footed + copies)
    project.run()
    printed = said(ask, project.workspace, "all rights reserved")
    assert "of which 16 matched. More documents match than the 10 shown: raise --limit" in printed
    for limit, shown, more in [(29, 29, True), (30, 30, False), (99, 30, False)]:
        answer = ask(project.workspace, "why", "rights reserved", "--limit", limit, "--json")[1]
        assert (len(answer["documents"]), answer["more"]) == (shown, more)


def test_words_that_are_an_id_can_be_searched_for_as_text(project, ask):
    project.add("03", [{"id": "tale", "text": "A story of " + page("tale")}])
    project.run()
    assert "text for it instead, add --passage" in said(ask, project.workspace, "story")
    assert only(project.workspace.why("story", passage=True))["id"] == "tale"
    assert project.workspace.why("hostile again", passage=True)["matched_by"] == "id"
