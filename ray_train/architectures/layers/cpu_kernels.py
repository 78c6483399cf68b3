"""Faster fp32 forms of the costly operations, for the CPU. They give the same mathematics.

The large intermediates, attention weights and logits, are made a cache-sized block at a time.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from ray_train.data.batch import IGNORED

_BLOCK_ELEMENTS = 2**18  # for each thread


def _prefers_onednn() -> bool:
    """PyTorch multiplies with MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it.

    Decided by the processor and never by timing, so that a resumed run decides the same.
    """
    processor = torch.cpu.get_capabilities()
    wide_amd = "AMD" in processor.get("cpu_name", "") and processor.get("avx512_f", False)
    return bool(wide_amd and torch.backends.mkldnn.is_available())


USE_ONEDNN = _prefers_onednn()


@contextmanager
def without_onednn() -> Iterator[None]:
    global USE_ONEDNN
    before, USE_ONEDNN = USE_ONEDNN, False
    try:
        yield
    finally:
        USE_ONEDNN = before


def _project(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if USE_ONEDNN and len(rows):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return F.linear(rows, weight, bias)


def _project_backward(
    gradient: Tensor, rows: Tensor, weight: Tensor, has_bias: bool = True
) -> tuple[Any, ...]:
    """The gradients of the rows, the weight and the bias."""
    of_bias: Tensor | None
    if USE_ONEDNN and len(rows):
        of_weight, of_bias = torch.mkldnn_linear_backward_weights(
            gradient.to_mkldnn(), rows.to_mkldnn(), weight, True
        )
    else:
        of_weight, of_bias = gradient.T @ rows, gradient.sum(0) if has_bias else None
    return _project(gradient, weight.T), of_weight, of_bias if has_bias else None


class _Linear(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _project(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        if not ctx.needs_input_grad[1]:  # a frozen layer
            return _project(gradient, weight.T), None, None
        return _project_backward(gradient, rows, weight, ctx.needs_input_grad[2])


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _Linear.apply(rows, weight, bias)


def _random_bits() -> np.random.BitGenerator:
    """Seeded from PyTorch's generator, which activation checkpointing knows how to rewind."""
    return np.random.SFC64(int(torch.randint(2**62, ())))


def _draw_kept(bits: np.random.BitGenerator, shape: Sequence[int], rate: float) -> Tensor:
    """Ones and zeros from 16 random bits each, where PyTorch's dropout spends 64 slower ones."""
    count = math.prod(shape)
    draws = bits.random_raw(-(-count // 4)).view(np.uint16)[:count]
    return torch.from_numpy((draws >= round(rate * 2**16)).view(np.uint8)).view(shape)


def dropout(values: Tensor, rate: float) -> Tensor:
    return values * _draw_kept(_random_bits(), values.shape, rate).float().div_(1 - rate)


def _blocks(count: int, elements_each: int) -> list[slice]:
    size = max(1, _BLOCK_ELEMENTS * torch.get_num_threads() // max(1, elements_each))
    return [slice(start, start + size) for start in range(0, count, size)]


class _Attention(Function):
    """PyTorch's fused CPU attention cannot drop weights out, and its fallback is slow."""

    @staticmethod
    def forward(ctx: Any, bias: Tensor, rate: float, *stacks: Tensor) -> Tensor:
        query, key, value = chain(*stacks)  # [B × A, L, D]
        bits, mixed, saved = _random_bits(), torch.empty_like(query), []
        ctx.rate, ctx.scale, ctx.stacks = rate, query.shape[-1] ** -0.5, len(stacks)
        ctx.blocks = _blocks(len(query), query.shape[1] * key.shape[1])
        for block in ctx.blocks:
            weights = torch.baddbmm(bias[block], query[block], key[block].mT, alpha=ctx.scale)
            weights = weights.softmax(-1)
            kept = _draw_kept(bits, weights.shape, rate)
            torch.bmm(kept.float().mul_(weights), value[block], out=mixed[block])
            saved += [weights, kept]
        ctx.save_for_backward(mixed.div_(1 - rate), *stacks, *saved)
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        mixed, *saved = ctx.saved_tensors
        stacks, saved = saved[: ctx.stacks], saved[ctx.stacks :]
        of_stacks = [torch.empty_like(stack) for stack in stacks]
        (query, key, value), (of_query, of_key, of_value) = chain(*stacks), chain(*of_stacks)
        of_bias = None
        if ctx.needs_input_grad[0]:
            of_bias = query.new_empty(*query.shape[:2], key.shape[1])
        # What softmax's backward pass subtracts from each row, found without the weights.
        row_means = (gradient * mixed).sum(-1, keepdim=True)
        gradient = gradient / (1 - ctx.rate)
        for block, weights, kept in zip(ctx.blocks, saved[::2], saved[1::2], strict=True):
            left = kept.float().mul_(weights)
            of_scores = None if of_bias is None else of_bias[block]
            of_scores = torch.bmm(gradient[block], value[block].mT, out=of_scores).mul_(left)
            of_scores.addcmul_(weights, row_means[block], value=-1)
            torch.bmm(of_scores, key[block], out=of_query[block])
            torch.bmm(of_scores.mT, query[block], out=of_key[block])
            torch.bmm(left.mT, gradient[block], out=of_value[block])
        of_query *= ctx.scale
        of_key *= ctx.scale
        return of_bias, None, *of_stacks


def attention(stacks: Sequence[Tensor], mask: Tensor | None, rate: float) -> Tensor:
    _, sequences, heads, keys, _ = stacks[-1].shape
    bias = stacks[0].new_zeros(1, 1, 1, keys) if mask is None else mask
    if bias.dtype == torch.bool:
        bias = torch.where(bias, 0.0, -math.inf)
    bias = bias.expand(sequences, heads, -1, -1).flatten(0, 1)
    mixed = _Attention.apply(bias, rate, *(stack.contiguous().flatten(1, 2) for stack in stacks))
    return mixed.unflatten(0, (sequences, heads))


class _LogNormaliser(Function):
    """For each state, the log of the sum over the vocabulary of exp(logit)."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.blocks, peaks, sums, exponentials = _blocks(len(weight), 256), [], [], []
        for block in ctx.blocks:
            logits = _project(states, weight[block], bias[block])
            peaks.append(logits.amax(1, keepdim=True))
            exponentials.append(logits.sub_(peaks[-1]).exp_())
            sums.append(logits.sum(1, keepdim=True))
        normaliser = (torch.stack(peaks) + torch.stack(sums).log()).logsumexp(0)
        to_probability = (torch.stack(peaks) - normaliser).exp()
        ctx.save_for_backward(states, weight, to_probability, *exponentials)
        return normaliser.squeeze(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        states, weight, to_probability, *exponentials = ctx.saved_tensors
        of_states, of_bias = torch.zeros_like(states), weight.new_empty(len(weight))
        # Added straight to `weight.grad`: autograd would make two more copies of the table.
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        factors = to_probability * gradient[:, None]
        for block, exponential, factor in zip(ctx.blocks, exponentials, factors, strict=True):
            of_logits = exponential * factor
            part, of_weight, of_bias[block] = _project_backward(of_logits, states, weight[block])
            weight.grad[block].add_(of_weight)
            of_states += part
        return of_states, None, of_bias


def vocabulary_loss(states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    real = labels != IGNORED
    labels = labels * real
    own_logits = (states * embedding(labels, weight)).sum(1) + bias.index_select(0, labels)
    return ((_LogNormaliser.apply(states, weight, bias) - own_logits) * real).sum()


def embedding(ids: Tensor, table: Tensor) -> Tensor:
    """With a sparse gradient: a dense one would be a second copy of the table, mostly zeros."""
    return F.embedding(ids, table, sparse=True)
