"""What an architecture declares: its sizes, its layers, its Hugging Face names and its cost."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import JsonValue, ValidationError

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.shape import SIZES, Shape, Size

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import Encoding, Model

WORDS = "embeddings.word_embeddings.weight"  # the canonical name of the word embeddings

_REQUIRED: dict[str, JsonValue] = {
    "tie_word_embeddings": True,
    "relative_attention_num_buckets": 32,
}


class ConfigKey(NamedTuple):
    name: str
    default: JsonValue  # what Transformers assumes when a config lacks it


@dataclass(frozen=True)
class Architecture(ABC):
    """A model type of Transformers, at one shape. Only `build` may import PyTorch."""

    shape: Shape

    model_type: ClassVar[str]
    title: ClassVar[str]  # with its article, as a model card begins
    published_class: ClassVar[str]
    auto_class: ClassVar[str] = "AutoModelForMaskedLM"
    has_decoder: ClassVar[bool] = False
    can_lengthen: ClassVar[bool] = False  # whether it can go on with longer sequences than before
    # Which of a method's `needs` it meets.
    offers: ClassVar[Collection[str]] = ("further heads", "its own attention masks")
    sizes: ClassVar[Mapping[str, Size]] = SIZES
    config_keys: ClassVar[Mapping[str, ConfigKey]]  # by field of the shape
    # The fields in which a new model differs from the defaults of `Shape`.
    shape_defaults: ClassVar[Mapping[str, Any]] = {}
    fixed_shape: ClassVar[Mapping[str, Any]] = {}  # those that its config has no key for

    # Sizes and layers

    @classmethod
    def new_shape(cls, size: str, vocab_size: int, max_length: int) -> Shape:
        """For a tokenizer trained here, whose padding id is 1."""
        layers, hidden_size, heads, expansion = cls.sizes[size]
        decoder_layers = layers // 2 if cls.has_decoder else 0
        return Shape(
            model_type=cls.model_type,
            layers=layers - decoder_layers,
            decoder_layers=decoder_layers,
            hidden_size=hidden_size,
            heads=heads,
            feed_forward_size=round(expansion * hidden_size),
            vocab_size=vocab_size,
            max_length=max_length,
            **cls.shape_defaults,
        )

    @abstractmethod
    def build(self, dropout_rate: float = 0) -> "Model":
        """The model, with weights that are still to be initialised or loaded."""

    def build_headless(self, dropout_rate: float = 0) -> "Encoding":
        """The encoder alone, for a sentence embedder."""
        raise NotImplementedError

    @property
    def usual_dropout(self) -> float:
        return 0.1

    # config.json

    @classmethod
    def first_position(cls, config: Mapping[str, Any]) -> int:
        return 2

    @classmethod
    def usable_positions(cls, config: Mapping[str, Any]) -> int:
        return int(config.get("max_position_embeddings", 512)) - cls.first_position(config)

    @classmethod
    def shape_fields(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        fields = {field: config.get(*key) for field, key in cls.config_keys.items()}
        return {"token_types": 0, **cls.fixed_shape, **fields}

    @classmethod
    def read_shape(cls, config: Mapping[str, Any], tokens: int = 0) -> Shape:
        """The shape of a published model, with room for tokens added to its tokenizer."""
        try:
            shape = Shape(
                model_type=cls.model_type,
                vocab_size=max(config.get("vocab_size", 0), tokens),
                max_length=cls.usable_positions(config),
                first_position=cls.first_position(config),
                **cls.shape_fields(config),
            )
        except ValidationError as error:
            key, _ = cls.config_keys[str(error.errors()[0]["loc"][0])]
            raise UnlikeError(key) from None
        for key, value in cls(shape).required_config().items():
            if config.get(key, value) != value:
                raise UnlikeError(key)
        return shape

    def required_config(self) -> dict[str, JsonValue]:
        """The keys for which our layers can compute one value only."""
        return dict(_REQUIRED)

    def config(self, vocabulary: Vocabulary, dropout_rate: float) -> dict[str, JsonValue]:
        """The export's config.json. A subclass adds its positions and its dropout."""
        return {
            "architectures": [self.published_class],
            "model_type": self.model_type,
            **{key.name: getattr(self.shape, field) for field, key in self.config_keys.items()},
            "vocab_size": self.shape.vocab_size,
            "bos_token_id": vocabulary.start_id,
            "pad_token_id": vocabulary.pad_id,
            "eos_token_id": vocabulary.end_id,
            "tie_word_embeddings": True,
            "dtype": "float32",
        }

    # model.safetensors

    @abstractmethod
    def published_names(self, name: str) -> list[str]:
        """What Transformers calls one of our tensors: a name for each equal part of its rows.

        There is none for a head that the published class has no place for.
        """

    def canonical_name(self, name: str) -> str:
        """One spelling for a tensor, whichever class and version of Transformers saved it."""
        name = re.sub(r"^(bert|distilbert|roberta|mpnet|model)\.", "", name).replace(
            ".decoder.bias", ".bias"
        )
        name = re.sub(r"^(shared|(en|de)coder\.embed_tokens|lm_head)\.weight$", WORDS, name)
        return name.replace(".gamma", ".weight").replace(".beta", ".bias")

    def headless_name(self, name: str) -> str:
        """What the class without a head calls a published tensor."""
        return self.canonical_name(name)

    def class_for(self, tensors: Collection[str]) -> str:
        """The class of Transformers that loads all of these published tensors."""
        return self.published_class

    @property
    def zero_tensors(self) -> dict[str, tuple[int, ...]]:
        """The shapes of tensors that the published class has, and our layers take to be zero."""
        return {}

    # Cost. A sequence has `rows` in the encoder, and `targets` scored over the vocabulary.

    @property
    @abstractmethod
    def parameters(self) -> int:
        """Those of the matrices and embeddings, which is nearly all."""

    @abstractmethod
    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        """A nominal cost. It sets a recipe's default steps, so changing it would retrain models."""

    @abstractmethod
    def executed_flops(self, rows: float, targets: float) -> float:
        """The FLOPs of the matrix products in one sequence's forward and backward pass."""

    def gpu_flops(self, rows: float, targets: float) -> float:
        """What one sequence costs a GPU, with any slow operation counted as the FLOPs it delays."""
        return self.executed_flops(rows, targets)

    @property
    def bytes_a_row(self) -> int:
        """What one layer keeps for the backward pass."""
        return 28 * self.shape.hidden_size + 4 * self.shape.feed_forward_size

    def activation_bytes(self, rows: float, targets: float, checkpointed: bool) -> float:
        """The memory that one sequence takes on a GPU."""
        shape = self.shape
        layer_rows = (
            shape.layers * rows + 1.5 * shape.decoder_layers * targets
        )  # these attend twice
        hidden = self.bytes_a_row * layer_rows
        if checkpointed:
            hidden = 4 * shape.hidden_size * layer_rows + self.bytes_a_row * rows
        return hidden + 10 * targets * shape.vocab_size


class UnlikeError(Exception):
    """A config asks for what our layers do not compute. Its argument is the key."""
