"""Fine-tuning, scoring and embedding, with every architecture as Transformers loads it."""

import shutil
from dataclasses import replace

import pytest
import torch
import transformers

from danlu.datasets.examples import Example
from danlu.formats.model import Description
from danlu.formats.tokenizer import FOLDER
from danlu.storage import Registry
from ray_train import hardware
from ray_train.embeddings.encoder import Encoder
from ray_train.finetune.classify import classify
from ray_train.finetune.job import JobInputs, Schedule, Tuning
from ray_train.finetune.masked_lm import held_out_loss
from ray_train.finetune.retrieve import Prompts, retrieve
from ray_train.finetune.squad import answer
from ray_train.finetune.summarize import summarize
from ray_train.finetune.tag import tag
from ray_train.hardware import select_hardware
from tests.gpu.support import GPU, distance
from tests.ray_train.support import job_in, random_checkpoint, tokenizer_of
from tests.support import TOPICS

ARCHITECTURES = ["roberta", "xlm-roberta", "bert", "mpnet", "bart", "modernbert"]
NOUNS = [(topic, noun) for topic, nouns in TOPICS.items() for noun in nouns.split()[:4]]
SCHEDULE = Schedule(5e-3, 8, epochs=40, max_length=24, weight_decay=0, warmup=0.1, clip_norm=1)
LABELS = ("single-label", [*TOPICS])


def sentence(number):
    """Of two lengths, so that batches are padded."""
    return f"The {NOUNS[number][1]} follows" + " the tide" * (number % 2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tokenizer = tokenizer_of(Registry(str(folder / "workspace")))
    for name in ARCHITECTURES:
        shutil.copytree(tokenizer.store.locate(FOLDER), folder / name)
        quiet = {"dropout": 0, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        random_checkpoint(folder / name, name, spread=0.02, pad_token_id=1, **quiet)
    return folder


def given(model, examples=(), gpu=GPU):
    asked = [each._replace(target=None) for each in examples]
    return JobInputs(model, gpu, list(examples), asked, {}, lambda _: None)


def learn(head, model, precision, examples, *own, mode="fine-tune", epochs=SCHEDULE.epochs):
    """The answers to the very examples that it was taught."""
    tuning = Tuning(mode, precision, replace(SCHEDULE, epochs=epochs))
    return head(given(model, examples), tuning, *own)["epochs"][-1]


@pytest.mark.parametrize("mode", ["fine-tune", "probe"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_classifying(models, name, mode, precision):
    examples = [Example("", sentence(n), None, topic) for n, (topic, _) in enumerate(NOUNS)]
    found = learn(classify, models / name, precision, examples, *LABELS, mode=mode)
    assert found == [each.target for each in examples]


def test_tagging(models, precision):
    examples = [
        Example("", sentence(n), sentence(n).replace(" ", "\n "), [[1, 2, topic]])
        for n, (topic, _) in enumerate(NOUNS)
    ]
    found = learn(tag, models / "bert", precision, examples, ["O", "B-sea", "B-farm"])
    assert found == [each.target for each in examples]


def test_answering(models, precision):
    examples = [Example("", sentence(n), "the", [[noun, 4]]) for n, (_, noun) in enumerate(NOUNS)]
    found = learn(answer, models / "roberta", precision, examples, 4, 4, False)
    assert found == [noun for _, noun in NOUNS]


def test_summarizing(models, precision):
    examples = [
        Example("", sentence(n), None, TOPICS[topic].split()[0])
        for n, (topic, _) in enumerate(NOUNS)
    ]
    found = learn(summarize, models / "bart", precision, examples, {}, epochs=80)
    assert found == [each.target for each in examples]


@pytest.mark.parametrize("name", ["bert", "bart"])
def test_retrieving(models, name, precision):
    examples = [
        Example("", noun, None, [(n + 1) % len(NOUNS)]) for n, (_, noun) in enumerate(NOUNS)
    ]
    documents = [*map(sentence, range(len(NOUNS)))]
    own = documents, Description(), Prompts("", "")
    found = learn(retrieve, models / name, precision, examples, *own)
    assert [ranking[:1] for ranking in found] == [each.target for each in examples]


def test_a_model_that_overflows_in_fp16_is_scored_in_fp32(models, tmp_path, monkeypatch):
    folder = shutil.copytree(models / "bert", tmp_path / "model")
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    model.bert.encoder.layer[0].intermediate.dense.weight.data *= 1e7
    model.save_pretrained(folder)
    examples = [Example("", sentence(n), None, topic) for n, (topic, _) in enumerate(NOUNS)]
    tuning = Tuning("probe", "auto", SCHEDULE)
    exact = classify(given(folder, examples, gpu=False), tuning, *LABELS)
    choose = hardware.choose_precision
    monkeypatch.setattr(hardware, "choose_precision", lambda wanted, _: choose(wanted, (7, 0)))
    on_v100 = classify(given(folder, examples), tuning, *LABELS)
    assert on_v100 == exact | {"details": {"precision": "fp32"}}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_held_out_loss_and_embeddings_are_the_cpus(models, name, tmp_path):
    """Both are computed in fp32 on any device."""
    devices, sample = (select_hardware(GPU), select_hardware(False)), job_in(tmp_path).validation
    found, expected = (held_out_loss(given(models / name, gpu=gpu), sample) for gpu in (GPU, False))
    assert found["sequence_losses"] == pytest.approx(expected["sequence_losses"], rel=1e-4)
    sentences, poolings = [*map(sentence, range(len(NOUNS)))], ["mean", "cls", "first-last"]
    together = Encoder(models / name, None, devices[0].device).encode(sentences, poolings)
    on_cpu = Encoder(models / name, None, devices[1].device)
    for pooling in poolings:
        alone = torch.cat([on_cpu.encode([each], [pooling])[pooling] for each in sentences])
        assert distance(together[pooling], alone) < 1e-5
