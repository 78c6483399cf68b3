"""Every method in 16 bits, against the CPU in fp32."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from ray_train.architectures.layers import attention
from ray_train.data.batch import Batch, Example
from ray_train.hardware import DTYPES, Hardware, select_hardware
from ray_train.methods import LANGUAGE_MODELS
from ray_train.pretrain.learner import Learner
from tests.gpu.support import GPU, TOLERANCE, distance
from tests.ray_train.support import (
    arrays_of,
    documents,
    examples_from,
    objective_of,
    optimisation,
    small_shape,
    with_random_weights,
)

LENGTH, WIDTH = (203, 128) if GPU else (43, 32)  # over a kernel's tile, and a multiple of nothing
SCALE = 256


def learners(method, precision):
    """One on this device, one on the CPU with the same weights, and a batch of uneven lengths."""
    objective = objective_of(method, LENGTH)
    shape = small_shape(method, max_length=LENGTH, hidden_size=WIDTH, feed_forward_size=2 * WIDTH)
    model = with_random_weights(objective.model(shape, 0), 0.6 / WIDTH**0.5)
    for name, parameter in model.named_parameters():
        parameter.data += name.endswith("norm.weight")
    devices = select_hardware(GPU, precision), Hardware(torch.device("cpu"), "fp32")
    pair = [Learner(copy.deepcopy(model), objective, optimisation(), each, 0) for each in devices]
    text = [*documents(2, sentences=30), *documents(3, sentences=2)]
    examples = [each for _, each in examples_from(objective, arrays_of(text), 7)]
    return *pair, examples


def assert_same_gradients(learner, reference, examples, kernel=nullcontext):
    batch, tolerance = Batch.of(examples), TOLERANCE[learner.hardware.precision]
    targets = learner.method.targets(batch)
    expected = reference.accumulate([batch], targets, SCALE)
    with kernel():
        found = learner.accumulate([batch], targets, SCALE)
    assert 0 < distance(learner.optimizer.gradients, reference.optimizer.gradients) < tolerance
    assert distance(found, expected) < tolerance / 5
    named = learner.model.named_parameters()
    for (name, own), other in zip(named, reference.model.parameters(), strict=True):
        assert distance(own.grad, other.grad) < 5 * tolerance, name


@pytest.mark.parametrize("method", LANGUAGE_MODELS)
def test_logits_and_gradients_are_the_cpus(method, precision, kernel):
    learner, reference, examples = learners(method, precision)
    with torch.no_grad():
        expected = reference.model.logits(Batch.of(examples))
        with kernel(), learner.hardware.autocast():
            found = learner.model.logits(Batch.of(examples))
    assert distance(found, expected) < TOLERANCE[precision]
    for recompute in (False, True):
        for stack in learner.model.stacks:
            stack.recompute = recompute
        assert_same_gradients(learner, reference, examples, kernel)


@pytest.mark.parametrize("method", LANGUAGE_MODELS)
def test_one_compilation_serves_every_batch_and_gives_the_same(method, precision, compiler):
    learner, reference, examples = learners(method, precision)
    learner.compiles = True
    with torch.compiler.set_stance("fail_on_recompile"), pytest.raises(RuntimeError):
        assert_same_gradients(learner, reference, examples)  # so there is something to compile
    assert_same_gradients(learner, reference, examples)
    with torch.compiler.set_stance("fail_on_recompile"):
        for count in (2, 3, 5):
            assert_same_gradients(learner, reference, examples[:count])
        for stack in learner.model.stacks:
            stack.recompute = True
        assert_same_gradients(learner, reference, examples)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_drops_the_same_weights_in_both_passes(causal, precision, kernel):
    learner, *_ = learners("roberta", precision)
    size, rate, device = 64, 0.3, learner.hardware.device
    lengths = [40, 7, 33]
    with learner.hardware.autocast():
        rows = learner.model.rows(Batch.of([Example(*np.zeros((2, n), int)) for n in lengths]))
    count, dtype = sum(lengths), DTYPES[precision]
    torch.manual_seed(0)
    qkv = torch.randn(len(rows.ids), 3, size, device=device, dtype=dtype, requires_grad=True)

    def fast(qkv):
        torch.manual_seed(1)
        with kernel():
            given = [(qkv.flatten(1), rows.layout)]
            return attention.attention(given, (1, size), rate, causal=causal)[:count]

    # With each key's position for its value, the result is the weights themselves.
    marked = qkv.detach().clone()
    marked[:, 2] = torch.eye(size, device=device)[rows.positions]
    plain = []
    for own, kept in zip(
        qkv[:count].float().split(lengths), (fast(marked) > 0).split(lengths), strict=True
    ):
        seen = torch.ones(len(own), len(own), dtype=torch.bool, device=device)
        seen = seen.tril() if causal else seen
        scores = (own[:, 0] @ own[:, 1].T / size**0.5).masked_fill(~seen, -torch.inf)
        kept = kept[:, : len(own)]
        assert len(own) < 10 or float(kept.sum() / seen.sum()) == pytest.approx(1 - rate, abs=0.07)
        plain.append((scores.softmax(1) * kept / (1 - rate)) @ own[:, 2])
    results, direction = (fast(qkv).float(), torch.cat(plain)), torch.randn(count, size).to(device)
    assert distance(*results) < TOLERANCE[precision]
    gradients = (torch.autograd.grad(each, qkv, direction)[0] for each in results)
    assert distance(*gradients) < TOLERANCE[precision]
