"""CPU seconds and peak memory over this process and all that descend from it."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain

import psutil

_SAMPLE_SECONDS = 0.05


@dataclass
class Usage:
    """Filled in when the measured block ends."""

    cpu_seconds: float = 0
    wall_seconds: float = 0
    peak_own_bytes: int = 0
    peak_bytes: dict[int, int] = field(default_factory=dict)  # of each descendant, by its id

    @property
    def peak_child_bytes(self) -> int:
        """Of whichever single descendant was largest, such as a worker."""
        return max(self.peak_bytes.values(), default=0)


@contextmanager
def measured() -> Iterator[Usage]:
    """Children may have started before the block. Those that end within it must be waited for."""
    usage, done = Usage(), threading.Event()
    watching_seconds = []

    def watch() -> None:
        _watch_memory(usage, done)
        watching_seconds.append(time.thread_time())

    watcher = threading.Thread(target=watch)
    cpu, wall = _cpu_seconds(), time.perf_counter()
    watcher.start()
    try:
        yield usage
    finally:
        usage.wall_seconds = time.perf_counter() - wall
        done.set()
        watcher.join()
        usage.cpu_seconds = _cpu_seconds() - cpu - sum(watching_seconds)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for cells in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(_cell, cells)), "|", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _cpu_seconds() -> float:
    own = psutil.Process()
    total = time.process_time() + own.cpu_times().children_user + own.cpu_times().children_system
    for process in own.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


def _watch_memory(usage: Usage, done: threading.Event) -> None:
    own, children, samples = psutil.Process(), list[psutil.Process](), 0
    while not samples or not done.wait(_SAMPLE_SECONDS):
        if samples % 20 == 0:  # listing them reads every process of the machine
            children = own.children(recursive=True)
        samples += 1
        usage.peak_own_bytes = max(usage.peak_own_bytes, own.memory_info().rss)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                peak = usage.peak_bytes.get(child.pid, 0)
                usage.peak_bytes[child.pid] = max(peak, child.memory_info().rss)
