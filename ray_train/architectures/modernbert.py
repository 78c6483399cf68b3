"""ModernBERT and Ettin: pre-norm blocks with rotary positions, GeGLU and no biases."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import JsonValue

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.base import WORDS, Architecture, ConfigKey, UnlikeError
from ray_train.architectures.shape import Rotary, Size, rotary_of

if TYPE_CHECKING:
    from ray_train.architectures.layers.modernbert import ModernEncoder, ModernMaskedLM

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_WORDS = "embeddings.tok_embeddings.weight"
_BLOCK = {
    "attention_norm": "attn_norm",
    "qkv": "attn.Wqkv",
    "attention_output": "attn.Wo",
    "feed_forward_norm": "mlp_norm",
    "expand": "mlp.Wi",
    "contract": "mlp.Wo",
}
_OTHERS = {
    "words": f"model.{_WORDS}",
    "encoder.norm.weight": "model.embeddings.norm.weight",
    "encoder.final_norm.weight": "model.final_norm.weight",
    "head.dense.weight": "head.dense.weight",
    "head.norm.weight": "head.norm.weight",
    "head.bias": "decoder.bias",
}


class ModernBert(Architecture):
    model_type = "modernbert"
    title = "A ModernBERT"
    published_class = "ModernBertForMaskedLM"
    can_lengthen = True
    offers = ("further heads",)
    # Ettin's 17M, 150M and 400M. It has none as small as tiny, which keeps their proportions.
    sizes: ClassVar = {
        "tiny": Size(3, 128, 2, 1.5),
        "small": Size(7, 256, 4, 1.5),
        "base": Size(22, 768, 12, 1.5),
        "large": Size(28, 1024, 16, 2624 / 1024),
    }
    config_keys = {
        "layers": ConfigKey("num_hidden_layers", 22),
        "hidden_size": ConfigKey("hidden_size", 768),
        "heads": ConfigKey("num_attention_heads", 12),
        "feed_forward_size": ConfigKey("intermediate_size", 1152),
        "norm_epsilon": ConfigKey("norm_eps", 1e-5),
        "activation": ConfigKey("hidden_activation", "gelu"),
    }
    shape_defaults: ClassVar = {"first_position": 0, "token_types": 0, "rotary": Rotary()}

    def build(self, dropout_rate: float = 0) -> "ModernMaskedLM":
        from ray_train.architectures.layers.modernbert import ModernMaskedLM

        return ModernMaskedLM(self.shape, dropout_rate)

    def build_headless(self, dropout_rate: float = 0) -> "ModernEncoder":
        from ray_train.architectures.layers.modernbert import ModernEncoder

        return ModernEncoder(self.shape, dropout_rate)

    @classmethod
    def first_position(cls, config: Mapping[str, Any]) -> int:
        return 0

    @classmethod
    def shape_fields(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """Transformers 5 lists the layers' types, and groups the bases by them."""
        usual, ropes = Rotary(), config.get("rope_parameters") or {}
        if any(each.get("rope_type", "default") != "default" for each in ropes.values()):
            raise UnlikeError("rope_parameters")
        every = config.get("global_attn_every_n_layers", usual.global_every)
        if types := config.get("layer_types"):
            every = [*types, _GLOBAL].index(_GLOBAL, 1)
        global_base, local_base = (
            ropes.get(kind, {}).get("rope_theta") or config.get(key) or base
            for kind, key, base in (
                (_GLOBAL, "global_rope_theta", usual.global_base),
                (_LOCAL, "local_rope_theta", usual.local_base),
            )
        )
        rotary = Rotary(
            global_every=every,
            reach=config.get("local_attention", 2 * usual.reach) // 2,
            global_base=global_base,
            local_base=local_base,
        )
        return super().shape_fields(config) | {"rotary": rotary}

    def required_config(self) -> dict[str, JsonValue]:
        every = rotary_of(self.shape).global_every
        return {
            **dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], False),
            "decoder_bias": True,
            "tie_word_embeddings": True,
            "classifier_activation": "gelu",
            "rope_scaling": None,
            "layer_types": [_LOCAL if n % every else _GLOBAL for n in range(self.shape.layers)],
        }

    def config(self, vocabulary: Vocabulary, dropout_rate: float) -> dict[str, JsonValue]:
        """In the published keys, which every release of Transformers reads."""
        rotary = rotary_of(self.shape)
        return super().config(vocabulary, dropout_rate) | {
            "max_position_embeddings": self.shape.max_length,
            "global_attn_every_n_layers": rotary.global_every,
            "local_attention": 2 * rotary.reach,
            "global_rope_theta": rotary.global_base,
            "local_rope_theta": rotary.local_base,
            "attention_dropout": dropout_rate,
            "cls_token_id": vocabulary.start_id,
            "sep_token_id": vocabulary.end_id,
            "classifier_pooling": "mean",
        }

    def published_names(self, name: str) -> list[str]:
        match name.split("."):
            case ["encoder", "blocks", layer, part, "weight"]:
                return [f"model.layers.{layer}.{_BLOCK[part]}.weight"]
            case ["other_heads", *_]:
                return []
        return [_OTHERS[name]]

    def canonical_name(self, name: str) -> str:
        name = name.removeprefix("model.")
        return WORDS if name in (_WORDS, "decoder.weight") else name

    def headless_name(self, name: str) -> str:
        return name.removeprefix("model.")

    def class_for(self, tensors: Collection[str]) -> str:
        return self.published_class if "decoder.bias" in tensors else "ModernBertModel"

    @property
    def _layer_weights(self) -> int:
        return self.shape.hidden_size * (
            4 * self.shape.hidden_size + 3 * self.shape.feed_forward_size
        )

    @property
    def parameters(self) -> int:
        shape = self.shape
        return shape.hidden_size * shape.vocab_size + shape.layers * self._layer_weights

    def _keys(self, length: float) -> float:
        """Those that a query is scored against, in all the layers."""
        rotary, layers = rotary_of(self.shape), self.shape.layers
        local = layers - len(range(0, layers, rotary.global_every))
        return (layers - local) * length + local * min(length, 3 * rotary.reach)

    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        shape, width = self.shape, self.shape.hidden_size
        blocks = shape.layers * self._layer_weights + 2 * width * self._keys(length)
        return 6 * (blocks + target_share * width * (width + shape.vocab_size))

    def executed_flops(self, rows: float, targets: float) -> float:
        # The last block stops after its attention, but for the targets.
        spared = (rows - targets) * (self._layer_weights - 3 * self.shape.hidden_size**2)
        return rows * self.flops_per_token(round(rows), targets / rows) - 6 * spared

    @property
    def bytes_a_row(self) -> int:
        return 32 * self.shape.hidden_size + 8 * self.shape.feed_forward_size
