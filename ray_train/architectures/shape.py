"""The dimensions of a model, and what follows from them. It needs no PyTorch."""

from typing import Any, Literal, Self

from danlu.storage.records import Record

SIZES = {  # layers, hidden width, attention heads
    "tiny": (2, 128, 2),
    "small": (4, 256, 4),
    "base": (12, 768, 12),
    "large": (24, 1024, 16),
}

_BERT = {"model_type": "bert", "first_position": 0, "token_types": 2, "norm_epsilon": 1e-12}
_BART = {"model_type": "bart", "token_types": 0}
_ARCHITECTURES: dict[str, dict[str, Any]] = {  # by method: how each differs from RoBERTa's
    "bert": _BERT,
    "roberta": {},
    "spanbert": _BERT,
    "mpnet": {"model_type": "mpnet", "token_types": 0},
    "mass": _BART | {"scale_embedding": True},
    "bart": _BART,
}


class Shape(Record):
    """The defaults are RoBERTa's."""

    model_type: Literal["roberta", "xlm-roberta", "bert", "mpnet", "bart"] = "roberta"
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

    @classmethod
    def of_size(
        cls,
        size: str,
        vocab_size: int,
        max_length: int,
        method: str = "roberta",
        reads_pairs: bool = False,
    ) -> Self:
        """For a tokenizer trained here, whose padding id is 1."""
        layers, hidden_size, heads = SIZES[size]
        own = _ARCHITECTURES[method] | ({"token_types": 2} if reads_pairs else {})
        decoder_layers = layers // 2 if own.get("model_type") == "bart" else 0
        return cls(
            layers=layers - decoder_layers,
            decoder_layers=decoder_layers,
            hidden_size=hidden_size,
            heads=heads,
            feed_forward_size=4 * hidden_size,
            vocab_size=vocab_size,
            max_length=max_length,
            **own,
        )

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.heads

    @property
    def outline(self) -> str:
        decoder = f" + {self.decoder_layers}" if self.decoder_layers else ""
        return f"{self.layers}{decoder} layers × {self.hidden_size}"

    @property
    def parameters(self) -> int:
        """Of the matrices and embeddings, which is nearly all."""
        width, positions = self.hidden_size, self.max_length * (2 if self.decoder_layers else 1)
        layer = 4 * width + 2 * self.feed_forward_size
        layers = self.layers * layer + self.decoder_layers * (layer + 4 * width)
        return width * (self.vocab_size + positions + layers)

    def flops_per_token(self, length: int, target_share: float = 0.15) -> float:
        """A nominal cost. It sets a recipe's default steps, so changing it would retrain models."""
        width = self.hidden_size
        attention = width * (4 * width + 2 * length)
        layer = attention + 2 * width * self.feed_forward_size
        target = width * (width + self.vocab_size) + self.decoder_layers * (layer + attention)
        return 6 * (self.layers * layer + target_share * target)

    def executed_flops(self, tokens: float, targets: float) -> float:
        """Of the matrix products in one sequence's forward and backward pass.

        A decoder reads one token for each target.
        """
        width = self.hidden_size
        after_attention = width * (width + 2 * self.feed_forward_size)

        def layer(rows: float) -> float:
            return rows * (width * (3 * width + 2 * rows) + after_attention)

        products = self.layers * layer(tokens) + targets * width * self.vocab_size
        if self.decoder_layers:
            cross = 2 * width * (width * (tokens + targets) + tokens * targets)
            return 6 * (products + self.decoder_layers * (layer(targets) + cross))
        # The last block stops after its attention, but for the targets.
        return 6 * (products + targets * width**2 - (tokens - targets) * after_attention)
