"""Each kind keeps its weights, and `predict`, its card and Transformers agree about them."""

import json
import shutil

import numpy as np
import pytest
import transformers

import danlu
from danlu.errors import InputError
from tasks.workflows.evaluate import Scoring
from tests.small_encoders import save_embedder, save_encoder
from tests.support import prose, write_jsonl
from tests.tasks.downstream.support import resident, save_model, topic_row, write_splits
from tests.tasks.finetuned.support import (
    FAST,
    count_training,
    entity_row,
    finetune,
    predict,
    several_row,
)
from tests.tasks.retrain.support import HERE, run_here


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("start") / "model")


def exported(artifact, folder, name="export", **options):
    report = danlu.export(
        str(artifact.ref), folder / name, workspace=folder / "workspace", **options
    )
    return (folder / name, report) if options else folder / name


def rows_of(path):
    return [*map(json.loads, path.read_text().splitlines())]


def test_a_classifier_scores_on_its_card_what_it_predicts(start, tmp_path):
    def row(seed):  # a tenth are mislabelled, so that the score is no round figure
        return topic_row(seed) | ({"label": "farm"} if seed % 10 == 0 else {})

    task = write_splits(tmp_path / "task", row)
    artifact = finetune(start, "topics=classify:task", tmp_path)
    assert str(artifact.ref) == "finetuned/topics@1" and artifact.status == "accepted"
    given, found = rows_of(task / "dev.jsonl"), predict(artifact.ref, "task/dev.jsonl", tmp_path)
    right = 100 * np.mean([a["label"] == b["label"] for a, b in zip(given, found, strict=True)])
    assert 80 < right == pytest.approx(artifact.metrics["tasks"]["topics"]["accuracy"]) != 100
    folder = exported(artifact, tmp_path)
    card = (folder / "README.md").read_text()
    assert f"| accuracy | {right:.2f} |" in card and str(tmp_path) not in card
    theirs = transformers.pipeline("text-classification", str(folder))([e["text"] for e in given])
    assert found == [each | {"score": pytest.approx(each["score"], abs=1e-5)} for each in theirs]
    assert predict(folder, "task/dev.jsonl", tmp_path) == found


def test_the_dev_split_picks_the_kept_epoch_and_the_test_split_nothing(start, tmp_path):
    write_splits(tmp_path / "task", topic_row)
    write_jsonl(tmp_path / "task/test.jsonl", map(topic_row, range(2000, 2040)))
    other = {"sea": "farm", "farm": "sea"}  # so that the less it has learnt, the better
    flipped = (e | {"label": other[e["label"]]} for e in map(topic_row, range(1000, 1040)))
    write_jsonl(tmp_path / "task/dev.jsonl", flipped)
    artifact = finetune(start, "t=classify:task", tmp_path, "learning_rate=2e-3", "epochs=8")
    [run] = artifact.metrics["details"]["t"]["runs"]
    assert run["best_epoch"] == 1 and run["dev_by_epoch"][0] > run["dev_by_epoch"][-1]
    assert artifact.metrics["tasks"]["t"]["accuracy"] == artifact.metrics["score_in_training"] < 80


def test_glue_ships_its_last_epoch_and_not_the_one_that_scored_best(start, tmp_path):
    for split, seeds, sea in (("train", range(160), 1), ("dev", range(500, 540), 0)):
        rows = (f"{r['text']}\t{sea ^ (r['label'] != 'sea')}\n" for r in map(topic_row, seeds))
        (tmp_path / f"sst2/{split}.tsv").parent.mkdir(exist_ok=True)
        (tmp_path / f"sst2/{split}.tsv").write_text("sentence\tlabel\n" + "".join(rows))
    metrics = finetune(start, "glue:sst2", tmp_path, "learning_rate=3e-3", "epochs=10").metrics
    first_epochs = 100 / 3  # of a model that has learnt only the commoner label
    assert metrics["tasks"]["sst2"]["accuracy"] == metrics["score_in_training"] < first_epochs - 10


def test_what_an_evaluation_trained_is_not_trained_again_until_gc(start, tmp_path, monkeypatch):
    write_splits(tmp_path / "task", topic_row)
    seeds, task = count_training(monkeypatch), "topics=classify:task"
    scoring = Scoring.on_tasks(str(start), [task], None, [*FAST, "seeds=2"], "workspace", tmp_path)
    runs = scoring.run(run_here, HERE)[-1].artifact.metrics["details"]["topics"]["runs"]
    assert finetune(start, task, tmp_path).metrics["tasks"]["topics"] == runs[0]["scores"]
    assert seeds == [1, 2]
    freed = scoring.workspace.gc(delete=True)["items"]
    assert [each["name"] for each in freed] == ["cache/evaluation/weights"]
    assert finetune(start, "other=classify:task", tmp_path).status == "accepted"
    assert seeds == [1, 2, 1] and scoring.workspace.verify()["problems"] == []


def test_a_regression_on_pairs_gives_the_tasks_own_numbers(start, tmp_path):
    def row(seed):
        first, second = ("sea", "farm")[seed % 2], ("sea", "farm")[seed // 2 % 2]
        texts = {"text_a": prose(seed, first, 1), "text_b": prose(seed + 1, second, 1)}
        return texts | {"score": 1000.5 + 300 * (seed % 2 + seed // 2 % 2)}

    given = rows_of(write_splits(tmp_path / "task", row) / "dev.jsonl")
    artifact = finetune(start, "classify:task", tmp_path, "epochs=8")
    found = [each["score"] for each in predict(artifact.ref, "task/dev.jsonl", tmp_path)]
    assert np.abs(np.subtract(found, [each["score"] for each in given])).mean() < 100
    pipeline = transformers.pipeline("text-classification", str(exported(artifact, tmp_path)))
    theirs = pipeline([{"text": each["text_a"], "text_pair": each["text_b"]} for each in given])
    assert found == pytest.approx([each["score"] for each in theirs], rel=1e-5)
    (tmp_path / "single.txt").write_text("The ship finds the tide.\n")
    with pytest.raises(InputError, match="--pair-field"):
        predict(artifact.ref, "single.txt", tmp_path)


def test_several_labels(start, tmp_path):
    given = rows_of(write_splits(tmp_path / "task", several_row) / "dev.jsonl")
    artifact = finetune(start, "classify:task", tmp_path, "epochs=8")
    found = predict(artifact.ref, "task/dev.jsonl", tmp_path)
    pipeline = transformers.pipeline(
        "text-classification", str(exported(artifact, tmp_path)), top_k=None
    )
    theirs = pipeline([each["text"] for each in given])
    assert [each["label"] for each in found] == [
        sorted(each["label"] for each in row if each["score"] > 0.5) for row in theirs
    ]
    assert {len(each["label"]) for each in found} == {1, 2}


@pytest.mark.parametrize("tokenizer", ["byte-level", "WordPiece"])
def test_a_tagger_reads_running_text_of_any_length_as_the_pipeline_does(start, tmp_path, tokenizer):
    given = rows_of(write_splits(tmp_path / "task", entity_row) / "dev.jsonl")
    model = (
        start
        if tokenizer == "byte-level"
        else save_model(tmp_path / "bert", "bert", wordpiece=True)
    )
    artifact = finetune(model, "tag:task", tmp_path, "epochs=12")
    found = predict(artifact.ref, "task/dev.jsonl", tmp_path)
    spans = [[[e["start"], e["end"], e["label"]] for e in row["entities"]] for row in found]
    assert spans == [each["label"] for each in given]
    folder, strategy = exported(artifact, tmp_path), "simple" if model is start else "first"
    assert f'aggregation_strategy="{strategy}"' in (folder / "README.md").read_text()
    pipeline = transformers.pipeline(
        "token-classification", str(folder), aggregation_strategy=strategy
    )
    theirs = pipeline([each["text"] for each in given])
    assert spans == [[[e["start"], e["end"], e["entity_group"]] for e in row] for row in theirs]
    long = "  " + "\n".join(prose(n, "sea", 1) for n in range(40)) + " Carla lives in Lima."
    [row, empty] = predict(
        artifact.ref, write_jsonl(tmp_path / "x.jsonl", [{"text": long}, {"text": ""}]), tmp_path
    )
    last = row["entities"][-1]
    assert long[last["start"] : last["end"]] == last["text"] == "Lima" and "truncated" not in row
    assert empty == {"entities": []}


def test_a_tagger_of_characters_is_given_characters(tmp_path):
    def row(seed):
        text = f"他生于{1900 + seed % 100}年的海滩"
        return {"tokens": [*text], "tags": [*"OOO", "B-YEAR", *["I-YEAR"] * 3, *"OOOO"]}

    write_jsonl(tmp_path / "task.jsonl", map(row, range(100)))
    artifact = finetune(save_model(tmp_path / "model"), "tag:task.jsonl", tmp_path, "epochs=10")
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported(artifact, tmp_path))
    assert tokenizer.tokenize("Ada 19") == [*"Ada19"]
    (tmp_path / "new.txt").write_text("他生于1987年的海滩\n", "utf-8")
    [[entity]] = (each["entities"] for each in predict(artifact.ref, "new.txt", tmp_path))
    assert (entity["text"], entity["start"]) == ("1987", 3)


def test_an_answer_is_found_in_any_window(start, tmp_path):
    def row(seed):
        _, place, text = resident(seed, sentences=3)
        return {"context": text, "question": "Where?", "answers": [place] * bool(seed % 4)} | (
            {} if seed % 4 else {"context": prose(seed, sentences=4)}
        )

    given = rows_of(write_splits(tmp_path / "task", row, train=100) / "dev.jsonl")
    artifact = finetune(
        start, "qa=squad:task", tmp_path, "max_length=24", "batch_size=16", "epochs=8"
    )
    found = predict(artifact.ref, "task/dev.jsonl", tmp_path)
    right = [[a["answer"]] == (b["answers"] or [""]) for a, b in zip(found, given, strict=True)]
    assert (
        90 < 100 * np.mean(right) == pytest.approx(artifact.metrics["tasks"]["qa"]["exact_match"])
    )
    assert all(
        b["context"][a["start"] : a["end"]] == a["answer"]
        for a, b in zip(found, given, strict=True)
    )


def test_a_summariser_keeps_its_search(tmp_path):
    def row(seed):
        topic = ("sea", "farm")[seed % 2]
        summary = "Ada lives in Oslo." if topic == "sea" else "Boris lives in Lima."
        return {"article": prose(seed, topic, sentences=2), "summary": summary}

    given = rows_of(write_splits(tmp_path / "task", row, dev=6) / "dev.jsonl")
    start = save_model(tmp_path / "model", "bart", "ForSeq2SeqLM", init_std=0.1)
    artifact = finetune(start, "summarize:task", tmp_path, "batch_size=8", "beams=2")
    found = [each["summary"] for each in predict(artifact.ref, "task/dev.jsonl", tmp_path)]
    assert found == [each["summary"] for each in given]
    folder = exported(artifact, tmp_path)
    model, tokenizer = (
        each.from_pretrained(folder)
        for each in (transformers.AutoModelForSeq2SeqLM, transformers.AutoTokenizer)
    )
    written = model.generate(**tokenizer(given[1]["article"], return_tensors="pt"))
    assert tokenizer.decode(written[0], skip_special_tokens=True).strip() == found[1]
    assert model.generation_config.num_beams == 2
    assert exported(artifact, tmp_path, "onnx", format="onnx")[1]["difference"] < 1e-4


@pytest.mark.parametrize("save", [save_embedder, save_encoder])
def test_a_search_model_ships_as_an_embedder(save, tmp_path):
    from sentence_transformers import SentenceTransformer

    rows = [
        {"question": prose(n, "sea", 1)[:22] + str(n), "answer": prose(n, "sea", 1)}
        for n in range(60)
    ]
    write_jsonl(tmp_path / "pairs.jsonl", rows)
    artifact = finetune(
        save(tmp_path / "model"), "s=retrieve:pairs.jsonl", tmp_path, "query_prompt='tide '"
    )
    assert artifact.metrics["tasks"]["s"]["ndcg@10"] == pytest.approx(
        artifact.metrics["score_in_training"]
    )
    model = SentenceTransformer(str(exported(artifact, tmp_path)), device="cpu")
    assert model.prompts["query"] == "tide "
    with pytest.raises(InputError, match="danlu embed"):
        predict(artifact.ref, "pairs.jsonl", tmp_path)
    if save is save_embedder:
        import onnxruntime

        folder, report = exported(artifact, tmp_path, "onnx", format="onnx", int8=True)
        assert report["difference"] < 1e-4 and "ndcg@10" in report["tasks"]["s"]
        outputs = onnxruntime.InferenceSession(folder / "model.onnx").get_outputs()
        assert [each.name for each in outputs] == ["last_hidden_state", "sentence_embedding"]


def test_onnx_predicts_alike_and_int8_has_its_own_score(start, tmp_path):
    given = rows_of(write_splits(tmp_path / "task", topic_row) / "dev.jsonl")
    artifact = finetune(start, "t=classify:task", tmp_path)
    expected = predict(artifact.ref, "task/dev.jsonl", tmp_path)
    folder, report = exported(artifact, tmp_path, "onnx", format="onnx")
    assert report["difference"] < 1e-4 and not list(folder.glob("*.safetensors"))
    found = predict(folder, "task/dev.jsonl", tmp_path)
    assert found == [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in expected]

    small, report = exported(artifact, tmp_path, "int8", format="onnx", int8=True)
    found = predict(small, "task/dev.jsonl", tmp_path)
    right = 100 * np.mean([a["label"] == b["label"] for a, b in zip(given, found, strict=True)])
    assert report["tasks"]["t"]["accuracy"] == pytest.approx(right) and found != expected
    assert f"**{right:.2f}**" in (small / "README.md").read_text()

    shutil.move(tmp_path / "task", tmp_path / "moved")
    with pytest.raises(InputError, match="--task"):
        exported(artifact, tmp_path, "again", format="onnx", int8=True)
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize(
    ("task", "override", "told"),
    [("sts:task", "seeds=1", "trains nothing"), ("classify:task", "mode=probe", "only fine-tuned")],
)
def test_what_has_no_weights_to_keep_is_refused(start, tmp_path, task, override, told):
    write_splits(tmp_path / "task", topic_row)
    with pytest.raises(InputError, match=told):
        finetune(start, task, tmp_path, override)


def test_it_is_never_scored_on_the_rows_that_it_learnt(start, tmp_path):
    write_jsonl(tmp_path / "all.jsonl", map(topic_row, range(100)))
    artifact = finetune(start, "t=classify:all.jsonl", tmp_path)
    scoring = Scoring.on_tasks(
        "finetuned/t", ["t=classify:all.jsonl"], None, [], "workspace", tmp_path
    )
    metrics = scoring.run(run_here, HERE)[-1].artifact.metrics
    now, then = metrics["details"]["t"], artifact.metrics["details"]["t"]
    assert now["mode"] == "as-is" and now["examples"] == then["examples"] < 25
    assert metrics["tasks"] == artifact.metrics["tasks"]
