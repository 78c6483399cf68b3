"""Attention by rotary positions: over a whole sequence, or within a reach of each token."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ray_train.architectures.layers.attention import Grid, Rows, attention
from ray_train.architectures.layers.operations import in_working_precision


@dataclass(frozen=True)
class RotaryAttention:
    """What the layers of one kind share for a batch. It takes rows of queries, keys and values."""

    cosines: Tensor  # [T, 1, D / 2]
    sines: Tensor
    attend: Callable[[Tensor], Tensor]

    @classmethod
    def of(
        cls,
        rows: Rows,
        heads: tuple[int, int],
        base: float,
        reach: int | None = None,
        in_windows: bool = True,
    ) -> Self:
        """Without `in_windows`, far keys are scored and then masked, as Transformers has it."""
        # In the order of Transformers' operations: far positions magnify any other rounding.
        steps = torch.arange(0, heads[1], 2, dtype=torch.float, device=rows.ids.device)
        angles = rows.positions[:, None, None].float() * (1.0 / base ** (steps / heads[1]))
        cosines, sines = (in_working_precision(each) for each in (angles.cos(), angles.sin()))
        layout, mask = rows.layout, None
        length = layout.length if isinstance(layout, Grid) else layout.longest
        if reach is not None and length > reach + 1:
            if not isinstance(layout, Grid) or (in_windows and length > 3 * reach):
                return cls(cosines, sines, partial(_in_windows, heads, _window_mask(rows, reach)))
            mask = _band_mask(layout, reach, rows.ids.device)
        return cls(cosines, sines, lambda qkv: attention([(qkv, layout)], heads, 0, mask))

    def __call__(self, qkv: Tensor) -> Tensor:
        return self.attend(_Rotate.apply(qkv, self.cosines, self.sines))


class _Rotate(torch.autograd.Function):
    """Turns the queries and keys. Its backward pass turns them back, so no row need be kept."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        ctx.save_for_backward(cosines, sines)
        return _turned(qkv, cosines, sines, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cosines, sines = ctx.saved_tensors
        return _turned(gradient.contiguous(), cosines, sines, -1), None, None


def _turned(qkv: Tensor, cosines: Tensor, sines: Tensor, direction: int) -> Tensor:
    result, values = torch.empty_like(qkv), 2 * qkv.shape[1] // 3
    result[:, values:] = qkv[:, values:]
    (first, second), (new_first, new_second) = (
        each[:, :values].unflatten(1, (-1, 2, cosines.shape[-1])).unbind(2)
        for each in (qkv, result)
    )
    torch.mul(first, cosines, out=new_first).sub_(second * sines, alpha=direction)
    torch.mul(second, cosines, out=new_second).add_(first * sines, alpha=direction)
    return result


def _band_mask(grid: Grid, reach: int, device: torch.device) -> Tensor:
    places = torch.arange(grid.length, device=device)
    seen = ((places[:, None] - places).abs() <= reach)[None, None]
    if grid.visible is not None:  # padding sees padding, or it might see nothing
        seen = seen & (grid.visible | ~grid.visible.mT)
    return _as_bias(seen)


def _window_mask(rows: Rows, reach: int) -> Tensor:
    """[N, 1, reach, 3 × reach]: what each block of rows sees of itself and its two neighbours."""
    sequences = F.pad((rows.positions == 0).cumsum(0), (0, -len(rows.ids) % reach)).view(-1, reach)
    places = torch.arange(3 * reach, device=sequences.device)
    is_near = (places[reach : 2 * reach, None] - places).abs() <= reach
    is_own = sequences[:, :, None] == _with_neighbours(sequences)[:, None]
    return _as_bias((is_near & is_own)[:, None])


def _in_windows(heads: tuple[int, int], mask: Tensor, qkv: Tensor) -> Tensor:
    """Takes the rows as they lie, a block at a time, at a cost in proportion to their count."""
    reach, count = mask.shape[2], len(qkv)
    whole = F.pad(qkv, (0, 0, 0, -count % reach)) if count % reach else qkv
    query, key, value = whole.view(-1, reach, 3, *heads).unbind(2)
    parts = (query, _with_neighbours(key), _with_neighbours(value))
    query, key, value = (each.transpose(1, 2) for each in parts)
    mixed = F.scaled_dot_product_attention(query, key, value, mask)
    return mixed.transpose(1, 2).reshape(len(whole), -1)[:count]


def _with_neighbours(blocks: Tensor) -> Tensor:
    """From [N, reach, …] to [N, 3 × reach, …], with zeros beyond the ends."""
    nothing = torch.zeros_like(blocks[:1])
    before, after = torch.cat([nothing, blocks[:-1]]), torch.cat([blocks[1:], nothing])
    return torch.cat([before, blocks, after], 1)


def _as_bias(seen: Tensor) -> Tensor:
    """Once, or each layer would make and keep its own."""
    return in_working_precision(torch.where(seen, 0.0, -torch.inf))
