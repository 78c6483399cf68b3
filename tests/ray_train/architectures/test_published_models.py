import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file, save_file

from danlu.errors import InputError
from danlu.formats.tokenizer import Vocabulary
from danlu.io.store import Store
from ray_train.architectures import architecture_of, shape_to_continue, word_spread
from ray_train.architectures.weights import load_weights, published_views
from ray_train.data.batch import Batch, Example
from tests.published_models import MODELS
from tests.ray_train.support import random_checkpoint


def load(folder, added=()):
    config = json.loads((folder / "config.json").read_text())
    size, pad = config["vocab_size"] + len(added), config["pad_token_id"]
    vocabulary = Vocabulary(size, 0, pad, 2, 3, 4, [])
    shape = shape_to_continue(config, "here", size)
    model = architecture_of(shape).build()
    model.init_weights(0)
    return model.eval(), vocabulary, load_weights(model, [folder / "model.safetensors"], added)


@torch.no_grad()
def largest_difference(model, vocabulary, theirs, sequences=None):
    """Over every position of a full-length sequence and a padded one."""
    random, length = np.random.default_rng(0), model.shape.max_length
    sequences = sequences or [random.integers(5, 30, each) for each in (length, length // 3)]
    examples = [Example(ids, ids) for ids in sequences]
    if model.shape.decoder_layers:
        examples = [Example.for_decoder(each.ids[2:], each) for each in examples]
    batch = Batch.of(examples)
    padded = {
        name: torch.from_numpy(each) for name, each in batch.padded(vocabulary.pad_id).items()
    }
    real = padded.pop("labels") >= 0
    return float((model.logits(batch) - theirs.eval()(**padded).logits[real]).abs().max())


@pytest.mark.parametrize(
    ("model_type", "activation"),
    [
        ("roberta", "gelu"),
        ("xlm-roberta", "relu"),
        ("bert", "gelu_new"),
        ("mpnet", "gelu"),
        ("distilbert", "gelu"),
        ("bart", "gelu"),
        ("modernbert", "gelu"),
    ],
)
def test_a_model_comes_in_and_goes_out_with_the_same_logits(tmp_path, model_type, activation):
    theirs = random_checkpoint(tmp_path, model_type, hidden_act=activation)
    model, vocabulary, missing = load(tmp_path)
    assert missing == []
    assert largest_difference(model, vocabulary, theirs) < 1e-4
    (tmp_path / "config.json").write_text(
        json.dumps(architecture_of(model.shape).config(vocabulary, 0.1))
    )
    save_file(
        {k: v.clone() for k, v in published_views(model).items()}, tmp_path / "model.safetensors"
    )
    reloaded = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
    assert type(reloaded) is type(theirs)
    assert largest_difference(model, vocabulary, reloaded) < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_published_models_give_transformers_logits(name):
    weights = try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    folder = Path(weights).parent
    model, vocabulary, missing = load(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = "Cocoa prices rose in London on Tuesday, and dealers said that the crop was late. "
    encoded = tokenizer([text * 40, text * 3], truncation=True, max_length=512)["input_ids"]
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    assert (missing, len(encoded[0])) == ([], 512)
    assert model.shape.max_length == {"bart": 1024, "modernbert": 8192}.get(
        model.shape.model_type, 512
    )
    assert largest_difference(model, vocabulary, theirs, [np.array(ids) for ids in encoded]) < 1e-4


@torch.no_grad()
def test_mpnets_states_are_those_of_mpnet_model_out_to_the_farthest_bucket(tmp_path):
    theirs = random_checkpoint(tmp_path, "mpnet", max_position_embeddings=202).mpnet.eval()
    theirs.save_pretrained(tmp_path)
    model, _, missing = load(tmp_path)
    assert (type(theirs), {name.split(".")[0] for name in missing}) == (
        transformers.MPNetModel,
        {"lm_head"},
    )
    ids = np.random.default_rng(0).integers(5, 30, 200)
    rows = model.rows(Batch.of([Example(ids, ids)]))
    expected = theirs(torch.from_numpy(ids)[None]).last_hidden_state[0]
    torch.testing.assert_close(model.encode(rows, rows.targets)[:200], expected)


def test_legacy_names_load_and_a_missing_head_is_listed(tmp_path):
    theirs, file = random_checkpoint(tmp_path, "bert"), tmp_path / "model.safetensors"
    legacy = {
        name.removeprefix("bert.")
        .replace("Norm.weight", "Norm.gamma")
        .replace("Norm.bias", "Norm.beta"): each
        for name, each in load_file(file).items()
        if name.startswith("bert.")
    }
    save_file(legacy, file)
    model, _, missing = load(tmp_path)
    assert len(missing) == 5
    assert all(name.startswith("cls.predictions.") for name in missing)
    ids = np.arange(5, 30)
    assert model.logits(Batch.of([Example(ids, ids)])).std() < 0.15  # as unsure as a new model
    assert torch.equal(model.encoder.norm.bias, theirs.bert.embeddings.LayerNorm.bias)


def test_an_added_token_starts_as_the_mean_of_its_pieces(tmp_path):
    theirs = random_checkpoint(tmp_path, "roberta")
    words, bias = theirs.get_input_embeddings().weight, theirs.lm_head.bias
    model, _, _ = load(tmp_path, [(len(words), [5, 9])])
    assert torch.equal(model.words[:-1], words)
    torch.testing.assert_close(model.words[-1], (words[5] + words[9]) / 2)
    torch.testing.assert_close(model.head.bias[-1], (bias[5] + bias[9]) / 2)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"position_embedding_type": "relative_key"}, "position_embedding_type = relative_key"),
        ({"is_decoder": True}, "is_decoder = True"),
        ({"intermediate_size": 8}, "do not fit its config"),
    ],
)
def test_a_model_that_would_load_wrongly_is_refused(tmp_path, change, told):
    random_checkpoint(tmp_path, "bert")
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=told):
        load(tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_spread_of_the_words_is_read_in_any_precision(tmp_path, dtype):
    model = random_checkpoint(tmp_path / "hf", "bert", spread=0.05, vocab_size=5000)
    model.to(dtype).save_pretrained(tmp_path / "hf")
    expected = model.get_input_embeddings().weight.float().square().mean().sqrt().item()
    assert word_spread(Store(str(tmp_path))) == pytest.approx(expected, rel=0.02)
