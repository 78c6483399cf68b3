"""Progress of long work. Stages report here, whether a terminal or Prefect is listening."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol


class Listener(Protocol):
    def changed(self, bar: "Bar") -> None:
        """Called when a bar starts, moves or finishes."""

    def said(self, message: str) -> None: ...


_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@dataclass(eq=False)
class Bar:
    title: str
    total: float | None
    completed: float = 0
    detail: str = ""
    finished: bool = False
    # Captured at the start, so that any thread may move the bar.
    _audience: tuple[Listener, ...] = field(default_factory=_listeners.get, repr=False)

    def update(self, completed: float, detail: str | None = None) -> None:
        self.completed = completed
        if detail is not None:
            self.detail = detail
        for listener in self._audience:
            listener.changed(self)

    def advance(self, amount: float = 1) -> None:
        self.update(self.completed + amount)


@contextmanager
def track(title: str, total: float | None = None) -> Iterator[Bar]:
    """A bar for the length of the block; without a total, a spinner."""
    bar = Bar(title, total)
    bar.update(0)
    try:
        yield bar
    finally:
        bar.finished = True
        bar.update(bar.completed)


def say(message: str) -> None:
    for listener in _listeners.get():
        listener.said(message)


def is_heard() -> bool:
    return bool(_listeners.get())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)
