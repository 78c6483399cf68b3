"""The decorator that compiles a kernel with Numba."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compiles on first use, and keeps the machine code beside the module or in `~/.cache`."""
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True))
    except RuntimeError:  # neither place is writable
        return cast(Function, numba.njit(function, nogil=True))
