"""Attention between rows, and the two ways of telling its kernel which rows are one sequence."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ray_train.architectures.layers import cpu_kernels
from ray_train.architectures.layers.operations import is_cpu_fp32
from ray_train.hardware import AMPERE


@dataclass(frozen=True)
class Grid:
    """Sequences × length, with padding, and a mask that hides it."""

    sequences: int
    length: int
    # All three are None when the rows fill the grid exactly.
    row_of_cell: Tensor | None = None
    cell_of_row: Tensor | None = None
    visible: Tensor | None = None  # [B, 1, 1, L]: the cells that hold a token

    def spread(self, rows: Tensor) -> Tensor:
        cells = rows if self.row_of_cell is None else rows.index_select(0, self.row_of_cell)
        return cells.view(self.sequences, self.length, -1)

    def collect(self, grid: Tensor) -> Tensor:
        cells = grid.reshape(self.sequences * self.length, -1)
        return cells if self.cell_of_row is None else cells.index_select(0, self.cell_of_row)


@dataclass(frozen=True)
class Packed:
    """The rows as they are, for flash attention, which takes lengths but no mask."""

    starts: Tensor  # of each sequence, then of the filler rows, and then their end
    longest: int


Layout = Grid | Packed


def can_pack(device: torch.device, head_size: int) -> bool:
    """Without flash attention, as on V100, PyTorch gives a grid its memory-efficient kernel."""
    return (
        device.type == "cuda"
        and torch.is_autocast_enabled("cuda")
        and torch.cuda.get_device_capability(device) >= AMPERE
        and head_size in range(8, 129, 8)
    )


def attention(
    projections: Sequence[tuple[Tensor, Layout]],
    heads: tuple[int, int],
    dropout_rate: float,
    mask: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    """From queries, keys and values, side by side in one or two tensors of rows, to [T, H].

    `heads` is A and D. A query sees its whole sequence, unless a grid is given a mask: booleans say
    which keys it sees, and numbers are added to its scores.
    """
    queries, keys = projections[0][1], projections[-1][1]
    if isinstance(queries, Packed) and isinstance(keys, Packed):
        assert mask is None
        parts = [
            each for rows, _ in projections for each in rows.unflatten(1, (-1, *heads)).unbind(1)
        ]
        return flash_attention(parts, queries, keys, dropout_rate, causal).flatten(1)
    assert isinstance(queries, Grid) and isinstance(keys, Grid)
    stacks = [  # [n, B, A, L, D]
        grid.spread(rows).unflatten(-1, (-1, *heads)).permute(2, 0, 3, 1, 4)
        for (rows, _), grid in zip(projections, (queries, keys), strict=False)
    ]
    if mask is None and not causal:  # padding comes last, so causality hides it as well
        mask = keys.visible
    if dropout_rate and is_cpu_fp32(stacks[0]):
        if causal:
            mask = torch.ones(1, 1, keys.length, keys.length, dtype=torch.bool).tril()
        mixed = cpu_kernels.attention(stacks, mask, dropout_rate)
    else:
        query, key, value = (each for stack in stacks for each in stack.unbind())
        mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout_rate, causal)
    return queries.collect(mixed.transpose(1, 2))


def flash_attention(
    parts: Sequence[Tensor], queries: Packed, keys: Packed, dropout_rate: float, causal: bool
) -> Tensor:
    """Of three [T, A, D]. PyTorch's `varlen_attn` calls this operator too, but has no dropout."""
    bounds = queries.starts, keys.starts, queries.longest, keys.longest
    return torch.ops.aten._flash_attention_forward(*parts, *bounds, dropout_rate, causal, False)[0]
