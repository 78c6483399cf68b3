"""Whole models: the encoder of BERT's family with its masked-token head, and BART's two stacks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ray_train.architectures.layers.attention import Grid, Rows, can_pack, for_targets
from ray_train.architectures.layers.cpu_kernels import without_onednn
from ray_train.architectures.layers.operations import Linear, in_working_precision, vocabulary_loss
from ray_train.architectures.layers.transformer import ACTIVATIONS, Layers, Memory, Stack
from ray_train.architectures.shape import Shape
from ray_train.data.batch import Batch, Ids

WEIGHT_SPREAD = 0.02


class Model(nn.Module, ABC):
    """A model that scores tokens by its own embeddings. Its weights start undefined."""

    needs_mask = False  # in attention, which rules out the flash kernel

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.words = nn.Parameter(torch.empty(shape.vocab_size, shape.hidden_size))

    @property
    def device(self) -> torch.device:
        return self.words.device

    @property
    def stacks(self) -> list[Layers]:
        return [child for child in self.children() if isinstance(child, Layers)]

    @property
    def block_matrices(self) -> list[list[nn.Parameter]]:
        """Those that are trained, for each stack that has any."""
        found = (
            [each for each in stack.blocks.parameters() if each.ndim > 1 and each.requires_grad]
            for stack in self.stacks
        )
        return [*filter(None, found)]

    def recompute(self) -> None:
        """Turns activation checkpointing on."""
        for stack in self.stacks:
            stack.recompute = True

    @property
    def vocabulary_bias(self) -> Tensor:
        return self.words.new_zeros(len(self.words))

    @abstractmethod
    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The states to score against the words, [M, H], and their labels."""

    def rows(self, batch: Batch) -> Rows:
        packed = can_pack(self.device, self.shape.head_size) and not self.needs_mask
        return Rows.of(batch, self.device, packed)

    def loss(self, batch: Batch) -> Tensor:
        """Summed over the targets."""
        return self.token_loss(*self.predict(batch))

    def token_loss(self, states: Tensor, labels: Tensor) -> Tensor:
        return vocabulary_loss(states, self.words, self.vocabulary_bias, labels)

    def logits(self, batch: Batch) -> Tensor:
        """[M, V], without the filler rows, and rounded as Transformers rounds them."""
        with without_onednn():
            states, labels = self.predict(batch)
        return self.output(states[labels >= 0])

    def output(self, states: Tensor) -> Tensor:
        """What its class in Transformers gives for these predicting states."""
        return F.linear(states, self.words, self.vocabulary_bias)

    @torch.no_grad()
    def init_weights(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for name, parameter in self.named_parameters():
            if name.endswith("norm.weight"):
                parameter.fill_(1)
            elif parameter.ndim == 1 or len(parameter) == 1:  # a bias, or RoBERTa's token type
                parameter.zero_()
            else:
                self.draw(name, parameter, generator)

    def draw(self, name: str, weight: Tensor, generator: torch.Generator) -> None:
        weight.copy_(torch.randn(weight.shape, generator=generator).mul_(WEIGHT_SPREAD))


class Encoding(Model):
    """An encoder with no head, as a sentence embedder has it. Its outputs are its final states."""

    @abstractmethod
    def encode(self, rows: Rows, wanted: Tensor | None, visible: Tensor | None = None) -> Tensor:
        """`visible` is [B, 1, L, L], and without it each token sees its whole sequence."""

    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        rows = self.rows(batch)
        return self.encode(rows, rows.targets), rows.labels

    def output(self, states: Tensor) -> Tensor:
        return states


class EncoderModel(Encoding):
    def __init__(self, shape: Shape, dropout_rate: float, relative_bias: bool) -> None:
        super().__init__(shape)
        self.encoder = Stack(shape, dropout_rate)
        self.relative_bias = _RelativeBias(shape) if relative_bias else None
        self.needs_mask = relative_bias

    def encode(self, rows: Rows, wanted: Tensor | None, visible: Tensor | None = None) -> Tensor:
        mask, grid = visible, rows.layout
        if self.relative_bias is not None:
            assert isinstance(grid, Grid)
            mask = self.relative_bias(grid.spread(rows.positions[:, None])[..., 0])
            if (seen := grid.visible if visible is None else visible) is not None:
                mask = torch.where(seen, mask, -math.inf)
            mask = in_working_precision(mask)  # once, or each layer would keep a copy
        return self.encoder(self.words, rows, wanted, mask)


class MaskedTokens(Encoding):
    """An encoder with the head that predicts masked tokens."""

    head: "TokenHead"
    other_heads: nn.ModuleDict  # a method adds its own

    @property
    def vocabulary_bias(self) -> Tensor:
        return self.head.bias

    def output(self, states: Tensor) -> Tensor:
        return Model.output(self, states)

    def encode_with(self, rows: Rows, others: Sequence[Ids]) -> Sequence[Tensor]:
        """The final states of the targets, and then those of each other set of rows."""
        wanted = [rows.targets, *(for_targets(each, self.device).flatten() for each in others)]
        states: Sequence[Tensor] = self.encode(rows, torch.cat(wanted)).split([*map(len, wanted)])
        return states

    def predict(self, batch: Batch, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
        rows = self.rows(batch)
        return self.head(self.encode(rows, rows.targets, visible)), rows.labels


class MaskedLanguageModel(MaskedTokens, EncoderModel):
    def __init__(
        self, shape: Shape, dropout_rate: float, head_activation: str, relative_bias: bool
    ) -> None:
        super().__init__(shape, dropout_rate, relative_bias)
        self.head = TokenHead(shape, head_activation)
        self.other_heads = nn.ModuleDict()


class EncoderDecoder(Model):
    """The decoder's states are scored as they are, with no head."""

    def __init__(self, shape: Shape, dropout_rate: float) -> None:
        super().__init__(shape)
        self.encoder = Stack(shape, dropout_rate)
        self.decoder = Stack(shape, dropout_rate, is_decoder=True)

    @torch.no_grad()
    def init_weights(self, seed: int) -> None:
        super().init_weights(seed)
        if self.shape.scale_embedding:  # or the scaled words would drown the positions at first
            for stack in (self.encoder, self.decoder):
                stack.positions.mul_(self.shape.hidden_size**0.5)

    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.decoder is not None
        source, rows = self.rows(batch), self.rows(batch.decoder)
        memory = Memory(self.encoder(self.words, source), source.layout)
        return self.decoder(self.words, rows, rows.targets, memory=memory), rows.labels


class TokenHead(nn.Module):
    """Prepares states to be scored against the encoder's own word embeddings."""

    def __init__(self, shape: Shape, activation: str, has_biases: bool = True) -> None:
        super().__init__()
        self.dense = Linear(shape.hidden_size, shape.hidden_size, has_biases)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.norm_epsilon, bias=has_biases)
        self.bias = nn.Parameter(torch.empty(shape.vocab_size))
        self.activation = ACTIVATIONS[activation]

    def forward(self, states: Tensor) -> Tensor:
        return self.norm(self.activation(self.dense(states)))


class _RelativeBias(nn.Module):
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
