"""Talking to Dask. Run as a module, it is the local cluster, on loopback alone."""

import asyncio
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.versions import VersionMismatchWarning

from danlu import machine, progress
from danlu.errors import DanluError, InputError, RetryableError
from danlu.io.store import Store
from danlu.processes import announce
from danlu.storage.layout import MARKER

_SECONDS_WITHOUT_WORKERS = 600
# These sample every process up to a hundred times a second, even while it is idle.
_WITHOUT_DASHBOARD = {
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.worker.profile.enabled": False,
}


def connect(address: str, patience: float = 30) -> Client:
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=patience, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:  # the others are of TLS
        fix = "start the scheduler, or set compute.dask to local"
        if address.startswith("tls://"):
            fix = "check the scheduler, and the DASK_DISTRIBUTED__COMM__TLS__ variables"
        raise RetryableError(f"cannot reach the Dask scheduler: {error}", address, fix) from error


def describe_workers(
    client: Client, probe: str | None, sources: Sequence[str], patience: float = 30
) -> list[machine.Machine]:
    address = client.scheduler.address
    try:
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError as error:
        fix = f"start one with `dask worker {address} --nthreads 1`"
        raise RetryableError("the Dask scheduler has no worker", address, fix) from error
    try:
        return list(client.run(_describe, probe, sources).values())
    except ImportError as error:
        raise InputError(
            f"a Dask worker lacks Danlu: {error}", address, machine.INSTALL_THE_SAME
        ) from error


async def _describe(probe: str | None, sources: Sequence[str]) -> machine.Machine:
    # In a thread, or a slow S3 would stop the worker's heartbeat.
    return await asyncio.to_thread(machine.describe, machine.DASK_LIBRARIES, probe, sources)


def require_fit_workers(client: Client, workspace: Store) -> None:
    """A worker that cannot see a local workspace would write to a folder of its own."""
    for worker in describe_workers(client, workspace.locate(MARKER), (), _SECONDS_WITHOUT_WORKERS):
        machine.require_fit(worker, "Dask worker", machine.versions(machine.DASK_LIBRARIES))


def gather(
    client: Client, title: str, function: Callable[[Any], Any], items: Sequence[Any]
) -> list[Any]:
    # Wrapped so that Dask does not search each item for task graphs of its own.
    futures = client.map(_call, [_Call(function, item) for item in items], pure=False)
    try:
        with progress.track(title, len(futures)) as bar:
            for future in _as_finished(client, futures):
                if future.status != "finished":
                    future.result()
                bar.advance()
        return list(client.gather(futures))
    except KilledWorker as error:
        fix = "it probably ran out of memory: lower compute.dask_workers"
        raise DanluError("a Dask worker died repeatedly on one task", title, fix) from error
    except CancelledError as error:
        raise RetryableError("the Dask scheduler was lost", title, "run again") from error
    finally:
        if client.status == "running":
            client.cancel(futures)


def _as_finished(client: Client, futures: Sequence[Future]) -> Iterator[Future]:
    """Dask would wait for ever once the last worker is gone."""
    finished: SimpleQueue[Future] = SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    remaining, had_workers = len(futures), time.monotonic()
    while remaining:
        try:
            future = finished.get(timeout=10)
        except Empty:
            if client.nthreads():
                had_workers = time.monotonic()
            elif time.monotonic() - had_workers > _SECONDS_WITHOUT_WORKERS:
                fix = "start them again, and run again to go on"
                raise RetryableError("the Dask scheduler has no worker left", fix=fix) from None
        else:
            remaining, had_workers = remaining - 1, time.monotonic()
            yield future


class _Call:
    def __init__(self, function: Callable[[Any], Any], item: Any) -> None:
        self.function, self.item = function, item


def _call(call: _Call) -> Any:
    return call.function(call.item)


def _serve(workers: int) -> None:
    dask.config.set(_WITHOUT_DASHBOARD)
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(Path.cwd()),
    )
    announce(cluster.scheduler_address)
    threading.Event().wait()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
