import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.profiler import profile

from ray_train.architectures import architecture_of, shape_to_continue
from ray_train.architectures.layers.attention import Rows
from ray_train.architectures.layers.rotary import RotaryAttention
from ray_train.architectures.modernbert import ModernBert
from ray_train.architectures.shape import Rotary
from ray_train.data.batch import Batch, Example
from tests.ray_train.support import (
    VOCABULARY,
    arrays_of,
    documents,
    examples_from,
    objective_of,
    small_shape,
)

CPU = torch.device("cpu")


def rows_of(lengths, packed=False):
    return Rows.of(Batch.of([Example(*[np.full(n, 5)] * 2) for n in lengths]), CPU, packed)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 9), st.booleans())
def test_a_local_layer_reads_what_is_in_reach_and_in_its_own_sequence(lengths, reach, packed):
    rows = rows_of(lengths, packed and max(lengths) > reach + 1)  # flash attention needs a GPU
    count, real = len(rows.ids), sum(lengths)
    # With equal scores, and values that name their rows, the result is the weights themselves.
    qkv = torch.cat([torch.zeros(count, 2 * 256), torch.eye(count, 256)], 1)
    weights = RotaryAttention.of(rows, (1, 256), 100, reach)(qkv)[:real, :real]
    owners, places = np.repeat(range(len(lengths)), lengths), np.arange(real)
    seen = (owners[:, None] == owners) & (abs(places[:, None] - places) <= reach)
    np.testing.assert_allclose(weights, seen / seen.sum(1, keepdims=True), atol=1e-6)


def test_a_local_layers_work_and_memory_are_in_proportion_to_the_length():
    def cost(length):
        qkv, kept = torch.randn(length, 3 * 16, requires_grad=True), []
        saving = torch.autograd.graph.saved_tensors_hooks(
            lambda each: kept.append(each.numel()), lambda _: None
        )
        with saving, profile(record_shapes=True) as ran:
            RotaryAttention.of(rows_of([length]), (1, 16), 100, 64)(qkv)
        [call] = [e for e in ran.events() if e.name == "aten::scaled_dot_product_attention"]
        (blocks, _, queries, _), (_, _, keys, _) = call.input_shapes[:2]
        return np.array([blocks * queries * keys, sum(kept)])

    assert (cost(8192) == 8 * cost(1024)).all()


def test_no_sequence_holds_two_documents_and_30_percent_are_masked_but_15_in_validation():
    objective, arrays = objective_of("modernbert", 128), arrays_of(documents(60, sentences=5))
    pairs, random = examples_from(objective, arrays, 60), np.random.default_rng(0)
    assert [passage.pieces for passage, _ in pairs] == [
        [each] for each in zip(arrays.document_starts, arrays.document_starts[1:], strict=False)
    ]
    training = Batch.of([example for _, example in pairs])
    validation = Batch.of([objective.validation_example(each, random) for each, _ in pairs])
    shares = [batch.targets / batch.tokens for batch in (training, validation)]
    assert shares == pytest.approx([0.3, 0.15], abs=0.01)


@pytest.mark.parametrize(("size", "millions"), [("small", 17), ("base", 149), ("large", 395)])
def test_the_sizes_are_ettins(size, millions):
    shape = ModernBert.new_shape(size, 50_368, 8192)
    assert architecture_of(shape).parameters == pytest.approx(millions * 1e6, abs=0.7e6)


def test_weights_start_within_two_deviations_and_outputs_smaller():
    model = architecture_of(small_shape("modernbert", layers=8)).build()
    model.init_weights(1)
    block = model.encoder.blocks[3]
    largest = [
        float(each.detach().abs().max()) for each in (block.qkv.weight, block.contract.weight)
    ]
    assert largest == pytest.approx([0.04, 0.01], rel=0.02)


@pytest.mark.parametrize("rotary", [Rotary(global_every=2, reach=9, local_base=50), Rotary()])
def test_a_config_is_read_alike_in_the_published_keys_and_in_transformers_own(rotary):
    from transformers import ModernBertConfig

    shape = small_shape("modernbert", layers=5, rotary=rotary)
    published = architecture_of(shape).config(VOCABULARY, 0)
    rewritten = ModernBertConfig(**published).to_dict()
    assert [shape_to_continue(each, "here") for each in (published, rewritten)] == [shape] * 2
