"""Attention between rows, and the two ways of telling its kernel which rows are one sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ray_train.architectures.layers import cpu_kernels
from ray_train.architectures.layers.operations import is_cpu_fp32
from ray_train.data.batch import IGNORED, Batch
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


# Filler rows round the counts up. Tensor cores want multiples of 8, and oneDNN compiles a kernel
# for every new shape. Nothing reads a filler row, so it adds nothing to any gradient.
_TOKEN_MULTIPLE = 64
_TARGET_MULTIPLE = 16
_LENGTH_MULTIPLES = {"cpu": 1, "cuda": 16}  # or the memory-efficient kernel copies its mask


@dataclass(frozen=True)
class Rows:
    ids: Tensor  # [T]
    positions: Tensor  # [T]
    segments: Tensor | None  # [T]
    layout: Layout
    targets: Tensor  # [M]: the rows that are predicted
    labels: Tensor  # [M]

    @classmethod
    def of(cls, batch: Batch, device: torch.device, packed: bool) -> Self:
        layout, count = _packed(batch, device) if packed else _grid(batch, device)
        targets, segments = np.flatnonzero(batch.labels != IGNORED), batch.segments
        return cls(
            ids=as_tensor(batch.ids, device, count),
            positions=as_tensor(batch.positions, device, count),
            segments=None if segments is None else as_tensor(segments, device, count),
            layout=layout,
            targets=for_targets(targets, device),
            labels=for_targets(batch.labels[targets], device, IGNORED),
        )


def _packed(batch: Batch, device: torch.device) -> tuple[Layout, int]:
    """The fillers are a sequence of their own, or the kernel would leave their rows unwritten."""
    lengths = np.append(batch.lengths, _TOKEN_MULTIPLE - len(batch.ids) % _TOKEN_MULTIPLE)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    return Packed(as_tensor(starts, device), int(lengths.max())), int(starts[-1])


def _grid(batch: Batch, device: torch.device) -> tuple[Layout, int]:
    real = np.arange(grid_length(batch.lengths.max(), device)) < batch.lengths[:, None]
    if real.all():
        return Grid(*real.shape), real.size
    row_of_cell = as_tensor(np.cumsum(real) - 1, device)
    cell_of_row = as_tensor(np.flatnonzero(real), device, _TOKEN_MULTIPLE)
    visible = as_tensor(real, device)[:, None, None, :]
    return Grid(len(real), real.shape[1], row_of_cell, cell_of_row, visible), len(cell_of_row)


def grid_length(longest: int, device: torch.device) -> int:
    return int(longest + -longest % _LENGTH_MULTIPLES[device.type])


def for_targets(values: NDArray[Any], device: torch.device, filler: int = 0) -> Tensor:
    return as_tensor(values, device, _TARGET_MULTIPLE, filler)


def as_tensor(
    values: NDArray[Any], device: torch.device, multiple: int = 1, filler: int = 0
) -> Tensor:
    if missing := -len(values) % multiple:
        values = np.concatenate(
            [values, np.full((missing, *values.shape[1:]), filler, values.dtype)]
        )
    tensor = torch.from_numpy(values)
    # From memory that is not pinned, a copy waits for all that the GPU has been asked to do.
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
