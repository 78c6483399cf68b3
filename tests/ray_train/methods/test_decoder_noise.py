"""The noise of MASS and BART, on text whose every token is distinct."""

import itertools
import math

import numpy as np
import pytest

from danlu.formats.tokenizer import Vocabulary
from ray_train.data.batch import IGNORED
from ray_train.methods.bart import span_lengths
from tests.ray_train.support import arrays_of, examples_from, objective_of

MASK = 999
VOCABULARY = Vocabulary(1000, 0, 1, 2, 3, MASK, [0, 1, 2, 3, MASK])


def noised(method, sentences, count=300, length=512, **keys):
    """Sentences of these lengths, counting up from 100, in words of two tokens."""
    ids = itertools.count(100)
    text = [[list(itertools.islice(ids, each)) for each in sentences]]
    arrays = arrays_of(text, lambda ids: ids % 2 == 0)
    objective = objective_of(method, length, VOCABULARY, **keys)
    pairs = examples_from(objective, arrays, count)
    return pairs[0][0].ids, [example for _, example in pairs]


def test_mass_hides_half_a_sentence_in_one_piece_and_keeps_its_positions():
    original, examples = noised("mass", [38], 4000)
    starts, treatments = [], []
    for each in examples:
        fragment = each.decoder.positions + 1
        assert fragment.tolist() == [*range(fragment[0], fragment[0] + 20)]
        assert each.decoder.labels.tolist() == original[fragment].tolist()
        assert each.decoder.ids.tolist() == original[fragment - 1].tolist()
        assert np.delete(each.ids, fragment).tolist() == np.delete(original, fragment).tolist()
        starts.append(fragment[0])
        treatments.append([each.ids[fragment] == MASK, each.ids[fragment] == original[fragment]])
    expected = np.r_[0, 0.2, [0] * 18, 0.2] + np.r_[0, [0.6 / 20] * 20]
    assert np.bincount(starts) / 4000 == pytest.approx(expected, abs=0.025)
    assert np.mean(treatments, (0, 2)) == pytest.approx([0.8, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"fragment_tokens": 1}, 1),
        ({"fragment_tokens": 99}, 11),
        ({"mask_share": 1}, 11),
        ({"mask_share": 0.01}, 1),
    ],
)
def test_a_fragment_runs_from_one_token_to_all_but_the_first(keys, count):
    _, examples = noised("mass", [10], **keys)
    assert {(len(each.decoder.ids), each.ids[0]) for each in examples} == {(count, 0)}


def test_discrete_scatters_the_targets_and_feed_shows_the_decoder_everything():
    original, scattered = noised("mass", [38], discrete=True)
    assert all(len(set(e.decoder.positions)) == 20 < np.ptp(e.decoder.positions) for e in scattered)
    assert all((e.decoder.labels == original[e.decoder.positions + 1]).all() for e in scattered)
    for each in noised("mass", [38], feed=True)[1]:
        [slots] = (each.decoder.labels != IGNORED).nonzero()
        assert each.decoder.ids.tolist() == original[:-1].tolist()
        assert each.decoder.labels[slots].tolist() == original[slots[0] + 1 :][:20].tolist()


def test_a_longer_text_has_a_fragment_in_each_window():
    for each in noised("mass", [50, 50, 40], packing="doc-sentences", mask_share=0.25)[1]:
        windows = each.decoder.positions // 64
        assert np.bincount(windows).tolist() == [16, 16, 3]
        assert (np.diff(each.decoder.positions)[np.diff(windows) == 0] == 1).all()


def test_bart_writes_the_original_whatever_the_mix_and_never_outgrows_its_positions():
    noise = {"masking": 0.1, "deletion": 0.1, "infilling": 0.1, "permutation": 1, "rotation": 1}
    for keys in ({}, {"noise": noise}, {"noise": {"infilling": 0.1}}, {"noise": {"deletion": 1}}):
        original, examples = noised("bart", [4, 6], length=12, **keys)
        for each in examples:
            assert each.decoder.labels.tolist() == original.tolist()
            assert each.decoder.ids.tolist() == [2, *original[:-1]]
            assert (each.ids[0], each.ids[-1], len(each.ids) <= 12) == (0, 2, True)


def test_masking_and_deletion_each_take_their_share_of_the_tokens():
    original, examples = noised("bart", [30], noise={"masking": 0.1, "deletion": 0.25})
    for each in examples:
        left = each.ids[each.ids != MASK].tolist()
        assert (len(each.ids), len(left)) == (32 - 8, 32 - 8 - 3)
        assert left == [token for token in original if token in left]


def test_permutation_is_uniform_over_the_orders_of_whole_sentences():
    _, examples = noised("bart", [2, 4, 6], 3000, noise={"permutation": 1})
    orders, counts = np.unique([each.ids[1:-1] for each in examples], axis=0, return_counts=True)
    sentences = (range(100, 102), range(102, 106), range(106, 112))
    assert orders.tolist() == [[*itertools.chain(*e)] for e in itertools.permutations(sentences)]
    assert counts / 3000 == pytest.approx([1 / 6] * 6, abs=0.025)


def test_rotation_is_a_cyclic_shift_to_any_token():
    original, examples = noised("bart", [4, 6], noise={"rotation": 1})
    shifts = {tuple(np.roll(original[1:-1], shift)) for shift in range(10)}
    assert {tuple(each.ids[1:-1]) for each in examples} == shifts


def test_infilling_draws_poisson_lengths_up_to_its_budget():
    lengths = np.array(span_lengths(300_000, np.random.default_rng(0)))
    assert lengths.sum() == 300_000
    assert (lengths == 0).mean() == pytest.approx(math.exp(-3), abs=0.002)
    assert (lengths.mean(), lengths.var()) == pytest.approx((3, 3), abs=0.05)


def test_infilling_collapses_whole_words_into_single_masks():
    _, examples = noised("bart", [400], noise={"infilling": 0.3})
    left = [set(each.ids[1:-1].tolist()) - {MASK} for each in examples]
    assert all(token ^ 1 in tokens for tokens in left for token in tokens)
    assert 1 - np.mean([*map(len, left)]) / 400 == pytest.approx(0.265, abs=0.01)
    around = np.concatenate([np.stack([e.ids[:-2], e.ids[1:-1], e.ids[2:]], 1) for e in examples])
    before, _, after = around[around[:, 1] == MASK].T
    assert (after == before + 1).mean() == pytest.approx(0.055, abs=0.015)  # spans of no words
    gaps = around[(around[:, 1] - around[:, 0] != 1) & (around[:, :2] >= 100).all(1), :2]
    assert (gaps == MASK).any(1).all()  # no word vanishes without a mask
