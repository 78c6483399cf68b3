"""Running inside someone else's process, such as a notebook's, and leaving it as it was found."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from danlu import progress
from danlu.display import bars
from danlu.errors import InputError
from danlu.privacy import keep_loopback_off_proxies, switch_off_telemetry

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("data_quality", "flows", "ray_train", "tasks")

_lock = threading.Lock()
_borrowed, _callers = ExitStack(), 0  # calls in several threads share one process's state


@contextmanager
def as_guest() -> Iterator[None]:
    """Surrounds a call of the Python API. It shows progress, unless something is listening."""
    with _process_borrowed(), _event_loop_hidden(), _progress_shown():
        yield


def _progress_shown() -> AbstractContextManager[None]:
    return nullcontext() if progress.is_heard() else progress.listening(bars.listener())


@contextmanager
def _process_borrowed() -> Iterator[None]:
    global _callers
    try:
        with _lock:
            _callers += 1
            if _callers == 1:
                _borrowed.enter_context(_environment_restored())
                _borrowed.enter_context(_logging_restored())
                _import_own_packages()
        yield
    finally:
        with _lock:
            _callers -= 1
            if _callers == 0:
                _borrowed.close()


@contextmanager
def _environment_restored() -> Iterator[None]:
    before = dict(os.environ)
    switch_off_telemetry()
    keep_loopback_off_proxies()
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _logging_restored() -> Iterator[None]:
    """Importing Prefect gives the root logger a handler that would silence the host's warnings."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    try:
        yield
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)


def _import_own_packages() -> None:
    """Their names are common, and a notebook's folder comes first on the import path."""
    sys.path.insert(0, str(_ROOT))
    try:
        found = {name: import_module(name).__file__ for name in _PACKAGES}
    finally:
        sys.path.remove(str(_ROOT))
    for name, file in found.items():
        if file is None or Path(file).parent.resolve() != (_ROOT / name).resolve():
            cause = f"Danlu has a package `{name}`, and another of that name is imported already"
            raise InputError(cause, file or name, "rename yours, or use the `danlu` command")


@contextmanager
def _event_loop_hidden() -> Iterator[None]:
    """Prefect's calls return coroutines where a loop is running, as one is in a notebook.

    The call blocks that loop in any case. A thread of its own would not hear Ctrl-C.
    """
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
