"""Each kind of task is learnt by a tiny model with random weights."""

import json

import pytest
import transformers

from danlu.errors import DanluError
from tests.support import prose, write_jsonl
from tests.tasks.downstream.support import (
    evaluate,
    imported,
    resident,
    save_model,
    topic_row,
    write_splits,
)

FAST = {"learning_rate": 5e-3}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return imported(save_model(folder / "model"), folder)


def predictions(result):
    return [json.loads(line) for line in result.predictions.splitlines()]


@pytest.mark.parametrize("keys", [{}, {"mode": "probe"}, {"precision": "bf16", "epochs": 4} | FAST])
def test_classify_beats_the_majority(encoder, tmp_path, keys):
    result = evaluate(encoder, "classify", write_splits(tmp_path, topic_row), **keys)
    assert result.scores["accuracy"] > 90 > 70 > result.details["baseline"]["scores"]["accuracy"]
    low, high = result.details["interval"]["accuracy"]
    assert low <= result.scores["accuracy"] <= high


def test_seeds_give_a_median_and_their_own_predictions(encoder, tmp_path):
    def row(seed):
        return {"text": prose(seed, sentences=1), "score": seed % 7 / 2}

    keys = {"seeds": 3, "epochs": 1}
    result = evaluate(encoder, "classify", write_splits(tmp_path, row, train=32), **keys)
    scores = sorted(run["scores"]["pearson"] for run in result.details["runs"])
    assert result.details["seeds"] == [1, 2, 3]
    assert len(set(scores)) == 3 and result.scores["pearson"] == scores[1]
    assert len(set(predictions(result)[0]["predictions"])) == 3
    assert evaluate(encoder, "classify", tmp_path, **keys) == result


@pytest.mark.parametrize("mode", ["fine-tune", "probe"])
def test_regression_on_pairs_at_any_scale(encoder, tmp_path, mode):
    def row(seed):
        first, second = ("sea", "farm")[seed % 2], ("sea", "farm")[seed // 2 % 2]
        texts = {"text_a": prose(seed, first, 1), "text_b": prose(seed + 1, second, 1)}
        return texts | {"score": 1000.5 + 300 * (seed % 2 + seed // 2 % 2)}

    keys = {"mode": mode, "epochs": 6} | FAST
    result = evaluate(encoder, "classify", write_splits(tmp_path, row), **keys)
    assert result.scores["pearson"] > 80
    assert all(800 < row["predictions"][0] < 1800 for row in predictions(result))


def test_multi_label(encoder, tmp_path):
    def row(seed):
        topics = [["sea"], ["farm"], ["farm", "sea"]][seed % 3]
        return {"text": " ".join(prose(seed, topic, 1) for topic in topics), "labels": topics}

    result = evaluate(encoder, "classify", write_splits(tmp_path, row), epochs=8, **FAST)
    assert result.scores["f1"] > 90 > result.details["baseline"]["scores"]["f1"]


def test_glue_keeps_its_best_epoch(encoder, tmp_path):
    for split, seeds in (("train", range(160)), ("dev", range(500, 540))):
        rows = [f"{r['text']}\t{int(r['label'] == 'sea')}\n" for r in map(topic_row, seeds)]
        (tmp_path / f"{split}.tsv").write_text("sentence\tlabel\n" + "".join(rows))
    result = evaluate(encoder, "glue", tmp_path, epochs=6, **FAST)
    [run] = result.details["runs"]
    assert list(result.scores) == ["accuracy"] and len(run["dev_by_epoch"]) == 6
    assert result.scores["accuracy"] == max(run["dev_by_epoch"]) > 90 > run["dev_by_epoch"][0]


def centre_head(folder, texts):
    """Moves a random head's bias, so that it gives each of its labels to some of the texts."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, return_tensors="pt"
    )
    model.classifier.bias.data -= model(**batch).logits.detach().mean(0)
    model.save_pretrained(folder)


def test_a_head_is_scored_as_it_is_when_there_is_nothing_to_train_on(tmp_path):
    names = {"id2label": {0: "SEA", 1: "FARM"}, "initializer_range": 1.0}
    folder = save_model(tmp_path / "model", "distilbert", "ForSequenceClassification", **names)
    rows = [topic_row(seed) for seed in range(30)]
    centre_head(folder, [row["text"] for row in rows])
    result = evaluate(
        imported(folder, tmp_path), "classify", write_jsonl(tmp_path / "x.jsonl", rows)
    )
    pipeline = transformers.pipeline("text-classification", str(folder))
    expected = [each["label"].lower() for each in pipeline([row["text"] for row in rows])]
    assert result.details["mode"] == "as-is" and set(expected) == {"sea", "farm"}
    assert [row["predictions"][0] for row in predictions(result)] == expected


def test_an_encoder_decoder_classifies_even_text_with_its_end_token(tmp_path):
    def row(seed):
        return topic_row(seed) | {"text": topic_row(seed)["text"] + " </s>" * (seed % 2)}

    model = imported(save_model(tmp_path / "model", "bart", "ForSeq2SeqLM"), tmp_path)
    result = evaluate(model, "classify", write_splits(tmp_path / "task", row), epochs=5, **FAST)
    assert result.scores["accuracy"] > 90


def test_divergence_is_told_and_not_scored(encoder, tmp_path):
    with pytest.raises(DanluError, match="diverged"):
        evaluate(encoder, "classify", write_splits(tmp_path, topic_row), learning_rate=1e30)


@pytest.mark.parametrize("mode", ["fine-tune", "probe"])
def test_tag_finds_entities_beyond_the_first_piece(encoder, tmp_path, mode):
    def row(seed):
        name, place, text = resident(seed, sentences=2)
        spans = [(text.index(name), name, "PER"), (text.index(place), place, "LOC")]
        return {"text": text, "label": [[at, at + len(word), kind] for at, word, kind in spans]}

    keys = {"mode": mode, "max_length": 16, "epochs": 4} | FAST
    result = evaluate(encoder, "tag", write_splits(tmp_path, row, train=80), **keys)
    assert result.scores["f1"] > 80
    assert any(end > 16 for row in predictions(result) for _, end, _ in row["predictions"][0])


def test_squad_finds_answers_in_any_window_and_abstains(encoder, tmp_path):
    def row(seed):
        _, place, text = resident(seed, sentences=3)
        if seed % 4 == 0:
            return {"context": prose(seed, sentences=4), "question": "Where?", "answers": []}
        answers = {"text": [place], "answer_start": [text.index(place)]}
        return {"context": text, "question": "Where?", "answers": answers}

    keys = {"max_length": 24, "batch_size": 16, "epochs": 8} | FAST
    result = evaluate(encoder, "squad", write_splits(tmp_path, row, train=100), **keys)
    assert result.scores["exact_match"] > 90
    assert result.details["baseline"]["scores"] == {"f1": 25, "exact_match": 25}


def test_summarize_beats_the_lead(tmp_path):
    def row(seed):
        topic = ("sea", "farm")[seed % 2]
        summary = "Ada lives in Oslo." if topic == "sea" else "Boris lives in Lima."
        return {"article": prose(seed, topic, sentences=2), "summary": summary}

    model = imported(save_model(tmp_path / "model", "bart", "ForSeq2SeqLM", init_std=0.1), tmp_path)
    task = write_splits(tmp_path / "task", row, dev=12)
    result = evaluate(model, "summarize", task, epochs=5, batch_size=8, **FAST)
    assert result.scores["rouge1"] > 90 > 40 > result.details["baseline"]["scores"]["rouge1"]
