"""The post-norm Transformer of BERT's family and BART: a block, and a stack of them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ray_train.architectures.layers.attention import Layout, Rows, attention
from ray_train.architectures.layers.operations import (
    Linear,
    compilable,
    dropout,
    in_working_precision,
    word_embedding,
)
from ray_train.architectures.shape import Shape

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


class Memory(NamedTuple):
    """An encoder's final states, as a decoder reads them."""

    states: Tensor
    layout: Layout


class Block(nn.Module):
    def __init__(self, shape: Shape, in_decoder: bool) -> None:
        super().__init__()
        width = shape.hidden_size
        self.heads, self.in_decoder = (shape.heads, shape.head_size), in_decoder
        self.activation = ACTIVATIONS[shape.activation]
        self.qkv = Linear(width, 3 * width)
        self.attention_output = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, shape.norm_epsilon)
        if in_decoder:
            self.cross_query = Linear(width, width)
            self.cross_key_value = Linear(width, 2 * width)
            self.cross_output = Linear(width, width)
            self.cross_norm = nn.LayerNorm(width, shape.norm_epsilon)
        self.expand = Linear(width, shape.feed_forward_size)
        self.contract = Linear(shape.feed_forward_size, width)
        self.output_norm = nn.LayerNorm(width, shape.norm_epsilon)

    def forward(
        self,
        states: Tensor,
        layout: Layout,
        mask: Tensor | None,
        memory: Memory | None,
        rate: float,
        wanted: Tensor | None,
    ) -> Tensor:
        mixed = attention([(self.qkv(states), layout)], self.heads, rate, mask, self.in_decoder)
        output, norm = self.attention_output, self.attention_norm
        if memory is not None:
            states = _add_and_norm(states, mixed, output, norm, rate)
            query, key_value = self.cross_query(states), self.cross_key_value(memory.states)
            mixed = attention([(query, layout), (key_value, memory.layout)], self.heads, rate)
            output, norm = self.cross_output, self.cross_norm
        if wanted is not None:  # from here on, no row reads another
            states, mixed = states.index_select(0, wanted), mixed.index_select(0, wanted)
        return self._after_attention(states, mixed, output, norm, rate)

    @compilable
    def _after_attention(
        self, states: Tensor, mixed: Tensor, output: Linear, norm: nn.LayerNorm, rate: float
    ) -> Tensor:
        states = _add_and_norm(states, mixed, output, norm, rate)
        expanded = self.activation(self.expand(states))
        return _add_and_norm(states, expanded, self.contract, self.output_norm, rate)


@compilable
def _add_and_norm(
    states: Tensor, result: Tensor, output: Linear, norm: nn.LayerNorm, rate: float
) -> Tensor:
    return in_working_precision(norm(states + dropout(output(result), rate)))


class Layers(nn.Module):
    """Blocks of any kind, one after another."""

    blocks: nn.ModuleList

    def __init__(self, shape: Shape, dropout_rate: float) -> None:
        super().__init__()
        self.shape, self.dropout_rate = shape, dropout_rate
        self.recompute = False  # activation checkpointing

    @property
    def rate(self) -> float:
        return self.dropout_rate if self.training else 0.0

    def through(self, block: nn.Module, *arguments: object, wanted: Tensor | None) -> Tensor:
        """Past its attention, the last block has only the wanted rows."""
        kept = wanted if block is self.blocks[-1] else None
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(block, *arguments, kept, use_reentrant=False)
        return block(*arguments, kept)


class Stack(Layers):
    """An encoder or a decoder, but for the word embeddings, which the two would share."""

    def __init__(self, shape: Shape, dropout_rate: float, is_decoder: bool = False) -> None:
        super().__init__(shape, dropout_rate)
        width, layers = shape.hidden_size, shape.decoder_layers if is_decoder else shape.layers
        self.positions = nn.Parameter(torch.empty(shape.first_position + shape.max_length, width))
        if shape.token_types:
            self.token_types = nn.Parameter(torch.empty(shape.token_types, width))
        self.norm = nn.LayerNorm(width, shape.norm_epsilon)
        self.blocks = nn.ModuleList(Block(shape, is_decoder) for _ in range(layers))

    def forward(
        self,
        words: Tensor,
        rows: Rows,
        wanted: Tensor | None = None,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> Tensor:
        """The final states of the wanted rows."""
        states = in_working_precision(dropout(self.norm(self._embed(words, rows)), self.rate))
        for block in self.blocks:
            states = self.through(
                block, states, rows.layout, mask, memory, self.rate, wanted=wanted
            )
        return states

    def _embed(self, words: Tensor, rows: Rows) -> Tensor:
        shape, states = self.shape, word_embedding(rows.ids, words)
        if shape.scale_embedding:
            states = states * shape.hidden_size**0.5
        if shape.token_types > 1 and rows.segments is not None:
            states = states + F.embedding(rows.segments, self.token_types)
        elif shape.token_types:
            states = states + self.token_types[0]
        return states + F.embedding(rows.positions + shape.first_position, self.positions)
