from dataclasses import replace

import numpy as np
import pytest

from danlu.formats.tokenizer import Vocabulary
from danlu.recipe.methods import ANNOTATIONS
from ray_train.data.batch import IGNORED, Batch, Passage
from ray_train.data.masking import Masker, round_up, span_lengths
from tests.ray_train.support import arrays_of, passage_of

VOCABULARY = Vocabulary(1000, 0, 1, 2, 3, 999, [0, 1, 2, 3, 999])


def test_fifteen_percent_are_targets_split_80_10_10():
    random, masker = np.random.default_rng(0), Masker(VOCABULARY)
    originals = [
        Passage.of(arrays_of([[random.integers(4, 999, 50)]]), [(0, 30), (30, 50)], VOCABULARY)
        for _ in range(4000)
    ]
    examples = [masker(ids, random) for ids in originals]
    batch, original = Batch.of(examples), np.concatenate([each.ids for each in originals])
    chosen = batch.labels != IGNORED
    assert {int((each.labels != IGNORED).sum()) for each in examples} == {7, 8}
    assert chosen.sum() / (4000 * 50) == pytest.approx(0.15, abs=0.001)
    assert (batch.labels[chosen] == original[chosen]).all()
    assert (batch.ids[~chosen] == original[~chosen]).all()
    seen = batch.ids[chosen]
    assert (seen == 999).mean() == pytest.approx(0.8, abs=0.01)
    assert (seen == original[chosen]).mean() == pytest.approx(0.1, abs=0.01)
    assert min(seen.min(), original[chosen].min()) >= 4


@pytest.mark.parametrize(("ids", "targets"), [([7], 1), ([3, 3], 0)])
@pytest.mark.parametrize("masking", ["subword", "whole-word", "entity", "span"])
def test_the_shortest_text_has_a_target_unless_it_is_all_unknown(ids, targets, masking):
    example = Masker(VOCABULARY, masking)(passage_of(ids), np.random.default_rng(0))
    assert Batch.of([example]).targets == targets


def in_words_of_three(length=300, **annotations):
    """With ids that count up from 102, so that a word starts at each multiple of three."""
    arrays = arrays_of([[range(102, 102 + length)]], lambda ids: ids % 3 == 0)
    return Passage.of(replace(arrays, **annotations), [(0, length)], VOCABULARY)


def runs_of(example):
    [targets] = (example.labels != IGNORED).nonzero()
    return np.split(targets, np.flatnonzero(np.diff(targets) > 1) + 1)


def draw(masking, passage, count=500, share=0.15):
    masker, random = Masker(VOCABULARY, masking, share, round_up), np.random.default_rng(0)
    return [masker(passage, random) for _ in range(count)]


def test_span_lengths_are_geometric_and_renormalised():
    lengths = np.array(span_lengths(200_000, np.random.default_rng(0)))
    assert lengths.mean() == pytest.approx(3.797, abs=0.02)
    assert (lengths.min(), lengths.max()) == (1, 10)


def test_spans_fill_the_budget_exactly_and_only_its_end_splits_a_word():
    for example in draw("span", in_words_of_three(), share=0.152):
        words = [example.labels[run] for run in runs_of(example)]
        assert sum(map(len, words)) == 46
        assert all(each[0] % 3 == 0 for each in words)
        assert sum(len(each) % 3 != 0 for each in words) == 1


def test_spans_are_as_many_words_long_as_were_drawn():
    arrays = arrays_of([[[10] * 30_000]], lambda ids: np.arange(len(ids)) % 3 == 0)
    examples = draw("span", Passage.of(arrays, [(0, 30_000)], VOCABULARY), 60, share=0.02)
    lengths = [len(run) / 3 for example in examples for run in runs_of(example)]
    assert np.mean(lengths) == pytest.approx(3.797, abs=0.15)


def test_each_span_has_one_treatment_and_replacements_come_from_the_text():
    passage, treatments = in_words_of_three(), []
    for example in draw("span", passage, 1500):
        for run in runs_of(example):
            seen = example.ids[run]
            treatments.append([(seen == 999).all(), (seen == passage.ids[run]).all()])
            assert treatments[-1][0] or set(seen) <= set(passage.ids)
    assert np.mean(treatments, 0) == pytest.approx([0.8, 0.1], abs=0.015)


def test_whole_word_masking_splits_no_word():
    for example in draw("whole-word", in_words_of_three(), share=0.152):
        targets = example.labels[example.labels != IGNORED]
        assert set(np.unique(targets // 3, return_counts=True)[1]) == {3}
        assert len(targets) == 45


@pytest.mark.parametrize(("masking", "kind"), ANNOTATIONS.items())
def test_half_of_the_draws_are_annotated_spans(masking, kind):
    """Ten of nine tokens each, in a text so long that a word is seldom drawn from one."""
    spans = (np.arange(0, 870, 87)[:, None] + [0, 9]).ravel()
    examples = draw(masking, in_words_of_three(870, **{kind: spans}), share=0.035)
    runs = [run for example in examples for run in runs_of(example)]
    annotated = [run for run in runs if (run[0] - 1) % 87 == 0 and len(run) != 3]
    assert len(annotated) / len(runs) == pytest.approx(0.47, abs=0.05)
    assert np.median([len(run) for run in annotated]) == 9


def test_words_and_spans_are_found_on_both_sides_of_a_separator():
    arrays = replace(in_words_of_three().shard, entities=np.array([3, 6, 30, 36, 36, 39]))
    passage = Passage.of(arrays, [(1, 7), (30, 37)], VOCABULARY)
    assert passage.word_starts().nonzero()[0].tolist() == [0, 1, 3, 6, 7, 8, 11, 14, 15]
    assert passage.spans("entities").tolist() == [[3, 6], [8, 14]]
    assert passage.sentence_starts() == [1, 8]
