"""A batch as tensors: one row for each real token, so that no layer computes on padding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ray_train.architectures.layers.attention import Grid, Layout, Packed
from ray_train.data.batch import IGNORED, Batch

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
