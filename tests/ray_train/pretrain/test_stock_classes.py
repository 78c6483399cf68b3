"""Masked LMs that our layers do not compute, continued through Transformers' own classes."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from danlu.errors import InputError
from danlu.io.store import Store
from ray_train.architectures import architecture_of, shape_to_continue
from ray_train.architectures.layers.stock import TargetScorer
from ray_train.architectures.weights import load_weights
from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.pretrain.export import measure_export
from ray_train.pretrain.job import Folder
from ray_train.pretrain.trainer import pretrain
from tests.ray_train.support import VOCABULARY, interrupt, job_in, random_checkpoint, train

CASES = {
    "albert": ("albert", {"embedding_size": 16}),
    "electra": ("electra", {"embedding_size": 16}),
    "deberta": ("deberta-v2", {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "deberta-v3": ("deberta-v2", {"legacy": False}),
    "untied-bert": ("bert", {"tie_word_embeddings": False}),
    "silu-roberta": ("roberta", {"hidden_act": "silu"}),
    "biased-modernbert": ("modernbert", {"mlp_bias": True}),
}


def job_from(folder, case, **changes):
    model_type, keys = CASES[case]
    stock = random_checkpoint(folder / "start/hf", model_type, 0.02, **{"pad_token_id": 1} | keys)
    store = Store(str(folder / "start"))
    start = Folder(url=store.url, files={path: store.checksum(path) for path in store.walk()})
    shape = shape_to_continue(store.read_json("hf/config.json"), "here")
    job = job_in(folder / "run", **changes).model_copy(update={"shape": shape, "pretrained": start})
    return job, stock


def loaded(job, tokens=0, added=()):
    shape = job.shape.model_copy(update={"vocab_size": job.shape.vocab_size + tokens})
    model = architecture_of(shape).build()
    file = Path(job.pretrained.url, "hf/model.safetensors")
    return model, load_weights(model, [file], added)


@pytest.mark.parametrize("case", CASES)
def test_the_loss_at_the_targets_and_its_gradients_are_the_stock_ones(tmp_path, case):
    job, stock = job_from(tmp_path, case)
    (model, missing), ids = loaded(job), np.arange(5, 30)
    labels = np.where(ids % 4 == 0, ids, IGNORED)
    batch = Batch.of([Example(ids, labels), Example(ids[:9], labels[:9])])
    expected = stock.eval()(**{k: torch.from_numpy(v) for k, v in batch.padded(1).items()}).loss
    loss = model.eval().loss(batch) / batch.targets
    (loss + expected).backward()
    assert (missing, bool(job.shape.stock), TargetScorer(stock).is_sparing) == ([], True, True)
    torch.testing.assert_close(loss, expected)
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


def test_a_head_that_reads_other_positions_is_given_them_all(tmp_path):
    _, stock = job_from(tmp_path, "electra")
    stock.generator_predictions.register_forward_pre_hook(lambda _, given: given[0].cumsum(1))
    scorer, ids = TargetScorer(stock.eval()), torch.arange(5, 25).view(2, 10)
    logits = scorer({"input_ids": ids}, torch.tensor([3, 14]))
    assert not scorer.is_sparing
    torch.testing.assert_close(logits, stock(ids).logits[[0, 1], [3, 4]])


@pytest.mark.parametrize("case", CASES)
def test_it_learns_and_transformers_reloads_it_as_the_same_class(tmp_path, case):
    job, stock = job_from(tmp_path, case, activation_checkpointing=case == "electra")
    metrics = pretrain(job, lambda _: None).metrics()
    report = measure_export(Store(job.output_url), Store(job.work_url))
    assert (report.problems, report.logit_difference < 1e-5) == ([], True)
    assert metrics["validation_loss"] < metrics["initial_validation_loss"]
    again = transformers.AutoModelForMaskedLM.from_pretrained(Path(job.output_url, "hf"))
    assert type(again) is type(stock)


def test_it_learns_as_an_embedder(tmp_path):
    job, _ = job_from(tmp_path, "albert", method="contrastive", dropout=0)
    metrics = pretrain(job, lambda _: None).metrics()
    report = measure_export(Store(job.output_url), Store(job.work_url))
    assert (report.problems, report.logit_difference < 1e-5) == ([], True)
    assert metrics["validation_loss"] < metrics["initial_validation_loss"]


def test_a_resumed_run_repeats_an_unbroken_one(tmp_path):
    unbroken, _ = train(job_from(tmp_path / "unbroken", "albert")[0])
    job, _ = job_from(tmp_path / "broken", "albert", checkpoint_every=3)
    interrupt(job, after=7)
    resumed, _ = train(job)
    assert resumed.resumed_from_step == 6
    assert torch.equal(resumed.learner.optimizer.weights, unbroken.learner.optimizer.weights)


@pytest.mark.parametrize("case", ["albert", "untied-bert"])
def test_an_added_token_is_read_and_scored_as_the_mean_of_its_pieces(tmp_path, case):
    job, stock = job_from(tmp_path, case)
    model, _ = loaded(job, 1, [(VOCABULARY.size, [5, 9])])
    ids = np.arange(5, 30)
    logits = model.eval().logits(Batch.of([Example(ids, ids)]))
    torch.testing.assert_close(logits[:, :-1], stock.eval()(torch.tensor(ids)[None]).logits[0])
    torch.testing.assert_close(logits[:, -1], logits[:, [5, 9]].mean(1))
    torch.testing.assert_close(model.words[-1], model.words[[5, 9]].mean(0))


def test_weights_that_do_not_fit_the_config_are_refused(tmp_path):
    job, _ = job_from(tmp_path, "electra")
    shape = job.shape.model_copy(update={"stock": job.shape.stock | {"num_hidden_layers": 3}})
    with pytest.raises(InputError, match=r"do not fit its config: electra\.encoder\.layer\.2"):
        loaded(job.model_copy(update={"shape": shape}))


@pytest.mark.parametrize("model_type", ["t5", "gpt2", "mbart", "perceiver"])
def test_what_is_no_plain_masked_lm_is_refused(model_type):
    with pytest.raises(InputError, match=f"`{model_type}` cannot be continued"):
        shape_to_continue({"model_type": model_type}, "here")
