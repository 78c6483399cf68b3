import json
from types import SimpleNamespace

import pytest

from danlu import InputError
from danlu.formats.corpus import documents
from danlu.formats.tokenizer import read_tokenizer
from danlu.formats.tokens import TokenArrays, token_shards
from tasks.corpus.readers.formats.fields import phrases_of
from tasks.corpus.stage import CorpusStage
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokenizer.trained import train_bpe
from tasks.tokens import shards
from tasks.tokens.encoder import Encoder
from tasks.tokens.shards import used_texts
from tasks.tokens.spans import spacy_spans, supplied_spans
from tasks.tokens.stage import TokensStage
from tests.support import make_recipe, prose, run_stage, runner_for, wordpiece, write_jsonl

TEXTS = ["Annabel met Ann in New York City.", "", "鲁迅回到故乡，见到闰土。", "New York again"]
PHRASES = [["Ann", "New York", "New York City"], [], ["鲁迅", "闰土"], ["New York"]]


def spelt(tokenizer, arrays, kind="entities"):
    spans = arrays.spans(kind, 0, len(arrays.ids))
    return [tokenizer.decode(arrays.ids[a:b].tolist()).replace(" ", "").lower() for a, b in spans]


@pytest.mark.parametrize(
    "tokenizer", [train_bpe([], 261), train_bpe(TEXTS, 270, "character"), wordpiece(TEXTS)]
)
def test_supplied_phrases_become_whole_tokens_in_any_tokenizer(tokenizer, monkeypatch):
    monkeypatch.setattr(shards, "_BATCH_LENGTH", 20)
    texts = [text.replace("回", " 回").replace("闰", " 闰").replace("土", "土 ") for text in TEXTS]
    details = [json.dumps({"entities": phrases}) for phrases in PHRASES]
    arrays = shards.tokenize(Encoder(tokenizer), texts, list(supplied_spans(texts, details)))
    assert spelt(tokenizer, arrays) == ["ann", "newyorkcity", "鲁迅", "闰土", "newyork"]


def test_a_range_has_only_the_spans_wholly_inside_it():
    empty = shards.tokenize(Encoder(train_bpe([], 261)), ["x" * 20])
    arrays = TokenArrays(
        **vars(empty) | {"entities": empty.entities.dtype.type([1, 3, 3, 6, 8, 9])}
    )
    assert arrays.spans("entities", 3, 9).tolist() == [[0, 3], [5, 6]]
    assert arrays.spans("entities", 2, 8).tolist() == [[1, 4]]
    assert arrays.spans("entities", 4, 5).tolist() == []
    assert TokenArrays.decode(arrays.encode()).spans("noun_phrases", 0, 20).tolist() == []


@pytest.mark.parametrize(
    "value",
    [["Ann"], [[0, 3, "PER"]], [{"start": 0, "end": 3}], [{"text": "Ann"}], "[[0, 3]]", "Ann; Ann"],
)
def test_phrases_are_read_as_annotators_write_them(value):
    assert phrases_of(value, "Ann left") == ["Ann"]


def test_spans_travel_from_a_source_to_its_tokens_and_a_share_keeps_the_rows(tmp_path, engines):
    rows = [
        {"text": f"{prose(n)} Write to Ann, ann@example.com", "names": ["Ann", "ann@example.com"]}
        for n in range(60)
    ]
    write_jsonl(tmp_path / "text/a.jsonl", [*rows, {"text": prose(99), "names": [[5, 9999]]}])
    source = {"name": "text", "path": "text", "entities_field": "names"}
    recipe = make_recipe(
        tmp_path,
        corpus={"sources": [source], "filters": {"preset": "none", "mask": ["email"]}},
        tokenizer={"vocab_size": 330, "spans": "supplied"},
    )
    corpus = run_stage(CorpusStage, recipe, engines).artifact
    assert [each["entities"] for each in documents(corpus.store)] == [["Ann"]] * 60
    tokenizer = run_stage(TokenizerStage, recipe, engines, corpus=corpus).artifact
    inputs = {"corpus": corpus, "tokenizer": tokenizer}
    tokens = run_stage(lambda *given: TokensStage(*given, 0.25), recipe, engines, **inputs).artifact
    assert tokens.status == "accepted"
    [shard] = [each for each in token_shards(tokens.store) if each.split == "train"]
    arrays = TokenArrays.decode(tokens.store.read(shard.path))
    assert len(arrays.document_starts) - 1 == shard.documents > 50
    assert tokens.metrics["entities"] == len(set(arrays.document_starts)) - 1 == 15
    assert spelt(read_tokenizer(tokenizer.store), arrays) == ["ann"] * 15


def test_spacy_marks_entities_but_not_numbers_far_into_a_long_document(tmp_path):
    spacy = pytest.importorskip("spacy", reason="needs the `spans` extra")
    pipeline = spacy.blank("en")
    patterns = [{"label": "GPE", "pattern": "New York"}, {"label": "CARDINAL", "pattern": "seven"}]
    pipeline.add_pipe("entity_ruler").add_patterns(patterns)
    pipeline.to_disk(tmp_path)
    texts = ["Nothing here.", "A line of seven ships.\n" * 1000 + "They left New York."]
    [span] = spacy_spans(str(tmp_path), texts)
    assert texts[span.document][span.start : span.stop] == "New York"


@pytest.mark.parametrize("spans", ["supplied", "no_such_pipeline", "./nowhere"])
def test_spans_that_cannot_be_had_are_refused_before_any_work(tmp_path, spans):
    with pytest.raises(InputError) as refusal:
        runner_for(TokensStage, make_recipe(tmp_path, tokenizer={"spans": spans}))
    assert refusal.value.place == "tokenizer.spans"


@pytest.mark.parametrize("lengths", [[50_000] * 3, [100] * 1000, [90_000, *[100] * 500]])
def test_a_share_of_the_text_is_no_more_than_that_however_long_the_documents(lengths):
    shard, texts = SimpleNamespace(split="train"), ["x" * length for length in lengths]
    used = used_texts(shard, texts, 0.01)
    assert len(used) == len(texts)
    assert sum(map(len, used)) == pytest.approx(0.01 * sum(lengths), rel=0.01)
