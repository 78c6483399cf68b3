"""Any other masked LM, trained through its own class in Transformers. Its config is its shape."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.base import Architecture
from ray_train.architectures.bert import Roberta
from ray_train.architectures.shape import Shape, stock_config

if TYPE_CHECKING:
    from ray_train.architectures.layers.stock import StockEncoder, StockMaskedLM

# These number their positions from one past the padding id.
_OFFSET_TYPES = re.compile("roberta|camembert|mpnet|longformer|data2vec|ibert|luke|xmod|esm")
_RELATIVE_LENGTH = 512  # for a model with relative positions, such as T5
_OF_TASKS = ("classifier", "cls", "pooler", "summary", "qa", "seq_classif")
_OF_THE_FILE = ("transformers_version", "_name_or_path", "architectures", "dtype", "torch_dtype")


class Stock(Architecture):
    title = "A masked language"
    offers = ()

    @staticmethod
    def knows(model_type: str) -> bool:
        from transformers.models.auto import modeling_auto as auto

        return (
            model_type in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
            and model_type not in auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
        )

    @classmethod
    def usable_positions(cls, config: Mapping[str, Any]) -> int:
        is_offset = _OFFSET_TYPES.search(config["model_type"])
        positions: int = config.get("max_position_embeddings", _RELATIVE_LENGTH)
        return positions - (Roberta.first_position(config) if is_offset else 0)

    @classmethod
    def read_shape(cls, config: Mapping[str, Any], tokens: int = 0) -> Shape:
        kept = {key: value for key, value in config.items() if key not in _OF_THE_FILE}
        own = stock_config(kept)
        return Shape(
            model_type=own.model_type,
            layers=own.num_hidden_layers,
            hidden_size=own.hidden_size,
            heads=getattr(own, "num_attention_heads", 1),
            feed_forward_size=getattr(own, "intermediate_size", 4 * own.hidden_size),
            vocab_size=max(own.vocab_size, tokens),
            max_length=cls.usable_positions(config),
            token_types=0,  # it is given none, since it takes no next-sentence head
            stock=kept,
        )

    @property
    def _given(self) -> dict[str, Any]:
        return self.shape.stock or {}

    @property
    def _dropouts(self) -> dict[str, float]:
        return {
            key: value
            for key, value in self._given.items()
            if "dropout" in key and type(value) in (int, float) and not key.startswith(_OF_TASKS)
        }

    @property
    def usual_dropout(self) -> float:
        return max(self._dropouts.values(), default=0)

    def settings(self, dropout_rate: float) -> dict[str, Any]:
        """Its rates stay as they are unless the recipe has given another."""
        rates = dict.fromkeys(self._dropouts, float(dropout_rate))
        changes = {} if dropout_rate == self.usual_dropout else rates
        return self._given | changes | {"vocab_size": self.shape.vocab_size}

    def build(self, dropout_rate: float = 0) -> "StockMaskedLM":
        from ray_train.architectures.layers.stock import StockMaskedLM

        return StockMaskedLM(self.shape, self.settings(dropout_rate))

    def build_headless(self, dropout_rate: float = 0) -> "StockEncoder":
        from ray_train.architectures.layers.stock import StockEncoder

        return StockEncoder(self.shape, self.settings(dropout_rate))

    def config(self, vocabulary: Vocabulary, dropout_rate: float) -> dict[str, JsonValue]:
        return self.settings(dropout_rate) | {"dtype": "float32"}

    def published_names(self, name: str) -> list[str]:
        return [name.removeprefix("stock.")]

    # What it costs is taken to be what RoBERTa does at its size.

    @property
    def parameters(self) -> int:
        return Roberta(self.shape).parameters

    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        return Roberta(self.shape).flops_per_token(length, target_share)

    def executed_flops(self, rows: float, targets: float) -> float:
        return rows * self.flops_per_token(round(rows), targets / rows)
