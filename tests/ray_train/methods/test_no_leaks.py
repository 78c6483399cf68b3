"""What each prediction may and may not depend on."""

import numpy as np
import pytest
import torch

from ray_train.data.batch import IGNORED, Batch
from ray_train.methods.heads import SpanBoundary
from tests.ray_train.support import (
    VOCABULARY,
    objective_of,
    passage_of,
    small_shape,
    with_random_weights,
)

MASK, OTHER = VOCABULARY.mask_id, 40
TEXT = [*range(10, 30)]
MPNETS = [{}, {"position_compensation": False}, {"permutation": False}]


def set_up(method, **keys):
    objective = objective_of(method, **keys)
    return objective, with_random_weights(objective.model(small_shape(method), 0)).eval()


def masked(objective, text):
    """The same targets whatever the text, and every one of them hidden by the mask."""
    original = passage_of(text)
    example = objective.example(original, np.random.default_rng(3))
    if example.decoder is None:
        example.ids[example.labels != IGNORED] = MASK
    return example


def changed(before, after):
    return ((before - after).abs().amax(1) > 1e-5).tolist()


@pytest.mark.parametrize("keys", MPNETS, ids=str)
def test_an_mpnet_target_changes_the_later_predictions_and_no_others(keys):
    objective, model = set_up("mpnet", mask_share=0.3, **keys)
    short = masked(objective, TEXT[:7])

    def predictions(text):
        states, _ = objective.predict(model, Batch.of([masked(objective, text), short]))
        return states[:8]

    order = masked(objective, TEXT).order
    assert len(order) == 6
    assert (order.tolist() == sorted(order)) == ("permutation" in keys)
    for turn, position in enumerate(order, 1):
        text = [OTHER if place == position else each for place, each in enumerate(TEXT, 1)]
        expected = [False] * turn + [True] * (6 - turn) + [False] * 2
        assert changed(predictions(TEXT), predictions(text)) == expected


@pytest.mark.parametrize("keys", MPNETS, ids=str)
def test_an_mpnet_slot_sees_each_position_once_if_it_is_compensated(keys):
    objective, model = set_up("mpnet", mask_share=0.3, **keys)
    examples = [masked(objective, text) for text in (TEXT, TEXT[:7])]
    visible = objective.visibility(Batch.of(examples), model)[:, 0].numpy()
    for example, seen in zip(examples, visible, strict=True):
        length, order = len(example.ids), example.order.tolist()
        positions, slots = np.r_[:length, order, order], length + 2 * len(order)
        assert not seen[:, length + len(order) :].any()  # the queries, and the padding
        known = [0] * length + [*range(1, len(order) + 1)] + [*range(len(order))]
        for keys_seen, count in zip(seen[:slots, :slots], known, strict=True):
            hidden = order[count:] if "position_compensation" in keys else []
            assert sorted(positions[keys_seen]) == [n for n in range(length) if n not in hidden]


def test_mpnets_first_query_is_the_masked_lms_prediction_even_beside_padding():
    objective, model = set_up("mpnet", mask_share=0.3)
    short, long = (
        objective.example(passage_of(text), np.random.default_rng(0)) for text in (TEXT[:9], TEXT)
    )
    two_streams, _ = objective.predict(model, Batch.of([short, long]))
    plain, _ = model.predict(Batch.of([short]))
    torch.testing.assert_close(two_streams[0], plain[sorted(short.order).index(short.order[0])])


def test_the_span_boundary_head_reads_only_the_two_boundary_states():
    objective, model = set_up("spanbert", length=64)
    targets = np.r_[1:3, 5:8, 10:28, 30]  # at the start, inside, overlong, and at the end
    passage = passage_of([*range(10, 40)])
    batch = Batch.of([passage.example(passage.ids, targets)])
    asked = SpanBoundary.targets(batch, VOCABULARY)
    assert asked.rows.tolist() == [[4, 8]] * 3 + [[9, 28]] * 15
    assert asked.offsets.tolist() == [*range(3), *range(15)]
    assert asked.labels.tolist() == passage.ids[np.r_[5:8, 10:25]].tolist()
    states = torch.randn(len(passage.ids), 32, requires_grad=True)
    model.encode = lambda rows, wanted: states[wanted]
    objective.losses(model, batch)[1].backward()
    assert states.grad.abs().sum(1).nonzero().flatten().tolist() == [4, 8, 9, 28]


@pytest.mark.parametrize(
    ("method", "keys"),
    [("mass", {}), ("mass", {"discrete": True}), ("mass", {"feed": True}), ("bart", {})],
    ids=str,
)
def test_a_decoder_sees_a_target_only_after_predicting_it(method, keys):
    objective, model = set_up(method, **keys)
    example = masked(objective, TEXT)
    before = model.logits(Batch.of([example]))
    labels = example.decoder.labels[example.decoder.labels != IGNORED].tolist()
    for turn, label in enumerate(labels, 1):
        if label in TEXT:
            other = masked(objective, [OTHER if each == label else each for each in TEXT])
            moved = changed(before, model.logits(Batch.of([other._replace(ids=example.ids)])))
            assert not any(moved[:turn])
            assert all(moved[turn:]) or "discrete" in keys
    blinded = example._replace(ids=np.full_like(example.ids, MASK))
    assert all(changed(before, model.logits(Batch.of([blinded]))))


def test_the_mass_decoder_is_told_where_its_fragment_is():
    objective, model = set_up("mass")
    example = masked(objective, TEXT)
    moved = example.decoder._replace(positions=example.decoder.positions + 1)
    logits = (model.logits(Batch.of([each])) for each in (example, example._replace(decoder=moved)))
    assert all(changed(*logits))
