"""Dask and Ray, each started ahead of need or on first use, and ended with the run."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from danlu import progress
from danlu.errors import RetryableError
from danlu.io.store import Store
from danlu.processes import Child
from danlu.recipe import Recipe
from danlu.recipe.recipe import Compute
from tasks.engines.devices import choose_devices

if TYPE_CHECKING:
    from distributed import Client

    from ray_train.launcher import Launcher

Engine = Literal["dask", "ray"]
Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_LOCAL_WORKERS = 16


class Engines:
    def __init__(self, compute: Compute, remark: str = "") -> None:
        self.compute, self._remark = compute, remark
        self.workspace: Store | None = None  # which remote workers are first checked to reach
        self._running = ExitStack()

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        devices = choose_devices(recipe)
        return cls(devices.compute, devices.remark)

    def start_ahead(self, needed: Collection[Engine]) -> None:
        """Starts local engines without waiting for them, so that they come up side by side."""
        if "dask" in needed and self.compute.dask == "local":
            _ = self._local_dask
        if "ray" in needed and self.compute.ray == "local":
            _ = self.ray

    @cached_property
    def dask(self) -> "Client":
        from tasks.engines.dask_cluster import connect, require_fit_workers

        with progress.track("Starting Dask"):
            if self.compute.dask == "local":
                return self._running.enter_context(connect(self._local_dask.announcement()))
            client = self._running.enter_context(connect(self.compute.dask))
            if self.workspace:
                require_fit_workers(client, self.workspace)
            return client

    @cached_property
    def ray(self) -> "Launcher":
        from ray_train.launcher import Launcher

        if self._remark:
            progress.say(self._remark)
        return self._running.enter_context(Launcher(self.compute))

    def map(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Runs a function on each item on Dask, under a progress bar. Results keep their order."""
        from tasks.engines.dask_cluster import gather

        try:
            return gather(self.dask, title, function, items) if items else []
        except RetryableError:
            for started in ("dask", "_local_dask"):  # so that the next attempt starts it afresh
                vars(self).pop(started, None)
            raise

    @cached_property
    def _local_dask(self) -> Child:
        workers = self.compute.dask_workers or min(usable_cores(), _MAX_LOCAL_WORKERS)
        # Each worker has one core, so its libraries should not start a thread for every core.
        single_threaded = {"TOKENIZERS_PARALLELISM": "false"}
        cluster = Child("Dask", "tasks.engines.dask_cluster", [str(workers)], single_threaded, 0)
        return self._running.enter_context(cluster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
