"""What Transformers calls each of our tensors."""

import re
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from danlu.errors import InputError
from danlu.formats import model as model_format
from danlu.formats.tokenizer import Vocabulary
from danlu.io.store import Store
from danlu.storage.node_cache import local_file
from ray_train.architectures.layers.models import WEIGHT_SPREAD, Model
from ray_train.pretrain.job import Folder

_EMBEDDINGS = {
    "positions": "position_embeddings.weight",
    "token_types": "token_type_embeddings.weight",
    "norm.weight": "LayerNorm.weight",
    "norm.bias": "LayerNorm.bias",
}
_BLOCK = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention_output": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
_MPNET_BLOCK = _BLOCK | {
    "qkv": ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
    "attention_output": ["attention.attn.o"],
    "attention_norm": ["attention.LayerNorm"],
}
_BART_BLOCK = {
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention_output": ["self_attn.out_proj"],
    "attention_norm": ["self_attn_layer_norm"],
    "cross_query": ["encoder_attn.q_proj"],
    "cross_key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_output": ["encoder_attn.out_proj"],
    "cross_norm": ["encoder_attn_layer_norm"],
    "expand": ["fc1"],
    "contract": ["fc2"],
    "output_norm": ["final_layer_norm"],
}
_HEAD = {"dense": "lm_head.dense", "norm": "lm_head.layer_norm", "bias": "lm_head.bias"}
_BERT_HEAD = {
    "dense": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "bias": "cls.predictions.bias",
}
_BERT_NEXT_SENTENCE = {"pooler": "bert.pooler.dense", "classifier": "cls.seq_relationship"}

WORDS = "embeddings.word_embeddings.weight"  # their canonical name


def published_views(model: Model) -> dict[str, Tensor]:
    """The model's weights under their published names. Writing to one changes the model."""
    views: dict[str, Tensor] = {}
    for name, tensor in model.state_dict().items():
        if names := _published_names(name, model.shape.model_type):
            views.update(zip(names, tensor.chunk(len(names)), strict=True))
    return views


def unpublished_views(model: Model) -> dict[str, Tensor]:
    """The heads that the model's class in Transformers has no place for."""
    return {
        name.removeprefix("other_heads."): tensor
        for name, tensor in model.state_dict().items()
        if not _published_names(name, model.shape.model_type)
    }


def _published_names(name: str, model_type: str) -> list[str]:
    if model_type == "bart":
        return _bart_names(name)
    prefix, is_bert = model_type.removeprefix("xlm-"), model_type == "bert"
    match name.split("."):
        case ["words"]:
            return [f"{prefix}.{WORDS}"]
        case ["encoder", "blocks", layer, part, kind]:
            parts = (_MPNET_BLOCK if model_type == "mpnet" else _BLOCK)[part]
            return [f"{prefix}.encoder.layer.{layer}.{each}.{kind}" for each in parts]
        case ["encoder", *part]:
            return [f"{prefix}.embeddings.{_EMBEDDINGS['.'.join(part)]}"]
        case ["relative_bias", kind]:
            return [f"{prefix}.encoder.relative_attention_bias.{kind}"]
        case ["head", part, *kind]:
            return [".".join([(_BERT_HEAD if is_bert else _HEAD)[part], *kind])]
        case ["other_heads", "next_sentence", part, kind] if is_bert:
            return [f"{_BERT_NEXT_SENTENCE[part]}.{kind}"]
        case ["other_heads", *_]:
            return []
    raise AssertionError(f"{name} has no published name")


def _bart_names(name: str) -> list[str]:
    match name.split("."):
        case ["words"]:
            return ["model.shared.weight"]
        case [side, "blocks", layer, part, kind]:
            return [f"model.{side}.layers.{layer}.{each}.{kind}" for each in _BART_BLOCK[part]]
        case [side, "positions"]:
            return [f"model.{side}.embed_positions.weight"]
        case [side, "norm", kind]:
            return [f"model.{side}.layernorm_embedding.{kind}"]
    raise AssertionError(f"{name} has no published name")


def canonical(name: str) -> str:
    """One spelling for a tensor, whichever class and version of Transformers saved it."""
    name = re.sub(r"^(bert|roberta|mpnet|model)\.", "", name).replace(".decoder.bias", ".bias")
    name = re.sub(r"^(shared|(en|de)coder\.embed_tokens|lm_head)\.weight$", WORDS, name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


# MERGED: Starting from a published model's weights.
_ONE_ROW_A_TOKEN = (WORDS, "lm_head.bias", "cls.predictions.bias", "span_boundary.bias")
_LAST_GAINS = (  # of the heads that score the vocabulary
    "lm_head.layer_norm.weight",
    "cls.predictions.transform.LayerNorm.weight",
    "span_boundary.second_norm.weight",
)


def load_pretrained(model: Model, folder: Folder, vocabulary: Vocabulary) -> list[str]:
    paths = [path for path in (model_format.WEIGHTS, model_format.HEADS) if path in folder.files]
    files = [local_file(Store(folder.url), path, folder.files[path]) for path in paths]
    return load_weights(model, files, vocabulary.added)


def load_weights(model: Model, files: list[Path], added: list[tuple[int, list[int]]]) -> list[str]:
    """Returns the names of the tensors that the files lack, which stay as they were drawn."""
    stored = {canonical(name): each for file in files for name, each in load_file(file).items()}
    if WORDS not in stored:
        raise _misfit("it has no word embeddings")
    if "final_logits_bias" in stored and stored["final_logits_bias"].any():
        raise _misfit("its final_logits_bias is not zero, as a BART's is")
    missing = []
    for name, target in (published_views(model) | unpublished_views(model)).items():
        if (source := stored.get(canonical(name))) is None:
            missing.append(name)
            if name in _LAST_GAINS:
                # Against trained embeddings, a new head would guess wildly and upset the encoder.
                target.fill_(min(1, WEIGHT_SPREAD / float(stored[WORDS].float().std())))
            continue
        grows = canonical(name) in _ONE_ROW_A_TOKEN
        rows = target[: len(source)] if grows else target
        if rows.shape != source.shape:
            raise _misfit(f"{name} is {list(source.shape)}, not {list(target.shape)}")
        rows.copy_(source)
        if grows:
            _start_from_pieces(target, added)
    return missing


def _start_from_pieces(table: Tensor, added: list[tuple[int, list[int]]]) -> None:
    for token, pieces in added:
        if pieces:
            table[token] = table[pieces].mean(0)


def _misfit(detail: str) -> InputError:
    return InputError(
        f"the pretrained model's weights do not fit its config: {detail}",
        "pretrain.init_from",
        "check that Transformers' AutoModelForMaskedLM can load it",
    )
