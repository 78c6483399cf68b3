"""BART's encoder-decoder, which MASS trains too. Its decoder reads one token for each target."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import JsonValue

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.base import Architecture, ConfigKey

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import EncoderDecoder

_BLOCK = {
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


class Bart(Architecture):
    model_type = "bart"
    title = "A BART"
    published_class = "BartForConditionalGeneration"
    auto_class = "AutoModelForSeq2SeqLM"
    has_decoder = True
    shape_defaults: ClassVar = {"token_types": 0}
    config_keys: ClassVar = {
        "layers": ConfigKey("encoder_layers", 12),
        "decoder_layers": ConfigKey("decoder_layers", 12),
        "hidden_size": ConfigKey("d_model", 1024),
        "heads": ConfigKey("encoder_attention_heads", 16),
        "feed_forward_size": ConfigKey("encoder_ffn_dim", 4096),
        "scale_embedding": ConfigKey("scale_embedding", False),
        "activation": ConfigKey("activation_function", "gelu"),
    }

    def build(self, dropout_rate: float = 0) -> "EncoderDecoder":
        from ray_train.architectures.layers.models import EncoderDecoder

        return EncoderDecoder(self.shape, dropout_rate)

    @classmethod
    def usable_positions(cls, config: Mapping[str, Any]) -> int:
        """Its table has two rows more than its config says."""
        return int(config.get("max_position_embeddings", 1024))

    @property
    def _decoder_sizes(self) -> dict[str, JsonValue]:
        """They are the encoder's."""
        shape = self.shape
        return {"decoder_attention_heads": shape.heads, "decoder_ffn_dim": shape.feed_forward_size}

    def required_config(self) -> dict[str, JsonValue]:
        return super().required_config() | self._decoder_sizes

    def config(self, vocabulary: Vocabulary, dropout_rate: float) -> dict[str, JsonValue]:
        return super().config(vocabulary, dropout_rate) | {
            **self._decoder_sizes,
            "is_encoder_decoder": True,
            "max_position_embeddings": self.shape.max_length,
            "dropout": dropout_rate,
            "attention_dropout": dropout_rate,
            "decoder_start_token_id": vocabulary.end_id,
            "forced_eos_token_id": vocabulary.end_id,
        }

    def published_names(self, name: str) -> list[str]:
        match name.split("."):
            case ["words"]:
                return ["model.shared.weight"]
            case [side, "blocks", layer, part, kind]:
                return [f"model.{side}.layers.{layer}.{each}.{kind}" for each in _BLOCK[part]]
            case [side, "positions"]:
                return [f"model.{side}.embed_positions.weight"]
            case [side, "norm", kind]:
                return [f"model.{side}.layernorm_embedding.{kind}"]
        raise AssertionError(f"{name} has no published name")

    @property
    def zero_tensors(self) -> dict[str, tuple[int, ...]]:
        return {"final_logits_bias": (1, self.shape.vocab_size)}

    @property
    def parameters(self) -> int:
        shape, width = self.shape, self.shape.hidden_size
        layer = 4 * width + 2 * shape.feed_forward_size
        layers = shape.layers * layer + shape.decoder_layers * (layer + 4 * width)
        return width * (shape.vocab_size + 2 * shape.max_length + layers)

    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        shape, width = self.shape, self.shape.hidden_size
        attention = width * (4 * width + 2 * length)
        layer = attention + 2 * width * shape.feed_forward_size
        target = width * (width + shape.vocab_size) + shape.decoder_layers * (layer + attention)
        return 6 * (shape.layers * layer + target_share * target)

    def executed_flops(self, rows: float, targets: float) -> float:
        shape, width = self.shape, self.shape.hidden_size

        def layer(count: float) -> float:
            return count * width * (4 * width + 2 * count + 2 * shape.feed_forward_size)

        cross_attention = 2 * width * (width * (rows + targets) + rows * targets)
        decoder = shape.decoder_layers * (layer(targets) + cross_attention)
        return 6 * (shape.layers * layer(rows) + decoder + targets * width * shape.vocab_size)
