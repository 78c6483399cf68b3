import functools

import pytest
import torch

from danlu.recipe.methods import AdamW
from ray_train.data.batch import Batch, in_batches
from ray_train.hardware import DTYPES
from ray_train.methods import METHODS
from ray_train.pretrain.checkpoints import Health
from ray_train.pretrain.job import transfer_precision
from ray_train.pretrain.optimizer import LossScale, learning_rate
from ray_train.pretrain.trainer import BatchLoader, Trainer
from tests.ray_train.support import job_in, optimisation


def start(folder, **changes):
    job = job_in(folder, dropout=0, **changes)
    learner = Trainer(job, lambda _: None).learner
    return learner, BatchLoader(job.text, learner.method, 6, learner.group)


def test_the_rate_rises_then_falls_and_is_never_zero():
    settings = optimisation(steps=6, warmup_steps=2, learning_rate=1)
    assert [learning_rate(settings, step) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert learning_rate(optimisation(steps=1, warmup_steps=0, learning_rate=1), 0) == 1


@pytest.mark.parametrize("method", METHODS)
def test_accumulated_gradients_are_those_of_one_batch(tmp_path, method):
    learner, feed = start(tmp_path, method=method)
    examples, gradients = feed.examples(0), []
    for size in (6, 4, 1):
        batches = list(in_batches(examples, size))
        learner.accumulate(batches, learner.method.targets(Batch.of(examples)), 1)
        gradients.append(learner.optimizer.gradients.clone())
    assert gradients[0].any()
    torch.testing.assert_close(gradients[1:], gradients[:1] * 2)


def test_updates_are_those_of_clipping_and_pytorchs_adamw(tmp_path):
    learner, feed = start(tmp_path, adamw=AdamW(weight_decay=0.5, max_gradient_norm=0.3))
    twins = [each.detach().clone() for each in learner.model.parameters()]
    groups = [
        {"params": [each for each in twins if each.ndim > 1], "weight_decay": 0.5},
        {"params": [each for each in twins if each.ndim == 1], "weight_decay": 0},
    ]
    plain = torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6)
    for step in range(4):
        [batch] = in_batches(feed.examples(step), 6)
        learner.accumulate([batch], [batch.targets], 1)
        for twin, parameter in zip(twins, learner.model.parameters(), strict=True):
            twin.grad = parameter.grad.clone()
        norm = torch.nn.utils.clip_grad_norm_(twins, 0.3)
        update = learner.update(step, [batch], loss_scale=64)
        assert update.gradient_norm == pytest.approx(float(norm), rel=1e-4)
        assert norm > 0.3
        for group in plain.param_groups:
            group["lr"] = update.learning_rate
        plain.step()
    torch.testing.assert_close([each.detach() for each in learner.model.parameters()], twins)


@pytest.mark.parametrize(("precision", "workers"), [("bf16", 64), ("fp16", 1024)])
def test_sixteen_bits_are_sent_only_while_a_ring_adds_them_to_about_one_percent(precision, workers):
    assert transfer_precision(precision, workers) == precision
    assert transfer_precision(precision, workers + 1) == "fp32"
    parts = (torch.randn(workers, 2000) + torch.randn(2000)) / workers
    total = functools.reduce(torch.add, parts.to(DTYPES[precision]))
    assert 0.003 < (total - parts.sum(0)).norm() / parts.sum(0).norm() < 0.015


def test_the_loss_scale_halves_on_overflow_and_grows_back():
    scale = LossScale(value=8, clean_steps=1999).after(overflow=True)
    for _ in range(1999):
        scale = scale.after(overflow=False)
    assert (scale.value, scale.after(overflow=False).value) == (4, 8)
    assert LossScale(value=1).after(overflow=True).value == 1


def test_a_spike_is_forgiven_and_a_collapse_is_not():
    health = Health()
    for loss in [9, *[2] * 200, 30, 2.5]:
        health = health.after_loss(loss)
    assert health.bad_steps == 0
    for _ in range(25):
        health = health.after_loss(7)
    assert health.bad_steps == 25


def test_dropout_is_off_in_the_steps_without_it(tmp_path):
    training = Trainer(job_in(tmp_path, steps_without_dropout=2), lambda _: None)
    rates, block = [], training.learner.model.encoder.blocks[0]
    block.register_forward_pre_hook(lambda _, given: rates.append(given[4]))
    [batch] = in_batches(training.samples["validation"][:2], 2)
    for step in (9, 10, 11):
        training.learner.update(step, [batch])
    assert rates == [0.1, 0, 0]
