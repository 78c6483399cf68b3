import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_train.data.packing import Packer
from tests.ray_train.support import VOCABULARY, arrays_of, examples_from, objective_of

PAIRS = ["segment-pair", "sentence-pair"]
shapes = st.lists(st.lists(st.integers(1, 30), max_size=6), min_size=1, max_size=8).filter(any)


def shard_of(shape):
    return arrays_of([[[10] * length for length in document] for document in shape])


def pairs(packing, shape, length, count):
    return examples_from(objective_of("bert", length, packing=packing), shard_of(shape), count)


@pytest.mark.parametrize("packing", PAIRS)
@given(shape=shapes, length=st.integers(8, 40))
def test_a_pair_fits_and_its_label_says_where_its_second_part_is_from(packing, shape, length):
    home = np.repeat(np.arange(len(shape)), [sum(document) for document in shape])
    for passage, example in pairs(packing, shape, length, 20):
        (start, middle), (other, stop) = passage.pieces
        [first], [second] = set(home[start:middle]), set(home[other:stop])
        assert len(example.ids) <= length
        assert example.segments.tolist() == [0] * (middle - start + 2) + [1] * (stop - other + 1)
        if example.next_sentence == 0:
            assert (first, middle <= other) == (second, True)
        else:
            assert first != second or len(set(home)) == 1


@pytest.mark.parametrize("packing", PAIRS)
def test_half_of_the_pairs_or_somewhat_more_are_unrelated(packing):
    drawn = [passage for passage, _ in pairs(packing, [[7] * 30] * 20, 64, 4000)]
    assert 0.49 < np.mean([each.next_sentence for each in drawn]) < 0.56
    lengths = np.array([each.tokens for each in drawn])
    assert (
        set(lengths) == {14} if packing == "sentence-pair" else 0.7 < (lengths == 61).mean() < 0.9
    )


def test_a_tenth_of_the_segment_pairs_aim_at_a_shorter_length():
    lengths = np.array(
        [each.tokens for each, _ in pairs("segment-pair", [[1] * 6100] * 2, 64, 4000)]
    )
    assert (lengths < 61).mean() == pytest.approx(0.1, abs=0.015)
    assert lengths.min() == 2


def test_the_longer_side_is_cut_at_both_ends():
    drawn = pairs("sentence-pair", [[4, 20]], 23, 600)
    pieces = [each.pieces for each, _ in drawn if each.next_sentence == 0]
    assert {(first, stop - start) for first, (start, stop) in pieces} == {((0, 4), 16)}
    assert {start for _, (start, _) in pieces} == {4, 5, 6, 7, 8}


@pytest.mark.parametrize("packing", PAIRS)
def test_the_tokens_of_a_pass_are_estimated_closely(packing):
    shard = shard_of([np.random.default_rng(n).integers(3, 25, 9) for n in range(100)])
    packer, random = Packer(packing, 48, VOCABULARY), np.random.default_rng(1)
    starts = packer.cut(shard)
    stretches = list(itertools.pairwise(starts.tolist())) * 10
    read = sum(packer.read(shard, *stretch, random).tokens for stretch in stretches)
    assert packer.count_tokens(shard, starts) == pytest.approx(read / 10, rel=0.02)
