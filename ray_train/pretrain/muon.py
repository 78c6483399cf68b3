"""Muon: the blocks' matrices move by their momentum made orthogonal, and AdamW moves the rest.

An update is scaled to the size of AdamW's, so one rate and one decay serve both. PyTorch's own Muon
computes in bfloat16, which V100s and most CPUs only emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor

from danlu.recipe.methods import AdamW
from ray_train.architectures.layers.models import Model
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.optimizer import FlatAdamW

_MOMENTUM, _ADAMW_SIZE = 0.95, 0.2
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)  # of Newton and Schulz's


class Muon(FlatAdamW):
    def __init__(
        self, model: Model, settings: AdamW, group: ProcessGroup, dtype: torch.dtype
    ) -> None:
        super().__init__(model, settings)
        self._group, self._dtype = group, dtype
        self._alike: dict[torch.Size, list[slice]] = defaultdict(list)
        ends = [0]
        for matrices in model.block_matrices:
            for matrix in matrices:
                self._alike[matrix.shape].append(self.places[matrix])
            ends += [self.places[matrices[0]].start, self.places[matrices[-1]].stop]
        ends.append(self._decayed)
        self._own = [*map(slice, ends[::2], ends[1::2])]

    def step(self, rate: float, gradient_divisor: float) -> None:
        for shape, places in self._alike.items():
            size = _ADAMW_SIZE * max(shape) ** 0.5
            directions = self._directions(shape, places, gradient_divisor)
            for place, direction in zip(places, directions, strict=True):
                weight = self.weights[place].mul_(1 - rate * self._settings.weight_decay)
                weight.view(shape).add_(direction, alpha=-rate * size)
        super().step(rate, gradient_divisor)

    def _directions(self, shape: torch.Size, places: list[slice], divisor: float) -> list[Tensor]:
        """Each is found by one worker for all: other cards would round it otherwise, and drift."""
        ahead = []
        for place in places:
            gradient, momentum = self.gradients[place].div_(divisor), self.state["mean"][place]
            ahead.append(gradient.lerp_(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
        group = self._group
        own = self.weights.new_zeros(-(-len(places) // group.size), *shape, dtype=self._dtype)
        if mine := ahead[group.rank :: group.size]:
            own[: len(mine)] = orthogonalised(torch.stack(mine).view(-1, *shape), self._dtype)
        found = group.all_gather(own)
        return [found[n % group.size][n // group.size] for n in range(len(places))]


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Brings every singular value of each near to one. Nothing on the way is too large for fp16."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)).to(dtype)
    a, b, c = _COEFFICIENTS
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
