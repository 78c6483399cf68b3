"""The terminal: results on standard output, progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from danlu import progress
from danlu.display.bars import listener


@contextmanager
def working() -> Iterator[None]:
    """Shows progress, and keeps stray prints of libraries off standard output."""
    with progress.listening(listener()), redirect_stdout(sys.stderr):
        yield


def console(stderr: bool = False) -> Any:
    from rich.console import Console

    from danlu.display import terminal

    class Either(Console):
        def print(self, view: Any, **options: Any) -> None:  # type: ignore[override]
            is_blocks = isinstance(view, list | tuple | Iterator)
            terminal.console(stderr).print(terminal.render(view) if is_blocks else view, **options)

    return Either()
