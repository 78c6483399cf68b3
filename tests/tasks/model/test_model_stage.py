import json
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

from danlu import progress
from danlu.workspace import Workspace
from data_quality.suites import model as suite
from ray_train.pretrain.trainer import pretrain
from tasks.core.stage import Built
from tasks.model.job import describe_training
from tasks.model.stage import ModelStage
from tests.ray_train.support import (
    documents,
    inputs_of,
    pretrained_of,
    read_scalars,
    tokenizer_of,
    tokens_of,
)
from tests.support import failed_checks, make_recipe, run_stage

SHORT = {"steps": 5, "batch_size": 8, "sequence_length": 32}


class Recorder:
    def __init__(self):
        self.details, self.messages = [], []

    def changed(self, bar):
        self.details.append(bar.detail)

    def said(self, message):
        self.messages.append(message)


@pytest.fixture(scope="module")
def trained(engines, tmp_path_factory):
    recipe = make_recipe(tmp_path_factory.mktemp("model"), pretrain=SHORT | {"steps": 100})
    inputs, heard = inputs_of(Workspace(recipe.workspace)), Recorder()
    with progress.listening(heard):
        return run_stage(ModelStage, recipe, engines, **inputs).artifact, heard


def test_it_learns_more_than_word_frequencies(trained):
    model, _ = trained
    metrics = model.metrics
    assert model.status == "accepted"
    assert (
        metrics["validation_loss"] + 1
        < metrics["unigram_loss"]
        < metrics["initial_validation_loss"]
    )
    assert metrics["steps"] == 100
    assert 100 * 8 * 23 < metrics["tokens"] <= 100 * 8 * 32
    assert "resumed_from_step" not in metrics


def test_the_export_fills_masks_in_plain_transformers(trained):
    model, _ = trained
    fill = transformers.pipeline("fill-mask", model.store.locate("hf"))
    assert fill("The ship watches <mask> tide with the wave .")[0]["token_str"] == "the"
    assert fill.tokenizer.model_max_length == 32
    assert fill.model.num_parameters() == model.metrics["parameters"]


def test_the_card_is_written_from_the_lineage(trained):
    model, _ = trained
    text = model.store.read("hf/README.md").decode()
    assert ModelCard(text).data.tags == ["danlu", "roberta"]
    for each in model.manifest.inputs.values():
        assert f"| `{each.ref}` | `{each.content[:12]}` |" in text
    assert f"{model.metrics['tokens']:,} tokens of text" in text
    assert f"| {model.metrics['validation_loss']:.3f} |" in text


def test_progress_is_shown_live_and_stored(trained):
    model, heard = trained
    figures = ["loss", "val ppl", "lr", "grad", "scale", "tok/s", "left"]
    assert any(all(figure in detail for figure in figures) for detail in heard.details)
    assert any("100 steps of 8 × 32 tokens, about" in message for message in heard.messages)
    history = [json.loads(line) for line in model.store.read("history.jsonl").splitlines()]
    assert [row["step"] for row in history if "loss" in row] == list(range(1, 101))
    assert history[-1]["validation_loss"] == model.metrics["validation_loss"]
    scalars = read_scalars(model.store / "tensorboard")
    assert scalars.keys() == set().union(*history) - {"step"}
    assert [step for step, _ in scalars["loss"]] == list(range(1, 101))


def test_it_says_where_to_watch_before_it_trains(trained):
    model, heard = trained
    live = f"/work/model/{model.manifest.fingerprint}/tensorboard"
    assert any("tensorboard --logdir /" in each and each.endswith(live) for each in heard.messages)


def run_here(folder, engines, inputs=inputs_of, spoil=lambda export: None, **sections):
    """The stage, training in this process to spare the seconds that Ray Train takes to start."""

    class Here(ModelStage):
        def build(self, job):
            training = describe_training(self.recipe, job)
            result = pretrain(training, lambda event: progress.say(getattr(event, "message", "")))
            spoil(Path(job.output.locate("hf")))
            return Built(result.metrics())

    recipe = make_recipe(folder, **{"pretrain": SHORT} | sections)
    return run_stage(Here, recipe, engines, **inputs(Workspace(recipe.workspace))).artifact


def change_weights(change):
    def spoil(export):
        weights = load_file(export / "model.safetensors")
        change(weights)
        save_file(weights, export / "model.safetensors", {"format": "pt"})

    return spoil


def test_the_gate_refuses_a_weight_that_is_not_finite(tmp_path, engines):
    unused_row = "roberta.embeddings.position_embeddings.weight"
    spoil = change_weights(lambda weights: weights[unused_row][0].fill_(torch.inf))
    [failure] = run_here(tmp_path, engines, spoil=spoil).judgement.failures
    assert (failure.check, failure.examples[0].id) == (suite.FINITE, unused_row)


def test_the_gate_refuses_an_export_with_other_logits(tmp_path, engines):
    spoil = change_weights(lambda weights: weights["lm_head.bias"].add_(0.01))
    assert failed_checks(run_here(tmp_path, engines, spoil=spoil)) == [suite.SAME_LOGITS]


@pytest.mark.parametrize(
    "spoil",
    [
        change_weights(lambda weights: weights.pop("lm_head.dense.weight")),
        lambda export: (export / "config.json").write_text("{}"),
    ],
    ids=["a tensor is missing", "the config is empty"],
)
def test_the_gate_refuses_an_export_that_does_not_reload(tmp_path, engines, spoil):
    assert suite.RELOADS in failed_checks(run_here(tmp_path, engines, spoil=spoil))


def test_the_gate_refuses_a_loss_that_rose(tmp_path, engines):
    gates = {"model": {"max_validation_loss": 4}}
    model = run_here(tmp_path, engines, pretrain=SHORT | {"learning_rate": 1}, gates=gates)
    assert model.status == "refused"
    assert {suite.IMPROVED, suite.LOW_ENOUGH} <= set(failed_checks(model))


@pytest.mark.parametrize(
    ("held_out", "told"),
    [([[[30, 31, 32]]], "Only 3 tokens are held out"), ([], "No text is held out")],
)
def test_a_corpus_of_a_few_words_passes_with_the_defaults(tmp_path, engines, held_out, told):
    def inputs(workspace):
        shards = [("text", "train", [[[10, 11]], [[12]]]), ("text", "holdout", held_out)]
        return {"tokenizer": tokenizer_of(workspace), "tokens": tokens_of(workspace, shards)}

    with progress.listening(heard := Recorder()):
        assert run_here(tmp_path, engines, inputs, pretrain={}).status == "accepted"
    assert any(told in message for message in heard.messages)


def test_an_epoch_is_one_pass_even_over_short_sequences(tmp_path, engines):
    def inputs(workspace):
        shards = [("text", "train", documents(40, sentences=1))]
        return {"tokenizer": tokenizer_of(workspace), "tokens": tokens_of(workspace, shards)}

    budget = {"epochs": 8, "batch_size": 2, "sequence_length": 32, "packing": "doc-sentences"}
    metrics = run_here(tmp_path, engines, inputs, pretrain=budget).metrics
    assert metrics["sequences"] == pytest.approx(
        8 * 40, abs=metrics["sequences"] / metrics["steps"]
    )


@pytest.mark.parametrize(
    "keys", [{"packing": "sentence-pair"}, {"method": "spanbert"}, {"method": "mass"}], ids=str
)
def test_an_update_has_as_many_tokens_whatever_the_format(tmp_path, engines, keys):
    def inputs(workspace):
        shards = [("text", "train", documents(200, sentences=2))]
        return {"tokenizer": tokenizer_of(workspace), "tokens": tokens_of(workspace, shards)}

    budget = {"tokens": 6000, "batch_size": 10, "sequence_length": 64}
    model = run_here(tmp_path, engines, inputs, pretrain=budget | keys)
    assert model.status == "accepted"
    assert 6000 * 0.98 < model.metrics["tokens"] < 6600
    assert model.metrics["tokens"] / model.metrics["steps"] == pytest.approx(10 * 55, rel=0.07)


def test_a_bert_is_continued_as_a_bert_and_new_tensors_are_listed(tmp_path, engines):
    def inputs(workspace):
        lacking = "cls.predictions.transform.dense.bias"
        return inputs_of(workspace) | {"pretrained": pretrained_of(workspace, "bert", lacking)}

    with progress.listening(heard := Recorder()):
        model = run_here(tmp_path, engines, inputs, pretrain={"init_from": "some/bert", "steps": 5})
    config = model.store.read_json("hf/config.json")
    assert model.status == "accepted"
    assert (config["architectures"], config["hidden_size"]) == (["BertForMaskedLM"], 32)
    assert model.metrics["initialised_tensors"] == ["cls.predictions.transform.dense.bias"]
    assert any("transform.dense.bias" in message for message in heard.messages)
