"""`torch.compile`, for the stretches of a model that treat each row alone.

They see no mask and no sequence, only a number of rows, so one compilation serves every batch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import ParamSpec

import torch
from torch import Tensor

P = ParamSpec("P")

_fusing = False  # not per thread: a checkpointed block is computed again on autograd's own


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    global _fusing
    before, _fusing = _fusing, enabled
    try:
        yield
    finally:
        _fusing = before


def fusable(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    compiled = cache(lambda: torch.compile(function, dynamic=True))

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Tensor:
        outermost = _fusing and not torch.compiler.is_compiling()
        return (compiled() if outermost else function)(*arguments, **keywords)

    return call
