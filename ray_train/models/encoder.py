"""The encoder of BERT, RoBERTa and MPNet, with its masked-token head."""

import math

import torch
from torch import Tensor, nn

from ray_train.batches import Batch
from ray_train.models.attention import Grid
from ray_train.models.layers import ACTIVATIONS, Stack
from ray_train.models.model import Model
from ray_train.models.operations import Linear, in_working_precision
from ray_train.models.rows import Rows
from ray_train.models.shape import Shape


class TokenHead(nn.Module):
    """Prepares states to be scored against the encoder's own word embeddings."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.dense = Linear(shape.hidden_size, shape.hidden_size)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.norm_epsilon)
        self.bias = nn.Parameter(torch.empty(shape.vocab_size))
        # RoBERTa's head uses GELU whatever its blocks use; BERT's follows them.
        self.activation = ACTIVATIONS[shape.activation if shape.model_type == "bert" else "gelu"]

    def forward(self, states: Tensor) -> Tensor:
        return self.norm(self.activation(self.dense(states)))


class RelativeBias(nn.Module):
    """MPNet's addition to every layer's attention scores, by how far the key is from the query."""

    buckets: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(32, shape.heads))
        self.reach = shape.max_length
        offsets = torch.arange(-self.reach, self.reach)
        distances = offsets.abs()
        far = 8 + (torch.log(distances.clamp(min=8) / 8) / math.log(16) * 8).long()
        buckets = torch.where(distances < 8, distances, far.clamp(max=15)) + 16 * (offsets > 0)
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """From [B, L] to [B, A, L, L]."""
        (sequences, length), heads = positions.shape, self.weight.shape[1]
        offsets = (positions + self.reach)[:, None, None, :] - positions[:, None, :, None]
        # Gathered from a copy for each query, so that the backward pass adds up short rows.
        tables = self.weight.T[None, :, None].expand(sequences, -1, length, -1)
        return tables.gather(3, self.buckets.take(offsets).expand(-1, heads, -1, -1))


class MaskedLanguageModel(Model):
    def __init__(self, shape: Shape, dropout_rate: float = 0.0) -> None:
        super().__init__(shape)
        self.encoder = Stack(shape, dropout_rate)
        self.relative_bias = RelativeBias(shape) if shape.model_type == "mpnet" else None
        self.head = TokenHead(shape)
        self.other_heads = nn.ModuleDict()  # an objective adds its own

    @property
    def vocabulary_bias(self) -> Tensor:
        return self.head.bias

    def encode(self, rows: Rows, wanted: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` is [B, 1, L, L], and without it each token sees its whole sequence."""
        mask, grid = visible, rows.layout
        if self.relative_bias is not None:
            assert isinstance(grid, Grid)
            mask = self.relative_bias(grid.spread(rows.positions[:, None])[..., 0])
            if (seen := grid.visible if visible is None else visible) is not None:
                mask = torch.where(seen, mask, -math.inf)
            mask = in_working_precision(mask)  # once, or each layer would keep a copy
        return self.encoder(self.words, rows, wanted, mask)

    def predict(self, batch: Batch, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
        rows = self.rows(batch)
        return self.head(self.encode(rows, rows.targets, visible)), rows.labels
