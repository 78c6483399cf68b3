"""Each method and switch on a made-up language, against the best that wrong wiring could score."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ray_train.data.batch import Batch
from ray_train.hardware import select_hardware
from ray_train.pretrain.learner import Learner
from tests.ray_train.support import (
    arrays_of,
    examples_from,
    objective_of,
    optimisation,
    small_shape,
)

TOPICS, FILLER = 4, 4
GUESS = math.log(TOPICS)  # what a token costs if its topic is not known
RANDOM = np.random.default_rng(0)
DRAWN = RANDOM.integers(TOPICS, size=(256, 2))


@pytest.fixture(autouse=True)
def one_thread():
    """More only wait for each other on a model this small."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def sentence(topic, places):
    """A token tells its topic and its place, so one is known only from both."""
    return [5 + TOPICS * place + topic for place in places]


def learn(arrays, steps, method, length=16, **keys):
    objective = objective_of(method, length, **keys)
    shape = small_shape(method, "next_sentence" in objective.terms, max_length=length)
    if shape.decoder_layers:
        shape = shape.model_copy(update={"layers": 1, "decoder_layers": 1})
    model = objective.model(shape, 0)
    model.init_weights(0)
    settings = optimisation(steps=steps, warmup_steps=steps // 5, learning_rate=8e-3)
    learner = Learner(model, objective, settings, select_hardware(False), 0)
    examples = [example for _, example in examples_from(objective, arrays, 16 * (steps + 16))]
    for step in range(steps):
        learner.update(step, [Batch.of(examples[16 * step : 16 * (step + 1)])])
    unseen = Batch.of(examples[16 * steps :])
    return learner.score([unseen]), learner, unseen


@pytest.mark.parametrize(
    ("method", "keys"),
    [
        ("roberta", {}),
        ("roberta", {"masking": "entity"}),
        ("spanbert", {"mask_share": 0.35}),
        ("mpnet", {}),
        ("mpnet", {"position_compensation": False}),
    ],
    ids=str,
)
def test_an_encoder_finds_a_token_from_its_position_and_its_context(method, keys):
    arrays = arrays_of([[sentence(topic, range(8))] for topic, _ in DRAWN])
    arrays = replace(arrays, entities=np.arange(2, len(arrays.ids) - 4, 2))
    keys = {"mask_share": 0.25, "packing": "doc-sentences"} | keys
    losses, *_ = learn(arrays, 150, method, **keys)
    assert len(losses) == 1 + (method == "spanbert")
    assert max(losses.values()) < GUESS / 4


@pytest.mark.parametrize("packing", ["segment-pair", "sentence-pair"])
def test_next_sentence_prediction_learns_that_a_document_keeps_its_topic(packing):
    arrays = arrays_of([[[5 + topic % 2] * 3] * 4 for topic, _ in DRAWN])
    losses, *_ = learn(arrays, 200, "bert", packing=packing)
    assert losses["next_sentence"] < 0.57  # about 0.68 by chance, and 0.48 at best


def one_word_each():
    """Of four like tokens. It is easy to finish, and impossible to guess."""
    text = [[[5 + topic] * 4] for topic, _ in DRAWN]
    return arrays_of(text, lambda ids: np.arange(len(ids)) % 4 == 0)


def test_a_word_gives_itself_away_unless_it_is_masked_whole():
    by_masking = {
        masking: learn(one_word_each(), 60, "roberta", masking=masking, packing="doc-sentences")[0]
        for masking in ("subword", "whole-word")
    }
    assert (
        by_masking["subword"]["tokens"]
        < 0.2 * GUESS
        < 0.8 * GUESS
        < by_masking["whole-word"]["tokens"]
    )


@pytest.mark.parametrize(
    ("keys", "first", "last"),
    [
        ({}, (0.1, 0.4), (0.1, 0.4)),
        ({"position_compensation": False}, (0.15, 0.4), (0.15, 0.4)),
        ({"permutation": False}, (0.5, 1.1), (0, 0.05)),
        ({"output_dependency": False}, (0.5, 1.1), (0.5, 1.1)),
    ],
    ids=str,
)
def test_mpnet_pays_for_a_word_only_at_the_token_that_it_predicts_first(keys, first, last):
    _, learner, batch = learn(one_word_each(), 160, "mpnet", packing="doc-sentences", **keys)
    states, labels = learner.method.predict(learner.model, batch)
    logits = F.linear(states, learner.model.words, learner.model.vocabulary_bias)
    costs = F.cross_entropy(logits, labels, reduction="none").detach().numpy() / GUESS
    places = np.concatenate([range(1, 5) if e.order is None else e.order for e in batch.examples])
    assert first[0] < costs[places == 1].mean() < first[1]
    assert last[0] < costs[places == 4].mean() < last[1]


@pytest.mark.parametrize(
    "keys",
    [{}, {"fragment_tokens": 1}, {"discrete": True}, {"feed": True}, {"packing": "doc-sentences"}],
    ids=str,
)
def test_mass_writes_a_fragment_from_the_encoder_and_its_true_positions(keys):
    """What follows the filler depends on its position, and what follows that on the encoder."""
    text = [
        [[5 + topic, 5 + topic, FILLER, 20, 5 + topic, 5 + topic, FILLER, 21]] for topic, _ in DRAWN
    ]
    losses, *_ = learn(arrays_of(text), 150, "mass", **keys)
    assert losses["tokens"] < GUESS / 20  # without the encoder, over a tenth


def test_mass_on_whole_sentences_is_a_language_model():
    arrays = arrays_of([[sentence(topic, range(7))] for topic, _ in DRAWN])
    losses, *_ = learn(arrays, 100, "mass", mask_share=1)
    assert 0.3 * GUESS / 8 < losses["tokens"] < 1.5 * GUESS / 8  # one guess in eight tokens


@pytest.mark.parametrize(
    "noise",
    [
        None,
        {"masking": 0.3},
        {"deletion": 0.3},
        {"infilling": 0.3},
        {"permutation": 1},
        {"rotation": 1},
    ],
    ids=str,
)
def test_bart_restores_two_topics_that_only_its_encoder_can_tell_it(noise):
    text = [[sentence(one, range(4)), sentence(other, range(4, 8))] for one, other in DRAWN]
    losses, *_ = learn(arrays_of(text), 120, "bart", noise=noise)
    assert losses["tokens"] < GUESS / 10  # a decoder alone pays for two guesses in ten tokens
