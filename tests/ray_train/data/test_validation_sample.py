import json
import math

import pytest

from danlu.workspace import Workspace
from ray_train.data.batch import IGNORED, Batch, in_batches
from ray_train.data.shards import Sample
from ray_train.data.stream import describe_validation, unigram_loss, validation_examples
from tests.ray_train.support import VOCABULARY, inputs_of, tokens_of, training_text


def test_the_sample_is_frozen_and_about_the_size_asked_for(tmp_path):
    sample = describe_validation(inputs_of(Workspace(tmp_path))["tokens"], 32, 1, 1000)
    sent = Sample(**json.loads(json.dumps(sample.model_dump())))
    here, there = (Batch.of(validation_examples(each)) for each in (sample, sent))
    assert (here.ids.tolist(), here.labels.tolist()) == (there.ids.tolist(), there.labels.tolist())
    assert 900 < len(here.ids) < 1200


def test_padding_is_neither_seen_nor_scored(tmp_path):
    shards = [("text", "holdout", [[[10] * 9], [[10] * 3]])]
    sample = describe_validation(tokens_of(Workspace(tmp_path), shards), 32, 1, 12, "doc-sentences")
    [batch] = in_batches(validation_examples(sample), 2)
    padded = batch.padded(VOCABULARY.pad_id)
    assert padded["attention_mask"].sum(1).tolist() == [11, 5]
    assert padded["input_ids"][1, 5:].tolist() == [VOCABULARY.pad_id] * 6
    assert padded["labels"][1, 5:].tolist() == [IGNORED] * 6


@pytest.mark.parametrize(("held_out", "expected"), [([[[11] * 9]], 11), ([], 10)])
def test_training_text_is_used_only_when_none_is_held_out(tmp_path, held_out, expected):
    shards = [("text", "train", [[[10] * 99]]), ("text", "holdout", held_out)]
    tokens = tokens_of(Workspace(tmp_path), shards)
    examples = validation_examples(describe_validation(tokens, 32, 1, 500))
    assert set(Batch.of(examples).labels.tolist()) == {IGNORED, expected}
    seen = 100 if expected == 10 else 1
    assert unigram_loss(training_text(tokens), examples) == pytest.approx(
        -math.log(seen / (99 + VOCABULARY.size))
    )
