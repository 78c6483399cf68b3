"""The dimensions of a model, as its manifest records them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import Field

from danlu.storage.records import Record


class Size(NamedTuple):
    layers: int  # of the encoder and any decoder together
    hidden_size: int
    heads: int
    expansion: float = 4  # the feed-forward layer's width over the hidden one


SIZES = {
    "tiny": Size(2, 128, 2),
    "small": Size(4, 256, 4),
    "base": Size(12, 768, 12),
    "large": Size(24, 1024, 16),
}


class Rotary(Record):
    """Rotary positions, in layers that attend to the whole sequence or only nearby."""

    global_every: int = 3  # layers, from the first
    reach: int = 64  # of a local layer, in tokens on each side
    global_base: float = 160_000
    local_base: float = 10_000


class Shape(Record):
    """The defaults are RoBERTa's. Every field that has a value is in a model's fingerprint."""

    model_type: str = "roberta"  # as in config.json: it names the architecture
    layers: int  # of the encoder
    decoder_layers: int = 0
    hidden_size: int
    heads: int
    feed_forward_size: int
    vocab_size: int
    max_length: int
    first_position: int = 2  # the row of the position table that a sequence starts at
    token_types: int = 1
    scale_embedding: bool = False  # by the square root of the width
    norm_epsilon: float = 1e-5
    activation: Literal["gelu", "gelu_new", "relu"] = "gelu"
    rotary: Rotary | None = Field(None, exclude_if=lambda value: value is None)
    # The config.json of a model that is trained through its own class in Transformers.
    stock: dict[str, Any] | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def size(self) -> Size:
        layers, width = self.layers + self.decoder_layers, self.hidden_size
        return Size(layers, width, self.heads, self.feed_forward_size / width)

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.heads

    @property
    def outline(self) -> str:
        decoder = f" + {self.decoder_layers}" if self.decoder_layers else ""
        return f"{self.layers}{decoder} layers × {self.hidden_size}"


def rotary_of(shape: Shape) -> Rotary:
    assert shape.rotary is not None
    return shape.rotary


def stock_config(config: Mapping[str, Any]) -> Any:
    """As an object of Transformers, which knows what each type calls its dimensions."""
    from transformers import CONFIG_MAPPING

    return CONFIG_MAPPING[config["model_type"]].from_dict(dict(config))
