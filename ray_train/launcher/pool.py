"""What a Ray cluster has, or can grow to, and how it is shared among workers."""

import math
import os
from dataclasses import dataclass, field
from typing import Self

import ray

from danlu.errors import InputError
from danlu.recipe.compute import Compute

Resources = dict[str, float]

ACCELERATOR_TYPE = "accelerator_type:"
_UNLIMITED_NODES = 10_000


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
    at_most: list[Resources] = field(default_factory=list)  # all that an autoscaler may start
    lanes: int = 1  # runs that share it

    @classmethod
    def of_cluster(cls, compute: Compute) -> Self:
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        if compute.ray != "local":
            return cls(compute, nodes, _autoscalers_nodes())
        # Ray counts the machine's cores, even those that this process may not use.
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
        return cls(
            compute, {key: has | {"CPU": min(has["CPU"], allowed)} for key, has in nodes.items()}
        )

    @property
    def suitable(self) -> dict[str, Resources]:
        """The nodes that are up and can hold a worker."""
        return {key: has for key, has in self.nodes.items() if self._suits(has)}

    def _suits(self, node: Resources) -> bool:
        return bool(
            node.get(
                ACCELERATOR_TYPE + self.compute.accelerator if self.compute.accelerator else "CPU"
            )
        )

    def _counts(self, resource: str) -> list[int]:
        """For each suitable node, with the pool at its largest."""
        up = [int(has.get(resource, 0)) for has in self.suitable.values()]
        return max(
            up, [int(has.get(resource, 0)) for has in self.at_most if self._suits(has)], key=sum
        )

    @property
    def _places(self) -> int:
        return sum(self._counts("GPU" if self.compute.accelerator else "CPU"))

    def room_for_runs(self) -> int:
        self.require(self.compute.workers)
        return max(1, self._places // self.compute.workers)

    def worker_share(self) -> Share:
        self.require(self.compute.workers)
        return self._share(self.compute.workers * self.lanes)

    def task_share(self, tasks: int) -> Share:
        self.require(1)
        return self._share(min(tasks * self.lanes, self._places))

    def _share(self, side_by_side: int) -> Share:
        """The most cores each with which all of them fit, since none can span two nodes."""
        cores = self._counts("CPU")
        whole = range(1 if self.compute.accelerator else max(cores), 0, -1)
        fitting = (n for n in whole if sum(has // n for has in cores) >= side_by_side)
        fraction = math.floor(1000 * min(cores) / math.ceil(side_by_side / len(cores))) / 1000
        return Share(next(fitting, fraction), self.compute.accelerator)

    def require(self, workers: int) -> None:
        """Ray would wait for ever for what the pool lacks."""
        accelerator, places = self.compute.accelerator, self._places
        if places >= (workers if accelerator else 1):
            return
        if accelerator is None:
            fix = "join a worker node to it: docs/clusters.md has the commands"
            raise InputError("no node of the Ray cluster offers a CPU", "compute.ray", fix)
        if places:
            raise InputError(
                f"{workers} workers need {workers} {accelerator} GPUs, and the pool has {places}",
                "compute.workers",
                f"lower compute.workers to {places}",
            )
        resources = {name for has in [*self.nodes.values(), *self.at_most] for name in has}
        others = sorted(
            name.removeprefix(ACCELERATOR_TYPE)
            for name in resources
            if name.startswith(ACCELERATOR_TYPE)
        )
        raise InputError(
            f"the pool has no {accelerator} GPU",
            "compute.accelerator",
            f"set it to {' or '.join(others)}"
            if others
            else "remove it to train on the CPU, or run where `nvidia-smi` lists the cards",
        )


def _autoscalers_nodes() -> list[Resources]:
    from ray._private.state import state  # Ray Train reads the same, and there is no public way

    config = state.get_cluster_config()
    return [
        dict(group.resources)
        for group in (config.node_group_configs if config else ())
        for _ in range(_UNLIMITED_NODES if group.max_count < 0 else group.max_count)
    ]
