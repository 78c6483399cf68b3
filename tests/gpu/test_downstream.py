"""Fine-tuning, scoring and embedding, with every architecture as Transformers loads it."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers

from danlu.datasets.examples import Example
from danlu.formats.tokenizer import FOLDER
from danlu.workspace import Workspace
from ray_train.downstream.assignment import Assignment, carry_out
from ray_train.downstream.classify import classify
from ray_train.downstream.held_out import held_out_loss
from ray_train.downstream.squad import answer
from ray_train.downstream.summarize import summarize
from ray_train.downstream.tag import tag
from ray_train.embeddings.encoder import Encoder
from ray_train.hardware import select_hardware
from tests.gpu.support import GPU, distance
from tests.ray_train.support import job_in, random_checkpoint, tokenizer_of
from tests.support import TOPICS

ARCHITECTURES = ["roberta", "xlm-roberta", "bert", "mpnet", "bart"]
NOUNS = [(topic, noun) for topic, nouns in TOPICS.items() for noun in nouns.split()[:4]]
SETTINGS = {"mode": "fine-tune", "seed": 0, "epochs": 40, "batch_size": 8, "max_length": 24}
SETTINGS |= {"learning_rate": 5e-3, "warmup": 0.1, "weight_decay": 0, "clip_norm": 1}


def sentence(number):
    """Of two lengths, so that batches are padded."""
    return f"The {NOUNS[number][1]} follows" + " the tide" * (number % 2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tokenizer = tokenizer_of(Workspace(str(folder / "workspace")))
    for name in ARCHITECTURES:
        shutil.copytree(tokenizer.store.locate(FOLDER), folder / name)
        quiet = {"dropout": 0, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        random_checkpoint(folder / name, name, spread=0.02, pad_token_id=1, **quiet)
    return folder


def run(function, model, hardware, examples=(), facts=None, **settings):
    asked = [each._replace(target=None) for each in examples]
    given = Assignment(
        Path(model),
        list(examples),
        asked,
        facts or {},
        SETTINGS | settings,
        hardware,
        lambda _: None,
    )
    return carry_out(function, given)


def learn(function, model, precision, examples, **settings):
    """The answers to the very examples that it was taught."""
    hardware = select_hardware(GPU, precision)
    return run(function, model, hardware, examples, precision=precision, **settings)["epochs"][-1]


@pytest.mark.parametrize("mode", ["fine-tune", "probe"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_classifying(models, name, mode, precision):
    examples = [Example("", sentence(n), None, topic) for n, (topic, _) in enumerate(NOUNS)]
    keys = {"problem": "single-label", "labels": [*TOPICS], "mode": mode}
    found = learn(classify, models / name, precision, examples, **keys)
    assert found == [each.target for each in examples]


def test_tagging(models, precision):
    examples = [
        Example("", sentence(n), sentence(n).replace(" ", "\n "), [[1, 2, topic]])
        for n, (topic, _) in enumerate(NOUNS)
    ]
    found = learn(tag, models / "bert", precision, examples, tags=["O", "B-sea", "B-farm"])
    assert found == [each.target for each in examples]


def test_answering(models, precision):
    examples = [Example("", sentence(n), "the", [[noun, 4]]) for n, (_, noun) in enumerate(NOUNS)]
    keys = {"stride": 4, "max_answer_tokens": 4, "facts": {"unanswerable": False}}
    found = learn(answer, models / "roberta", precision, examples, **keys)
    assert found == [noun for _, noun in NOUNS]


def test_summarizing(models, precision):
    examples = [
        Example("", sentence(n), None, TOPICS[topic].split()[0])
        for n, (topic, _) in enumerate(NOUNS)
    ]
    found = learn(summarize, models / "bart", precision, examples, epochs=80)
    assert found == [each.target for each in examples]


def test_a_model_that_overflows_in_fp16_is_scored_in_fp32(models, tmp_path):
    folder = shutil.copytree(models / "bert", tmp_path / "model")
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    model.bert.encoder.layer[0].intermediate.dense.weight.data *= 1e7
    model.save_pretrained(folder)
    examples = [Example("", sentence(n), None, topic) for n, (topic, _) in enumerate(NOUNS)]
    keys = {"problem": "single-label", "labels": [*TOPICS], "mode": "probe"}
    found = run(classify, folder, select_hardware(GPU, "fp16"), examples, **keys)
    assert found["details"] == {"precision": "fp32"}
    assert (
        found["epochs"] == run(classify, folder, select_hardware(False), examples, **keys)["epochs"]
    )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_held_out_loss_and_embeddings_are_the_cpus(models, name, tmp_path):
    """Both are computed in fp32 on any device."""
    devices, facts = (select_hardware(GPU), select_hardware(False)), job_in(tmp_path).validation
    found, expected = (
        run(held_out_loss, models / name, each, facts=facts.model_dump()) for each in devices
    )
    assert found["sequence_losses"] == pytest.approx(expected["sequence_losses"], rel=1e-4)
    sentences, poolings = [*map(sentence, range(len(NOUNS)))], ["mean", "cls", "first-last"]
    together = Encoder(models / name, None, devices[0].device).encode(sentences, poolings)
    on_cpu = Encoder(models / name, None, devices[1].device)
    for pooling in poolings:
        alone = torch.cat([on_cpu.encode([each], [pooling])[pooling] for each in sentences])
        assert distance(together[pooling], alone) < 1e-5
