"""A model whose outputs are not finite, or all alike, gets an error and never a score."""

from pathlib import Path

import pytest
from safetensors.torch import load, save_file

from danlu.errors import DanluError, DivergedError
from ray_train import hardware
from ray_train.embeddings.encoder import Encoder
from ray_train.finetune.job import JobInputs
from ray_train.finetune.masked_lm import fill_blanks
from tests.small_encoders import scored_pairs, write_pairs
from tests.support import prose
from tests.tasks.downstream.support import (
    evaluate,
    imported,
    resident,
    save_model,
    topic_row,
    write_splits,
)


def scaled(folder, factors, model_type="roberta", head="ForMaskedLM", **changes):
    """Imported, with the tensors whose names end so multiplied. They stay finite themselves."""
    path = save_model(folder / "model", model_type, head, **changes) / "model.safetensors"
    weights = load(path.read_bytes())
    for end, factor in factors.items():
        weights |= {name: each * factor for name, each in weights.items() if name.endswith(end)}
    save_file(weights, path)
    return imported(path.parent, folder)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    factors = {"output.LayerNorm.weight": 3e38, "final_layer_norm.weight": 3e38}
    return {
        name: scaled(
            tmp_path_factory.mktemp(name), factors, name, head, id2label={0: "sea", 1: "farm"}
        )
        for name, head in {"roberta": "ForSequenceClassification", "bart": "ForSeq2SeqLM"}.items()
    }


def tag_row(seed):
    name, _, text = resident(seed, sentences=0)
    return {"text": text, "label": [[0, len(name), "PER"]]}


def question_row(seed):
    name, place, text = resident(seed)
    answers = {"text": [place], "answer_start": [text.index(place)]}
    return {"context": text, "question": f"Where? {name}", "answers": answers}


def summary_row(seed):
    return {"document": prose(seed, sentences=2), "summary": prose(seed, sentences=1)}


@pytest.mark.parametrize(
    ("model", "kind", "row", "mode"),
    [
        *(("roberta", "classify", topic_row, mode) for mode in ("as-is", "probe", "fine-tune")),
        *(("roberta", "tag", tag_row, mode) for mode in ("probe", "fine-tune")),
        ("roberta", "squad", question_row, "fine-tune"),
        ("bart", "classify", topic_row, "probe"),
        *(("bart", "summarize", summary_row, mode) for mode in ("as-is", "fine-tune")),
    ],
)
def test_no_kind_or_mode_scores_outputs_that_are_not_finite(
    broken, tmp_path, model, kind, row, mode
):
    with pytest.raises(DanluError, match="not finite"):
        evaluate(broken[model], kind, write_splits(tmp_path, row, 12, 6), mode=mode)


def test_nor_do_blanks_vectors_or_similarities(broken, tmp_path):
    folder, cpu = Path(broken["bart"].store.locate("hf")), hardware.select_hardware(gpu=False)
    cloze = {"sequences": [([0, 7, 8, 2], [1])], "mask_id": 4, "choices": [7, 8]}
    with pytest.raises(DanluError, match="not finite, even in fp32"):
        fill_blanks(JobInputs(folder, False, [], [], {}, lambda done: None), cloze, False)
    with pytest.raises(DanluError, match="hidden states are not finite"):
        Encoder(folder, None, cpu.device).encode(["The ship"], ["mean"])
    with pytest.raises(DanluError, match="hidden states are not finite"):
        evaluate(broken["roberta"], "sts", write_pairs(tmp_path / "test.csv", scored_pairs(12)))


def test_a_collapsed_model_has_no_correlation(tmp_path):
    model = scaled(tmp_path, {"output.LayerNorm.weight": 0})
    pairs = write_pairs(tmp_path / "test.csv", scored_pairs(12))
    with pytest.raises(
        DivergedError, match="`spearman` has no value: every pair is equally similar"
    ):
        evaluate(model, "sts", pairs, calibrations=[])
    numbers = write_splits(tmp_path / "task", lambda n: topic_row(n) | {"label": n / 7}, 12, 6)
    with pytest.raises(DanluError, match="one number for every example"):
        evaluate(model, "classify", numbers, mode="probe")


def test_a_flow_that_diverges_is_named(tmp_path):
    pairs, keys = write_pairs(tmp_path / "test.csv", scored_pairs(300)), {"poolings": ["mean"]}
    with pytest.raises(DanluError, match=r"`spearman/mean\+flow` has no value: the calibration"):
        evaluate(scaled(tmp_path, {}), "sts", pairs, flow={"learning_rate": 100}, seeds=1, **keys)


def test_a_model_too_large_for_fp16_is_scored_in_fp32_unless_fp16_was_asked_for(
    tmp_path, monkeypatch
):
    model = scaled(tmp_path, {"intermediate.dense.weight": 1e6})
    task = write_splits(tmp_path / "task", topic_row, 12, 6)
    keys = {"mode": "fine-tune", "epochs": 1}
    exact = evaluate(model, "classify", task, precision="fp32", **keys)
    with pytest.raises(DanluError, match=r"(?s)overflows in fp16.*`precision`"):
        evaluate(model, "classify", task, precision="fp16", **keys)
    choose = hardware.choose_precision
    monkeypatch.setattr(hardware, "choose_precision", lambda wanted, _: choose(wanted, (7, 0)))
    on_v100 = evaluate(model, "classify", task, **keys)
    assert on_v100.details["runs"][0]["precision"] == "fp32"
    assert on_v100.predictions == exact.predictions
