"""The run's side of Ray: the same calls for a cluster on this machine and for a remote one."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Protocol, Self

from danlu import machine, progress
from danlu.recipe.compute import Compute
from danlu.workspace import Store
from ray_train.launcher.local import LocalRay
from ray_train.launcher.protocol import Emit, Json, restore_failure

OnEvent = Callable[[int, Json], None]


class Cluster(Protocol):
    def replies(self, request: Json, work: str | None) -> Generator[Json]:
        """Closing the generator before its last reply ends the work."""

    def close(self) -> None: ...


class Launcher:
    """Serves a whole run, from any of its threads.

    A function is named `package.module:name` and called as `name(payload, emit)`. Its payload,
    its result and the events that it emits are JSON objects. `work` names what a call is for, so
    that a restarted run finds it still going on a remote cluster.
    """

    def __init__(self, compute: Compute) -> None:
        self.compute, self._lanes = compute, 1
        self._cluster: Cluster
        if compute.ray == "local":
            self._cluster = LocalRay(gpus=compute.accelerator is not None)
        else:
            from ray_train.launcher.remote import RayJobs

            self._cluster = RayJobs(compute.ray)

    def check(self, workspace: Store) -> None:
        """Fails unless every node is fit to be a worker, and a fixed pool has enough of them."""
        ours = machine.versions(machine.RAY_LIBRARIES) if self.compute.ray != "local" else None
        self._ask({"do": "check", "payload": {"workspace": workspace.url, "versions": ours}})

    def survey(self, function: str, payload: Json) -> Json:
        """`nodes` has a function's result on each node, `supply` what is up, and `shortfall`
        what the pool lacks."""
        return dict(self._ask({"do": "survey", "function": function, "payload": payload}))

    def divide(self, most: int) -> int:
        """Shares the pool among as many training runs as it holds, and says how many."""
        self._lanes = 1
        self._lanes = min(most, self._ask({"do": "count_lanes", "most": most}))
        return self._lanes

    def map(
        self,
        function: str,
        payloads: Sequence[Json],
        on_event: OnEvent | None = None,
        work: str | None = None,
    ) -> list[Json]:
        """Calls a function on each payload, in Ray tasks side by side. Results keep their order."""
        if not payloads:
            return []
        request = {"do": "map", "function": function, "payloads": list(payloads)}
        return list(self._ask(request, on_event, work))

    def train(self, function: str, payload: Json, on_event: Emit, work: str | None = None) -> Json:
        """Calls a function on every Ray Train worker of one process group; the result is rank 0's.

        If a worker is lost, all are started again, so the function must resume by itself.
        """
        request = {"do": "train", "function": function, "payload": payload}
        return dict(self._ask(request, lambda _rank, event: on_event(event), work))

    def _ask(self, request: Json, on_event: OnEvent | None = None, work: str | None = None) -> Any:
        pool = self.compute.model_dump(include={"ray", "workers", "accelerator", "device"})
        request = request | {"compute": pool, "lanes": self._lanes}
        with closing(self._cluster.replies(request, work)) as replies:
            for reply in replies:
                if "event" in reply and reply["index"] is None:
                    progress.say(reply["event"]["say"])
                elif "event" in reply and on_event:
                    on_event(reply["index"], reply["event"])
        if "failure" in reply:
            raise restore_failure(reply["failure"])
        return reply["result"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.close()
