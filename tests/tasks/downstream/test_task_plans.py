"""What is decided before any job runs: the mode, the splits, the defaults and the baseline."""

from collections import Counter

import numpy as np
import pytest

from danlu.datasets.records import Records
from danlu.errors import InputError
from danlu.recipe.evaluate import TASKS, Evaluate
from tasks.downstream.kind import TaskKind
from tasks.downstream.kinds import kind_named
from tasks.evaluation.stage import EvaluationStage
from tests.support import make_recipe, runner_for, write_jsonl
from tests.tasks.corpus.growing import Grower, page
from tests.tasks.downstream.support import plan_for, read_task, topic_row, write_splits
from tests.tasks.downstream.test_task_choices import arrow

CLASSIFIER = "ForSequenceClassification"
SEA_OR_FARM = {"head": CLASSIFIER, "labels": ("FARM", "SEA")}
SENTIMENT = {"head": CLASSIFIER, "labels": ("POSITIVE", "NEGATIVE")}


@pytest.fixture
def folder(tmp_path):
    return write_splits(tmp_path, topic_row, train=100, dev=30)


@pytest.fixture
def sst2(tmp_path):
    for split in ("train", "dev"):
        rows = f"good {split}\t1\nbad {split}\t0\n" * 5000
        (tmp_path / f"{split}.tsv").write_text(f"sentence\tlabel\n{rows}")
    return tmp_path


@pytest.mark.parametrize("name", TASKS)
def test_every_kind_that_a_recipe_may_name_has_its_class(name):
    assert issubclass(kind_named(name), TaskKind) and not kind_named(name).__abstractmethods__


@pytest.mark.parametrize(
    ("name", "keys", "model", "mode", "split", "train"),
    [
        ("", {}, {}, "fine-tune", "dev", 100),
        ("", {}, SEA_OR_FARM, "fine-tune", "dev", 100),
        ("", {"mode": "as-is"}, SEA_OR_FARM, "as-is", "dev", 0),
        ("train.jsonl", {}, SEA_OR_FARM, "as-is", "all", 0),
        ("train.jsonl", {}, SENTIMENT, "fine-tune", "held-out fifth", 80),
        ("train.jsonl", {"mode": "probe"}, {}, "probe", "held-out fifth", 80),
    ],
)
def test_mode_and_split(folder, name, keys, model, mode, split, train):
    plan = plan_for(read_task("classify", folder / name, **keys), **model)
    assert (plan.details["mode"], plan.details["split"]) == (mode, split)
    assert len(plan.train) == pytest.approx(train, abs=2)


def test_the_dev_split_picks_the_epoch_when_there_is_a_test_split(folder):
    write_jsonl(folder / "test.jsonl", map(topic_row, range(2000, 2003)))
    task = read_task("classify", folder)
    plan = plan_for(task)
    test, dev = ([each.target for each in part] for part in (plan.scored, plan.unscored))
    epochs = [test + ["sea"] * 30, ["farm"] * 3 + dev, test + ["farm"] * 30]
    [run] = task.runs(plan, lambda job: {"epochs": epochs})
    assert (run.predictions, run.details["best_epoch"]) == (["farm"] * 3, 2)


ROWS = {
    "classify": lambda text, n: {"text": text, "label": "ab"[n % 2]},
    "glue": lambda text, n: {"sentence": text, "label": n % 2},
    "tag": lambda text, n: {"tokens": text.split(), "tags": ["B-X"] * len(text.split())},
    "squad": lambda text, n: {"context": "It is here.", "question": text, "answer": "here"},
    "summarize": lambda text, n: {"article": text, "summary": f"Number {n}."},
}


@pytest.mark.parametrize("kind", ROWS)
def test_scored_rows_leave_training_and_are_counted(tmp_path, kind):
    texts = [f"Row {n} 在这里" for n in range(30)]
    respelt = [f"ＲＯＷ  {n} 在 这里" for n in range(20, 40)]
    for split, own in {"train": texts, "dev": respelt}.items():
        write_jsonl(tmp_path / f"{split}.jsonl", map(ROWS[kind], own, range(30)))
    task = read_task(kind, tmp_path)
    plan = plan_for(task, has_decoder=kind == "summarize")
    assert plan.train == task.dataset.splits["train"][:20]
    assert (len(plan.scored), plan.details["left_out_of_training"]) == (20, 10)
    assert plan.notes == ["rows left out of training because they are also scored: 10"]


def test_the_rows_that_pick_the_epoch_are_neither_trained_on_nor_scored(tmp_path):
    def pair(n, turned):
        first, second = sorted([f"one {n}", "another"], reverse=turned)
        return {"sentence1": first, "sentence2": second, "label": n % 2}

    for split, numbers in {"train": range(20), "dev": range(14, 24), "test": range(18, 30)}.items():
        write_jsonl(tmp_path / f"{split}.jsonl", [pair(n, split == "dev") for n in numbers])
    plan = plan_for(read_task("classify", tmp_path))
    assert [*map(len, (plan.train, plan.unscored, plan.scored))] == [14, 4, 12]
    assert plan.notes == [
        "rows left out of training because they are scored or pick the epoch: 6",
        "dev rows left out because they are also scored: 6",
    ]


def test_a_task_that_scores_all_of_its_training_rows_is_refused(tmp_path):
    for split in ("train", "dev"):
        write_jsonl(tmp_path / f"{split}.jsonl", map(topic_row, range(20)))
    with pytest.raises(InputError, match="every training row is also"):
        plan_for(read_task("classify", tmp_path))


def test_the_held_out_fifth_is_stratified_and_keeps_equal_texts_together(tmp_path):
    rows = [
        {"text": f"{word} {n}", "label": "abcde"[n % 5]}
        for word in ("text", "TEXT ")
        for n in range(50)
    ]
    task = read_task("classify", write_jsonl(tmp_path / "all.jsonl", rows))
    plan = plan_for(task)
    assert Counter(each.target for each in plan.scored) == dict.fromkeys("abcde", 4)
    assert len(plan.train) == 80
    assert task.score(plan.scored, task.baseline(plan).predictions)["accuracy"] == 20


def test_the_held_out_fifth_spans_the_range_of_a_number(tmp_path):
    rows = [{"text": f"text {n}", "score": n + 0.5} for n in range(50)]
    plan = plan_for(read_task("classify", write_jsonl(tmp_path / "all.jsonl", rows)))
    assert [each.target // 5 for each in plan.scored] == list(range(10))


def test_defaults_are_robertas_on_gpus_and_modest_on_a_cpu(sst2):
    task = read_task("glue", sst2)
    on_gpus, on_cpu = plan_for(task, on_gpu=True), plan_for(task, width=128, layers=2)
    keys = ("learning_rate", "batch_size", "epochs")
    assert [on_gpus.settings[key] for key in keys] == [1e-5, 32, 10] and len(on_gpus.jobs) == 5
    assert [on_cpu.settings[key] for key in keys] == [1e-3, 32, 1] and len(on_cpu.jobs) == 1
    assert not on_cpu.details["subsample"]


def test_a_subsample_is_always_labelled(sst2):
    asked = plan_for(read_task("glue", sst2, max_train_examples=50, max_examples="1K"))
    assert (len(asked.train), len(asked.scored), asked.details["subsample"]) == (50, 1000, True)
    assert asked.notes == [
        "trained on a subsample of 50 of 10,000 examples",
        "scored a subsample of 1,000 of 10,000 examples",
    ]
    huge = {"width": 4096, "layers": 48}
    assert plan_for(read_task("glue", sst2), **huge).details["subsample"]
    assert not plan_for(read_task("glue", sst2, epochs=1), **huge).details["subsample"]


def test_a_model_made_for_a_glue_task_is_scored_as_it_is_by_its_label_names(sst2):
    plan = plan_for(read_task("glue", sst2), trained_for="sst-2", **SENTIMENT)
    assert (plan.settings["mode"], plan.settings["labels"]) == ("as-is", ["1", "0"])


def test_a_head_without_names_is_matched_to_class_labels_by_number(tmp_path):
    (tmp_path / "x.arrow").write_bytes(arrow(["sea", "farm"], text=["a b", "c d"], label=[0, 1]))
    plan = plan_for(read_task("classify", tmp_path), head=CLASSIFIER, labels=("LABEL_0", "LABEL_1"))
    assert (plan.settings["mode"], plan.settings["labels"]) == ("as-is", ["sea", "farm"])


def test_no_score_is_reused_once_the_same_files_give_other_examples(folder, monkeypatch):
    def settings():
        task = {"name": "t", "kind": "classify", "path": str(folder / "train.jsonl")}
        runner = runner_for(EvaluationStage, make_recipe(folder, evaluate={"tasks": [task]}))
        return runner.stage.settings({})

    first, again = settings(), settings()
    monkeypatch.setattr(Records, "texts", lambda self, name: [t + "0" for t in self.columns[name]])
    assert first == again != settings()


def test_decontamination_follows_the_splits_of_the_task(tmp_path, monkeypatch):
    grower, path = Grower(tmp_path), str(tmp_path / "task")
    for seed, month in enumerate(["may", "june"]):
        write_jsonl(tmp_path / f"task/{month}.jsonl", [{"text": page(seed, 12), "label": month}])
    grower.add("a", {seed: f"{page(seed + 10)} {page(seed, 12)}" for seed in range(3)})
    task = {"name": "t", "kind": "classify", "path": path, "splits": {"test": "june.jsonl"}}
    recipe = grower.recipe(decontaminate=[path])
    recipe = recipe.model_copy(update={"evaluate": Evaluate(tasks=[task])})
    monkeypatch.setattr(grower, "recipe", lambda: recipe)
    assert grower.build().drops == {"1": ("contaminated", None)}


def test_mnli_has_two_accuracies(tmp_path):
    for name in ("train", "dev_matched", "dev_mismatched"):
        rows = "sentence1\tsentence2\tgold_label\n" + f"a\t{name}\tneutral\n" * 2
        (tmp_path / f"{name}.tsv").write_text(rows)
    task = read_task("glue", tmp_path)
    scorer = task.scorer(plan_for(task).scored, ["neutral"] * 3 + ["entailment"])
    assert scorer(np.arange(4)) == {"accuracy": 100, "accuracy_mismatched": 50}


@pytest.mark.parametrize(
    ("kind", "row", "keys", "model", "told"),
    [
        ("summarize", {"article": "a", "summary": "b"}, {}, {}, "an encoder cannot summarise"),
        ("tag", {"tokens": ["a"], "tags": ["B-X"]}, {}, {"has_decoder": True}, "cannot tag"),
        ("tag", {"tokens": ["a"], "tags": ["B-X"]}, {"mode": "as-is"}, SENTIMENT, "no head"),
        ("tag", {"tokens": ["a"], "tags": ["B-X"]}, {}, {}, "too few examples"),
        (
            "squad",
            {"context": "a", "question": "b", "answer": "a"},
            {"mode": "probe"},
            {},
            "no probe",
        ),
        ("glue", {"sentence": "a", "label": 1}, {}, {}, "no train.tsv"),
    ],
)
def test_what_cannot_suit_the_model_is_refused(tmp_path, kind, row, keys, model, told):
    task = read_task(kind, write_jsonl(tmp_path / "dev.jsonl", [row]), **keys)
    with pytest.raises(InputError, match=told):
        plan_for(task, **model)


@pytest.mark.parametrize(
    ("kind", "name", "sizes", "classes"),
    [
        ("classify", "chemprot", [4169, 2427, 3469], 13),
        ("classify", "tnews", [1185, 2010], 15),
        ("tag", "wnut17", [3394, 1009], 6),
        ("tag", "resume-ner", [3821, 463, 477], 8),
    ],
)
def test_the_labelled_sets_load_as_they_are(real_data, kind, name, sizes, classes):
    dataset = read_task(kind, real_data / "labelled" / name).dataset
    assert [*map(len, dataset.splits.values())] == sizes and not dataset.report.skipped
    assert len(dataset.facts["types" if kind == "tag" else "labels"]) == classes


@pytest.mark.parametrize(
    ("kind", "path", "sizes", "metrics", "baseline"),
    [
        ("glue", "glue/SST-2", {"train": 67349, "dev": 872}, ("accuracy",), "the majority class"),
        (
            "glue",
            "glue/MRPC",
            {"train": 3668, "dev": 408},
            ("accuracy", "f1"),
            "the majority class",
        ),
        (
            "glue",
            "glue/CoLA",
            {"train": 8551, "dev": 1043},
            ("matthews", "accuracy"),
            "the majority class",
        ),
        ("glue", "glue/STS-B", {"train": 5749, "dev": 1500}, ("pearson", "spearman"), "the mean"),
        ("classify", "glue/QNLI", {"dev": 5463}, ("accuracy",), "the majority class"),
        ("classify", "stsb/stsb-zh-dev.csv", {"dev": 1500}, ("pearson",), "the mean"),
        ("squad", "squad/dev-v2.0-part.json.gz", {"dev": 6078}, ("f1",), "never answering"),
        ("squad", "cmrc2018", {"dev": 3219}, ("f1",), "the sentence most like the question"),
        ("summarize", "cnndm", {"test": 200}, ("rouge1",), "lead-3"),
        ("summarize", "xsum", {"test": 700}, ("rouge1",), "lead-1"),
    ],
)
def test_the_public_data_sets(real_data, kind, path, sizes, metrics, baseline):
    task = read_task(kind, real_data / path)
    assert {split: len(examples) for split, examples in task.dataset.splits.items()} == sizes
    assert task.metrics[: len(metrics)] == metrics
    assert task.baseline(plan_for(task, has_decoder=True)).name == baseline
