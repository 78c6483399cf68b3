"""The fast path against the plain one, which is Transformers' model on padded batches."""

import pytest
import torch
import transformers

from ray_train.architectures import architecture_of
from ray_train.architectures.layers import cpu_kernels
from ray_train.architectures.weights import published_views
from ray_train.data.batch import Batch
from ray_train.methods import LANGUAGE_MODELS
from tests.ray_train.support import (
    VOCABULARY,
    arrays_of,
    documents,
    examples_from,
    objective_of,
    small_shape,
    with_random_weights,
)

# What stock classes can compute: MPNet as a masked LM, and MASS with positions from zero.
STOCK = {
    "bert": ("BertForPreTraining", {}),
    "roberta": ("RobertaForMaskedLM", {}),
    "mpnet": ("MPNetForMaskedLM", {"output_dependency": False}),
    "modernbert": ("ModernBertForMaskedLM", {}),
    "mass": ("BartForConditionalGeneration", {"feed": True}),
    "bart": ("BartForConditionalGeneration", {}),
}


@pytest.fixture(params=["onednn", "mkl"], autouse=True)
def small_blocks(request, monkeypatch):
    """Both multipliers, with blocks so small that every kernel needs several."""
    if request.param == "onednn" and not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(cpu_kernels, "USE_ONEDNN", request.param == "onednn")
    monkeypatch.setattr(cpu_kernels, "_BLOCK_ELEMENTS", 3000 // torch.get_num_threads())


def set_up(method, dropout=0.0, padded=True, **keys):
    objective = objective_of(method, **keys)
    model = with_random_weights(objective.model(small_shape(method), dropout))
    text = documents(4, sentences=5) if padded else [[[*range(4, 34)]]] * 4
    return (
        objective,
        model,
        Batch.of([each for _, each in examples_from(objective, arrays_of(text), 6)]),
    )


def mean_loss(objective, model, batch):
    terms = zip(objective.losses(model, batch), objective.targets(batch), strict=True)
    return sum(loss / count for loss, count in terms)


@pytest.mark.parametrize("method", STOCK)
@pytest.mark.parametrize("padded", [False, True], ids=["full", "padded"])
@pytest.mark.parametrize("dropout", [0, 1e-9], ids=["fused attention", "blocked attention"])
def test_loss_and_gradients_are_those_of_transformers(method, padded, dropout):
    name, keys = STOCK[method]
    objective, model, batch = set_up(method, dropout, padded, **keys)
    stock = getattr(transformers, name)
    config = architecture_of(model.shape).config(VOCABULARY, 0) | {"attn_implementation": "eager"}
    plain = stock(stock.config_class(**config))
    plain.load_state_dict(published_views(model), strict=False)
    arguments = {key: torch.from_numpy(each) for key, each in batch.padded(1).items()}
    if method == "bert":
        arguments["next_sentence_label"] = torch.tensor([e.next_sentence for e in batch.examples])
    expected, loss = plain(**arguments).loss, mean_loss(objective, model, batch)
    (loss + expected).backward()
    torch.testing.assert_close(loss, expected)
    for parameter in model.parameters():
        parameter.data = parameter.grad.to_dense()
    gradients = {name: parameter.grad for name, parameter in plain.named_parameters()}
    torch.testing.assert_close(published_views(model), gradients, atol=2e-6, rtol=1e-4)


def test_attention_with_dropout_is_plain_attention_with_the_same_mask():
    torch.manual_seed(0)
    length, rate = 24, 0.3
    qkv = torch.randn(3, 4, 2, length, length, requires_grad=True)
    visible = (torch.arange(length) < torch.tensor([24, 3, 17, 24])[:, None])[:, None, None]

    def fast(qkv):
        torch.manual_seed(1)
        return cpu_kernels.attention([qkv], visible, rate)

    # With the identity for values, the result is the weights themselves.
    kept = fast(torch.stack([qkv[0], qkv[1], torch.eye(length).expand_as(qkv[2])])) > 0
    assert kept[0].float().mean() == pytest.approx(1 - rate, abs=0.04)
    scores = (qkv[0] @ qkv[1].mT / length**0.5).masked_fill(~visible, -torch.inf)
    plain, direction = (scores.softmax(-1) * kept / (1 - rate)) @ qkv[2], torch.randn_like(qkv[0])
    torch.testing.assert_close(fast(qkv), plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, qkv, direction) for each in (fast(qkv), plain))
    )


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(999, 301)
    torch.manual_seed(0)
    first, second = cpu_kernels.dropout(ones, 0.1), cpu_kernels.dropout(ones, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert first.mean() == pytest.approx(1, abs=0.003)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
    torch.manual_seed(0)
    assert torch.equal(cpu_kernels.dropout(ones, 0.1), first)


@pytest.mark.parametrize("method", LANGUAGE_MODELS)
def test_activation_checkpointing_changes_no_gradient(method):
    def gradients(recompute):
        (objective, model, batch), calls = set_up(method, dropout=0.1), []
        for stack in model.stacks:
            stack.recompute = recompute
            stack.blocks[0].qkv.register_forward_hook(lambda *_: calls.append(1))
        mean_loss(objective, model, batch).backward()
        assert len(calls) == (1 + recompute) * len(model.stacks)
        return [parameter.grad.to_dense() for parameter in model.parameters()]

    torch.testing.assert_close(gradients(True), gradients(False), atol=0, rtol=0)


@pytest.mark.parametrize("method", LANGUAGE_MODELS)
@pytest.mark.parametrize("token", [10, VOCABULARY.unknown_id])
def test_a_text_of_one_token_gives_finite_gradients_even_if_a_term_has_no_target(method, token):
    objective, model, _ = set_up(method, dropout=0.1)
    [(_, example)] = examples_from(objective, arrays_of([[[token]]]), 1)
    sum(objective.losses(model, Batch.of([example]))).backward()
    assert all(each.grad.to_dense().isfinite().all() for each in model.parameters())
