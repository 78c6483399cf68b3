import copy
import random
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from danlu.datasets.examples import Example
from ray_train.architectures.layers.operations import speed_up
from ray_train.finetune.job import Schedule, Tuning
from ray_train.finetune.loading import Loader
from ray_train.finetune.loop import Loop, TuningRun, passes, shuffled_batches
from ray_train.finetune.squad import Window, best_span, windows_of
from ray_train.hardware import select_hardware
from tests.support import prose, wordpiece

LENGTHS = st.lists(st.integers(1, 3000), min_size=1, max_size=200)


@given(LENGTHS, st.integers(1, 9))
def test_an_epoch_has_every_example_once(lengths, size):
    batches = shuffled_batches(lengths, size, random.Random(1))
    assert sorted(n for batch in batches for n in batch) == list(range(len(lengths)))
    assert sum(len(batch) != size for batch in batches) <= 1


@given(LENGTHS)
def test_a_pass_fits_its_budget(lengths):
    parts = list(passes(range(len(lengths)), lengths, torch.device("cpu")))
    assert sorted(n for part in parts for n in part) == list(range(len(lengths)))
    assert all(len(part) * max(lengths[n] for n in part) <= 4096 for part in parts)


def test_windows_overlap_and_cover_the_passage():
    passage, question = prose(0, sentences=9), "The ship?"
    tokenizer = transformers.BertTokenizer(wordpiece([passage, question]).get_vocab())
    windows = list(windows_of([Example("", passage, question, None)], tokenizer, 32, 7))
    whole = tokenizer(question, passage)
    first = whole["token_type_ids"].index(1)
    ids, room = whole["input_ids"][first:-1], 32 - first - 1
    assert len(windows) > 3 and windows[-1].offsets[-1][1] == len(passage)
    for number, window in enumerate(windows):
        part = ids[number * (room - 7) :][:room]
        assert window.features == {
            "input_ids": [*whole["input_ids"][:first], *part, tokenizer.sep_token_id],
            "token_type_ids": [0] * first + [1] * (len(part) + 1),
        }


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 15))
def test_the_best_span_is_the_best_of_all(seed, count, longest):
    starts, ends = torch.randn(2, count + 6, generator=torch.Generator().manual_seed(seed))
    window = Window(0, {}, first=3, offsets=[(n, n + 1) for n in range(count)])
    spans = [(a, b) for a in range(count) for b in range(a, min(count, a + longest))]
    first, last = max(spans, key=lambda span: starts[3 + span[0]] + ends[3 + span[1]])
    assert best_span(window, starts, ends, longest)[1:3] == (first, last + 1)


def test_faster_layers_give_the_stock_outputs_and_gradients():
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.BertConfig(vocab_size=30, num_hidden_layers=1, **shape)
    stock = transformers.BertForSequenceClassification(config).eval()
    fast, ids = copy.deepcopy(stock), torch.randint(30, (3, 7))
    speed_up(fast)
    losses = [model(ids, labels=torch.tensor([0, 1, 1])).loss for model in (stock, fast)]
    sum(losses).backward()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*([w.grad for w in model.parameters()] for model in (stock, fast)))


@pytest.mark.parametrize("model_type", ["roberta", "bert"])
def test_training_only_the_used_words_gives_the_weights_of_training_all(model_type, monkeypatch):
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=50, num_hidden_layers=1, **shape
    )
    start = transformers.AutoModelForSequenceClassification.from_config(config)
    train = [{"input_ids": [5, 20 + n, 7, 9][: 2 + n % 3], "labels": n % 2} for n in range(9)]
    tuning = Tuning("fine-tune", "fp32", Schedule(0.01, 4, epochs=3, clip_norm=1))
    run = TuningRun([], [], tuning, Loader(Path(), select_hardware(False), "fine-tune"), float)

    def trained():
        torch.manual_seed(0)
        model = copy.deepcopy(start)
        list(Loop(model, run).run(train, [], None))
        return model.state_dict()

    few = trained()
    monkeypatch.setattr(type(start), "get_output_embeddings", lambda _: "one that reads every row")
    torch.testing.assert_close(few, trained(), atol=1e-5, rtol=0)
