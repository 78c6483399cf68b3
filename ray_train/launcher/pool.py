"""What a Ray cluster has, how it is shared among workers, and asking it for more.

Ray has no public word on how far a pool may grow, so the only way to know is to ask its autoscaler
for nodes, and wait.
"""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import ray
from ray.util import placement_group, remove_placement_group

from danlu.errors import DanluError, InputError
from danlu.recipe.recipe import Compute
from ray_train.launcher.environment import START_TIMEOUT

Resources = dict[str, float]
Say = Callable[[str], None]

ACCELERATOR_TYPE = "accelerator_type:"
_SETTLING_SHARE = 0.1  # of the wait: nodes that are asked for together come up together


@dataclass(frozen=True)
class Share:
    """What one worker or task is given."""

    cpus: float  # a fraction when workers outnumber cores
    accelerator: str | None  # the type of its one GPU

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))


@dataclass(frozen=True)
class Pool:
    compute: Compute
    nodes: dict[str, Resources]  # those that are up, by id
    may_grow: bool = False
    lanes: int = 1  # runs that share it

    @classmethod
    def of_cluster(cls, compute: Compute, lanes: int) -> Self:
        # Ray does not tell whether it has an autoscaler, so a head that has none says so itself.
        is_fixed = compute.ray == "local" or os.environ.get("DANLU_FIXED_POOL") == "1"
        return cls(compute, {}, not is_fixed, lanes).now()

    def now(self) -> Self:
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        if self.compute.ray == "local" and hasattr(os, "sched_getaffinity"):
            # Ray counts the machine's cores, even those that this process may not use.
            allowed = len(os.sched_getaffinity(0))
            nodes = {key: has | {"CPU": min(has["CPU"], allowed)} for key, has in nodes.items()}
        return replace(self, nodes=nodes)

    @property
    def suitable(self) -> dict[str, Resources]:
        """The nodes that are up and can hold a worker."""
        accelerator = self.compute.accelerator
        needed = ACCELERATOR_TYPE + accelerator if accelerator else "CPU"
        return {key: has for key, has in self.nodes.items() if has.get(needed)}

    @property
    def accelerators(self) -> list[str]:
        """The types of GPU that are up."""
        resources = {name for has in self.nodes.values() for name in has}
        types = (name for name in resources if name.startswith(ACCELERATOR_TYPE))
        return sorted(name.removeprefix(ACCELERATOR_TYPE) for name in types)

    @property
    def places(self) -> int:
        """The GPUs of the type, or the cores, that are up."""
        return sum(self._counts("GPU" if self.compute.accelerator else "CPU"))

    def describe(self, places: int) -> str:
        accelerator = self.compute.accelerator
        return f"{places} {f'{accelerator} GPU' if accelerator else 'core'}{'s' * (places != 1)}"

    def _counts(self, resource: str) -> list[int]:
        return [int(has.get(resource, 0)) for has in self.suitable.values()]

    def room_for_runs(self) -> int:
        self.require(self.compute.workers)
        return max(1, self.places // self.compute.workers)

    def worker_share(self) -> Share:
        self.require(self.compute.workers)
        return self._share(self.compute.workers * self.lanes)

    def task_share(self, tasks: int) -> Share:
        self.require(1)
        return self._share(min(tasks * self.lanes, self.places))

    def _share(self, side_by_side: int) -> Share:
        """The most cores each with which all of them fit, since none can span two nodes."""
        cores = self._counts("CPU")
        if self.compute.accelerator:  # any more wait for other nodes
            side_by_side = min(side_by_side, self.places)
        whole = range(1 if self.compute.accelerator else max(cores), 0, -1)
        fitting = (n for n in whole if sum(has // n for has in cores) >= side_by_side)
        fraction = math.floor(1000 * min(cores) / math.ceil(side_by_side / len(cores))) / 1000
        return Share(next(fitting, fraction), self.compute.accelerator)

    def require(self, workers: int) -> None:
        """Ray would wait for ever for what the pool lacks."""
        if shortfall := self.shortfall(workers):
            raise shortfall

    def shortfall(self, workers: int) -> DanluError | None:
        accelerator, places = self.compute.accelerator, self.places
        if places >= (needed := workers if accelerator else 1):
            return None
        if self.may_grow:
            has = f"{places} of them" if places else " and ".join(self.accelerators) or "none"
            return DanluError(
                f"the pool did not grow to {self.describe(needed)}: it has {has}",
                "compute",
                "check that a worker group has this compute.accelerator, with a maxReplicas and a "
                "quota for compute.workers. `ray status` on the head shows what is pending",
            )
        if accelerator is None:
            fix = "join a worker node to it: docs/clusters.md has the commands"
            return InputError("no node of the Ray cluster offers a CPU", "compute.ray", fix)
        if places:
            return InputError(
                f"{workers} workers need {self.describe(workers)}, and the pool has {places}",
                "compute.workers",
                f"lower compute.workers to {places}",
            )
        return InputError(
            f"the pool has no {accelerator} GPU",
            "compute.accelerator",
            f"set it to {' or '.join(self.accelerators)}"
            if self.accelerators
            else "remove it to train on the CPU, or run where `nvidia-smi` lists the cards",
        )


def patience() -> float:
    """In seconds, as long as Ray Train waits for its workers."""
    return float(os.environ[START_TIMEOUT])


def awake(pool: Pool, say: Say) -> Pool:
    """The pool with a node up. The first has twice the time: a cloud may be making its group."""
    if pool.suitable or not pool.may_grow:
        return pool
    wanted = 1 if pool.compute.accelerator else pool.compute.workers
    return grown(pool, wanted, 1, say, 2 * patience())


def grown(pool: Pool, groups: int, size: int, say: Say, seconds: float) -> Pool:
    """The pool once it has room for all the groups of workers, or has stopped growing.

    An autoscaler starts a group whole or not at all, so one that can never fit costs nothing.
    """
    if pool.places >= groups * size:
        return pool
    wanted = pool.describe(groups * size)
    say(f"Waiting up to {seconds / 60:.3g} min for {wanted}; the pool has {pool.places}")
    deadline = last_deadline = time.monotonic() + seconds
    demands = [placement_group([_place(pool)] * size) for _ in range(groups)]
    try:
        while pool.places < groups * size and time.monotonic() < deadline:
            time.sleep(1)
            before, pool = pool, pool.now()
            if pool.places > before.places and pool.places >= size:
                deadline = min(last_deadline, time.monotonic() + _SETTLING_SHARE * seconds)
    finally:
        for demand in demands:
            remove_placement_group(demand)
    return pool


def _place(pool: Pool) -> Resources:
    accelerator = pool.compute.accelerator
    return {"GPU": 1, ACCELERATOR_TYPE + accelerator: 0.001} if accelerator else {"CPU": 1}
