"""A shape to and from `config.json`. It needs no PyTorch."""

from typing import Any

from pydantic import ValidationError

from danlu.errors import InputError
from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.shape import Shape
from ray_train.launcher import Json

CLASSES = {
    "bert": "BertForMaskedLM",
    "roberta": "RobertaForMaskedLM",
    "xlm-roberta": "XLMRobertaForMaskedLM",
    "mpnet": "MPNetForMaskedLM",
    "bart": "BartForConditionalGeneration",
}
# Each field of a shape: its key, and what Transformers assumes when a config lacks it.
_ENCODER_KEYS: dict[str, tuple[str, Any]] = {
    "model_type": ("model_type", None),
    "layers": ("num_hidden_layers", 12),
    "hidden_size": ("hidden_size", 768),
    "heads": ("num_attention_heads", 12),
    "feed_forward_size": ("intermediate_size", 3072),
    "norm_epsilon": ("layer_norm_eps", 1e-12),
    "activation": ("hidden_act", "gelu"),
}
_BART_KEYS: dict[str, tuple[str, Any]] = {
    "model_type": ("model_type", None),
    "layers": ("encoder_layers", 12),
    "decoder_layers": ("decoder_layers", 12),
    "hidden_size": ("d_model", 1024),
    "heads": ("encoder_attention_heads", 16),
    "feed_forward_size": ("encoder_ffn_dim", 4096),
    "scale_embedding": ("scale_embedding", False),
    "activation": ("activation_function", "gelu"),
}
_REQUIRED = {
    "position_embedding_type": "absolute",
    "tie_word_embeddings": True,
    "is_decoder": False,
    "relative_attention_num_buckets": 32,
}


def _keys(model_type: str) -> dict[str, tuple[str, Any]]:
    if model_type == "bart":
        return _BART_KEYS
    return _ENCODER_KEYS | (
        {} if model_type == "mpnet" else {"token_types": ("type_vocab_size", 2)}
    )


def _first_position(config: Json) -> int:
    """RoBERTa counts from one past its config's padding id, whatever the tokenizer's is."""
    fixed = {"bert": 0, "mpnet": 2, "bart": 2}
    return int(fixed.get(config["model_type"], config.get("pad_token_id", 1) + 1))


def usable_positions(config: Json) -> int:
    if config["model_type"] == "bart":  # whose table has two rows more than it says
        return int(config.get("max_position_embeddings", 1024))
    return int(config.get("max_position_embeddings", 512)) - _first_position(config)


def read_shape(config: Json, vocabulary: Vocabulary) -> Shape:
    """Of a published model, with room for any tokens that have been added to its tokenizer."""
    keys = _keys(config["model_type"])
    fields = {"token_types": 0} | {field: config.get(*key) for field, key in keys.items()}
    try:
        shape = Shape(
            vocab_size=max(config.get("vocab_size", 0), vocabulary.size),
            max_length=usable_positions(config),
            first_position=_first_position(config),
            **fields,
        )
    except ValidationError as error:
        key, _ = keys[str(error.errors()[0]["loc"][0])]
        raise _unsupported(key, config.get(key)) from None
    for key, value in (_REQUIRED | _decoder_sizes(shape)).items():
        if config.get(key, value) != value:
            raise _unsupported(key, config[key])
    return shape


def _decoder_sizes(shape: Shape) -> Json:
    """They are the encoder's."""
    sizes = {"decoder_attention_heads": shape.heads, "decoder_ffn_dim": shape.feed_forward_size}
    return sizes if shape.decoder_layers else {}


def _unsupported(key: str, value: object) -> InputError:
    return InputError(
        f"Danlu cannot continue a model whose config has {key} = {value}",
        "pretrain.init_from",
        "choose a standard BERT, RoBERTa, XLM-RoBERTa, MPNet or BART",
    )


def write_config(shape: Shape, vocabulary: Vocabulary, dropout_rate: float) -> Json:
    config = {
        "architectures": [CLASSES[shape.model_type]],
        **{key: getattr(shape, field) for field, (key, _) in _keys(shape.model_type).items()},
        "vocab_size": shape.vocab_size,
        "bos_token_id": vocabulary.start_id,
        "pad_token_id": vocabulary.pad_id,
        "eos_token_id": vocabulary.end_id,
        "tie_word_embeddings": True,
        "dtype": "float32",
    }
    if shape.decoder_layers:
        return config | {
            **_decoder_sizes(shape),
            "is_encoder_decoder": True,
            "max_position_embeddings": shape.max_length,
            "dropout": dropout_rate,
            "attention_dropout": dropout_rate,
            "decoder_start_token_id": vocabulary.end_id,
            "forced_eos_token_id": vocabulary.end_id,
        }
    return config | {
        "max_position_embeddings": shape.first_position + shape.max_length,
        "hidden_dropout_prob": dropout_rate,
        "attention_probs_dropout_prob": dropout_rate,
        "pad_token_id": shape.first_position - 1 if shape.first_position else vocabulary.pad_id,
    }
