"""Each method's export: reloaded by Transformers, scored by the common probe, and continued."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from danlu.io.store import Store
from danlu.recipe.methods import BartSwitches, MaskedLMSwitches, MassSwitches
from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.data.masking import Masker
from ray_train.finetune.masked_lm import Targets
from ray_train.pretrain.export import measure_export
from ray_train.pretrain.job import Folder
from ray_train.pretrain.trainer import Trainer, pretrain
from tests.ray_train.support import VOCABULARY, job_in, passage_of

CLASSES = {
    "bert": "BertForPreTraining",
    "roberta": "RobertaForMaskedLM",
    "spanbert": "BertForMaskedLM",
    "mpnet": "MPNetForMaskedLM",
    "modernbert": "ModernBertForMaskedLM",
    "mass": "BartForConditionalGeneration",
    "bart": "BartForConditionalGeneration",
}


@pytest.fixture(scope="module", params=CLASSES)
def exported(request, tmp_path_factory):
    job = job_in(tmp_path_factory.mktemp(request.param), method=request.param)
    return job, Path(job.output_url, "hf"), pretrain(job, lambda _: None).metrics()


def continuing(job, folder, **changes):
    store = Store(job.output_url)
    start = Folder(url=store.url, files={path: store.checksum(path) for path in store.walk()})
    places = {"work_url": str(folder / "work"), "output_url": str(folder / "output")}
    return job.model_copy(update=places | {"pretrained": start} | changes)


def test_transformers_reloads_it_with_the_same_logits(exported):
    job, folder, metrics = exported
    report = measure_export(Store(job.output_url), Store(job.work_url))
    assert (report.problems, report.logit_difference < 1e-5) == ([], True)
    assert json.loads((folder / "config.json").read_text())["architectures"] == [
        CLASSES[job.method]
    ]
    assert (folder / "heads.safetensors").exists() == (job.method == "spanbert")
    assert metrics["validation_loss"] < metrics["initial_validation_loss"]


def test_its_tokenizer_lays_out_a_pair_as_its_pretraining_did(exported):
    job, folder, _ = exported
    pair = transformers.AutoTokenizer.from_pretrained(folder)("ship", "tide")
    if job.shape.token_types == 2:
        assert (len(pair["input_ids"]), pair["token_type_ids"]) == (5, [0, 0, 0, 1, 1])
    else:
        assert (len(pair["input_ids"]), "token_type_ids" in pair) == (6, False)


def test_it_is_continued_with_every_head_as_it_was(exported, tmp_path):
    job, _, metrics = exported
    state = Trainer(continuing(job, tmp_path), lambda _: None).state
    assert state.initialised_tensors == []
    assert len(state.initial_losses) == (2 if job.method in ("bert", "spanbert") else 1)
    for name, loss in state.initial_losses.items():
        assert loss == pytest.approx(metrics[f"{name}_loss"], abs=1e-6)


def test_the_probe_shows_no_model_its_target(exported):
    _, folder, _ = exported
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    ids = np.array([0, 10, 11, VOCABULARY.mask_id, 13, 2])
    asked = [Example(ids, np.where(ids == ids[3], label, IGNORED)) for label in (12, 20)]
    longer = Masker(VOCABULARY)(passage_of([*range(10, 30)]), np.random.default_rng(0))
    one, other, *rest = Targets(model).logits([*asked, longer])
    assert len(rest) == Batch.of([longer]).targets
    torch.testing.assert_close(one, other)
    torch.testing.assert_close(one, Targets(model).logits(asked[:1])[0])


@pytest.mark.parametrize("exported", ["mass", "bart"], indirect=True)
def test_the_probe_feeds_a_decoder_as_its_pretraining_did(exported):
    job, folder, _ = exported
    switches = (
        MassSwitches(feed=True) if job.method == "mass" else BartSwitches(noise={"masking": 0.2})
    )
    learner = Trainer(job.model_copy(update={"switches": switches}), lambda _: None).learner
    passage = passage_of([*range(10, 20)])
    own = learner.method.example(passage, np.random.default_rng(0))
    labels = np.append(IGNORED, own.decoder.labels[-11:])
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    probed = Targets(model).logits([Example(own.ids, labels)])
    torch.testing.assert_close(probed, learner.model.eval().logits(Batch.of([own]))[-len(probed) :])


def test_a_roberta_gains_both_further_heads_and_keeps_them_beside_it(tmp_path):
    first = job_in(tmp_path / "first")
    pretrain(first, lambda _: None)
    paired = job_in(tmp_path / "paired", method="bert")
    switches = MaskedLMSwitches(masking="span", span_boundary=True, next_sentence=True)
    job = continuing(
        first, tmp_path, switches=switches, text=paired.text, validation=paired.validation
    )
    metrics = pretrain(job, lambda _: None).metrics()
    heads = load_file(tmp_path / "output/hf/heads.safetensors")
    assert sorted(metrics["initialised_tensors"]) == sorted(heads)
    assert {name.split(".")[0] for name in heads} == {"span_boundary", "next_sentence"}
    assert (
        metrics["validation_span_boundary_loss"] < metrics["initial_validation_span_boundary_loss"]
    )
    assert not measure_export(Store(job.output_url), Store(job.work_url)).problems
