"""The operations that take a step's time. In fp32 on a CPU, each has a faster form.

`torch.compile` is used for the stretches of a model that treat each row alone. They see no mask and
no sequence, only a number of rows, so one compilation serves every batch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import ParamSpec

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ray_train.architectures.layers import cpu_kernels
from ray_train.data.batch import IGNORED

P = ParamSpec("P")

_compiling = False  # not per thread: a checkpointed block is computed again on autograd's own


@contextmanager
def compiling(enabled: bool) -> Iterator[None]:
    global _compiling
    before, _compiling = _compiling, enabled
    try:
        yield
    finally:
        _compiling = before


def compilable(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Makes a function run compiled while `compiling` is enabled."""
    compiled = cache(lambda: torch.compile(function, dynamic=True))

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Tensor:
        outermost = _compiling and not torch.compiler.is_compiling()
        return (compiled() if outermost else function)(*arguments, **keywords)

    return call


def is_cpu_fp32(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Left to the model, which draws or loads every weight."""

    def forward(self, input: Tensor) -> Tensor:
        linear = cpu_kernels.linear if is_cpu_fp32(input) else F.linear
        return linear(input, self.weight, self.bias)


def word_embedding(ids: Tensor, table: Tensor) -> Tensor:
    return cpu_kernels.embedding(ids, table) if is_cpu_fp32(table) else F.embedding(ids, table)


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate and is_cpu_fp32(values):
        return cpu_kernels.dropout(values, rate)
    return F.dropout(values, rate) if rate else values


def in_working_precision(values: Tensor) -> Tensor:
    """Autocast leaves a norm's output in fp32, which doubles what every later step must read."""
    device = values.device.type
    return (
        values.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else values
    )


@compilable
def vocabulary_loss(states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """The summed cross-entropy of a linear layer's logits."""
    if is_cpu_fp32(states):
        return cpu_kernels.vocabulary_loss(states, weight, bias, labels)
    # Tensor cores want a multiple of 64 columns. The added ones get no probability.
    added = -len(bias) % 64
    weight, bias = F.pad(weight, (0, 0, 0, added)), F.pad(bias, (0, added), value=-1e4)
    logits = F.linear(states, weight, bias)
    return F.cross_entropy(logits.float(), labels, ignore_index=IGNORED, reduction="sum")


def speed_up(model: nn.Module) -> None:
    """Gives a stock model the trainer's CPU kernels: the same weights and mathematics, sooner."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _StockLinear
        elif type(layer) is nn.Dropout:
            layer.__class__ = _StockDropout


class _StockLinear(Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features).contiguous()
        return super().forward(rows).view(*input.shape[:-1], self.out_features)


class _StockDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p if self.training else 0)
