"""BERT's family of post-norm encoders: RoBERTa, XLM-RoBERTa, BERT, DistilBERT and MPNet."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import JsonValue

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.base import WORDS, Architecture, ConfigKey

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import EncoderModel, MaskedLanguageModel

_CONFIG_KEYS = {
    "layers": ConfigKey("num_hidden_layers", 12),
    "hidden_size": ConfigKey("hidden_size", 768),
    "heads": ConfigKey("num_attention_heads", 12),
    "feed_forward_size": ConfigKey("intermediate_size", 3072),
    "norm_epsilon": ConfigKey("layer_norm_eps", 1e-12),
    "activation": ConfigKey("hidden_act", "gelu"),
}
_TOKEN_TYPES = {"token_types": ConfigKey("type_vocab_size", 2)}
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
_NEXT_SENTENCE = {"pooler": "bert.pooler.dense", "classifier": "cls.seq_relationship"}
# What one of MPNet's biases costs a GPU: in each layer, and in memory.
_BIAS_FLOPS, _BIAS_BYTES = 4000, 8


class Encoder(Architecture):
    """What the family shares: an encoder with absolute positions, and a masked-token head."""

    config_keys = _CONFIG_KEYS | _TOKEN_TYPES
    prefix: ClassVar[str]  # of the encoder's tensors
    stack_name: ClassVar[str] = "encoder"
    dropout_keys: ClassVar = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    block_names: ClassVar[Mapping[str, list[str]]] = _BLOCK
    head_names: ClassVar[Mapping[str, str]] = {
        "dense": "lm_head.dense",
        "norm": "lm_head.layer_norm",
        "bias": "lm_head.bias",
    }
    has_relative_bias: ClassVar[bool] = False

    @property
    def head_activation(self) -> str:
        return "gelu"  # whatever the blocks use

    def build(self, dropout_rate: float = 0) -> "MaskedLanguageModel":
        from ray_train.architectures.layers.models import MaskedLanguageModel

        return MaskedLanguageModel(
            self.shape, dropout_rate, self.head_activation, self.has_relative_bias
        )

    def build_headless(self, dropout_rate: float = 0) -> "EncoderModel":
        from ray_train.architectures.layers.models import EncoderModel

        return EncoderModel(self.shape, dropout_rate, self.has_relative_bias)

    def class_for(self, tensors: Collection[str]) -> str:
        has_head = self.head_names["bias"] in tensors
        return (
            self.published_class
            if has_head
            else self.published_class.replace("ForMaskedLM", "Model")
        )

    def config(self, vocabulary: Vocabulary, dropout_rate: float) -> dict[str, JsonValue]:
        first = self.shape.first_position
        return super().config(vocabulary, dropout_rate) | {
            "max_position_embeddings": first + self.shape.max_length,
            **dict.fromkeys(self.dropout_keys, dropout_rate),
            "pad_token_id": first - 1 if first else vocabulary.pad_id,
        }

    def published_names(self, name: str) -> list[str]:
        match name.split("."):
            case ["words"]:
                return [f"{self.prefix}.{WORDS}"]
            case ["encoder", "blocks", layer, part, kind]:
                block = f"{self.prefix}.{self.stack_name}.layer.{layer}"
                return [f"{block}.{each}.{kind}" for each in self.block_names[part]]
            case ["encoder", *parts]:
                return [f"{self.prefix}.embeddings.{_EMBEDDINGS['.'.join(parts)]}"]
            case ["relative_bias", kind]:
                return [f"{self.prefix}.encoder.relative_attention_bias.{kind}"]
            case ["head", part, *kinds]:
                return [".".join([self.head_names[part], *kinds])]
            case ["other_heads", *_]:
                return []
        raise AssertionError(f"{name} has no published name")

    @property
    def parameters(self) -> int:
        shape = self.shape
        layer = 4 * shape.hidden_size + 2 * shape.feed_forward_size
        return shape.hidden_size * (shape.vocab_size + shape.max_length + shape.layers * layer)

    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        shape, width = self.shape, self.shape.hidden_size
        layer = width * (4 * width + 2 * length + 2 * shape.feed_forward_size)
        target = width * (width + shape.vocab_size)
        return 6 * (shape.layers * layer + target_share * target)

    def executed_flops(self, rows: float, targets: float) -> float:
        shape, width = self.shape, self.shape.hidden_size
        after_attention = width * (width + 2 * shape.feed_forward_size)
        layer = rows * (width * (3 * width + 2 * rows) + after_attention)
        # The last block stops after its attention, but for the targets.
        spared = (rows - targets) * after_attention
        return 6 * (shape.layers * layer - spared + targets * width * (width + shape.vocab_size))


class Roberta(Encoder):
    model_type = "roberta"
    title = "A RoBERTa"
    published_class = "RobertaForMaskedLM"
    prefix = "roberta"

    @classmethod
    def first_position(cls, config: Mapping[str, Any]) -> int:
        """It counts from one past its config's padding id, whatever the tokenizer's is."""
        return int(config.get("pad_token_id", 1) + 1)


class XlmRoberta(Roberta):
    model_type = "xlm-roberta"
    title = "An XLM-RoBERTa"
    published_class = "XLMRobertaForMaskedLM"


class _BertStyle(Encoder):
    """Positions count from 0, and the head has the blocks' activation."""

    @property
    def head_activation(self) -> str:
        return self.shape.activation

    @classmethod
    def first_position(cls, config: Mapping[str, Any]) -> int:
        return 0


class Bert(_BertStyle):
    """Its published class for pretraining also has the next-sentence head."""

    model_type = "bert"
    title = "A BERT"
    published_class = "BertForMaskedLM"
    prefix = "bert"
    shape_defaults: ClassVar = {"first_position": 0, "token_types": 2, "norm_epsilon": 1e-12}
    head_names: ClassVar = {
        "dense": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "bias": "cls.predictions.bias",
    }

    def published_names(self, name: str) -> list[str]:
        match name.split("."):
            case ["other_heads", "next_sentence", part, kind]:
                return [f"{_NEXT_SENTENCE[part]}.{kind}"]
        return super().published_names(name)

    def class_for(self, tensors: Collection[str]) -> str:
        has_both_heads = f"{_NEXT_SENTENCE['classifier']}.weight" in tensors
        return "BertForPreTraining" if has_both_heads else super().class_for(tensors)


class DistilBert(_BertStyle):
    """BERT's layers under other names, with no token types."""

    model_type = "distilbert"
    title = "A DistilBERT"
    published_class = "DistilBertForMaskedLM"
    prefix, stack_name = "distilbert", "transformer"
    dropout_keys = ("dropout", "attention_dropout")
    fixed_shape: ClassVar = {"norm_epsilon": 1e-12}
    config_keys = {
        "layers": ConfigKey("n_layers", 6),
        "hidden_size": ConfigKey("dim", 768),
        "heads": ConfigKey("n_heads", 12),
        "feed_forward_size": ConfigKey("hidden_dim", 3072),
        "activation": ConfigKey("activation", "gelu"),
    }
    block_names = {
        "qkv": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
        "attention_output": ["attention.out_lin"],
        "attention_norm": ["sa_layer_norm"],
        "expand": ["ffn.lin1"],
        "contract": ["ffn.lin2"],
        "output_norm": ["output_layer_norm"],
    }
    head_names: ClassVar = {
        "dense": "vocab_transform",
        "norm": "vocab_layer_norm",
        "bias": "vocab_projector.bias",
    }


class MPNet(Encoder):
    """It adds a bias to each head's score for each pair of rows, so it has no flash attention."""

    model_type = "mpnet"
    title = "An MPNet"
    published_class = "MPNetForMaskedLM"
    prefix = "mpnet"
    config_keys = _CONFIG_KEYS
    shape_defaults: ClassVar = {"token_types": 0}
    block_names = _BLOCK | {
        "qkv": ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
        "attention_output": ["attention.attn.o"],
        "attention_norm": ["attention.LayerNorm"],
    }
    has_relative_bias = True

    def gpu_flops(self, rows: float, targets: float) -> float:
        biases = self.shape.layers * self.shape.heads * rows**2
        return super().gpu_flops(rows, targets) + _BIAS_FLOPS * biases

    def activation_bytes(self, rows: float, targets: float, checkpointed: bool) -> float:
        biases = self.shape.heads * rows**2
        return super().activation_bytes(rows, targets, checkpointed) + _BIAS_BYTES * biases
