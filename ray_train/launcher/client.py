"""The run's side of Ray: the same calls for a cluster on this machine and for a remote one."""

import itertools
import json
import math
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Protocol, Self

from danlu import machine, progress
from danlu.errors import DanluError
from danlu.io.store import Store
from danlu.processes import Child
from danlu.recipe.recipe import Compute
from ray_train.cards import local_cards
from ray_train.launcher.environment import local_environment
from ray_train.launcher.protocol import (
    Action,
    Check,
    CheckNode,
    CountLanes,
    Map,
    Order,
    PoolReport,
    Reply,
    Survey,
    Train,
    is_last,
    order_name,
    replies_name,
    result_of,
)
from ray_train.launcher.request import (
    Call,
    Emit,
    Event,
    Request,
    Result,
    TrainRequest,
    declared_types,
    from_json,
)


class _Cluster(Protocol):
    def replies(self, order: Order, work: str | None) -> Generator[Reply]:
        """Closing the generator before its last reply ends the work."""

    def close(self) -> None: ...


class Launcher:
    """Runs requests on Ray for a whole run, from any of its threads.

    `work` names what a call is for, so that a restarted run finds it still going on a remote
    cluster.
    """

    def __init__(self, compute: Compute) -> None:
        self.compute, self._lanes = compute, 1
        self._cluster: _Cluster
        if compute.ray == "local":
            self._cluster = LocalRay(gpus=compute.accelerator is not None)
        else:
            from ray_train.launcher.remote import RayJobs

            self._cluster = RayJobs(compute.ray)

    def map(
        self,
        requests: Sequence[Request[Result, Event]],
        on_event: Callable[[int, Event], None] | None = None,
        work: str | None = None,
    ) -> list[Result]:
        """Runs the requests in Ray tasks, side by side. Results keep their order, and `on_event`
        is told the index of the request with each event."""
        if not requests:
            return []
        result_types, event_types = zip(*map(declared_types, requests), strict=True)

        def relay(index: int, event: Any) -> None:
            if on_event:
                on_event(index, from_json(event, event_types[index]))

        results = self._ask(Map(calls=[*map(Call.of, requests)]), relay, work)
        return [*map(from_json, results, result_types)]

    def train(
        self, request: TrainRequest[Result, Event], on_event: Emit[Event], work: str | None = None
    ) -> Result:
        """Runs the request on every Ray Train worker. The result is rank 0's."""
        result_type, event_type = declared_types(request)

        def relay(_rank: int, event: Any) -> None:
            on_event(from_json(event, event_type))

        return from_json(self._ask(Train(call=Call.of(request)), relay, work), result_type)

    def check(self, workspace: Store) -> None:
        """Fails unless every node is fit to be a worker, and a fixed pool has enough of them."""
        ours = machine.versions(machine.RAY_LIBRARIES) if self.compute.ray != "local" else None
        gpu = self.compute.accelerator is not None
        self._ask(Check(call=Call.of(CheckNode(workspace=workspace.url, versions=ours, gpu=gpu))))

    def describe_pool(self, probe: str | None) -> PoolReport:
        """Describes every node that is up. `probe` is a file in the workspace for each to read."""
        return PoolReport(**self._ask(Survey(probe=probe)))

    def divide(self, most: int) -> int:
        """Shares the pool among as many training runs as it holds, and says how many."""
        self._lanes = 1
        self._lanes = min(most, self._ask(CountLanes(most=most)))
        return self._lanes

    def _ask(
        self,
        action: Action,
        relay: Callable[[int, Any], None] | None = None,
        work: str | None = None,
    ) -> Any:
        pool = self.compute.model_dump(include={"ray", "workers", "accelerator", "device"})
        order = Order(action=action, compute=Compute(**pool), lanes=self._lanes)
        with closing(self._cluster.replies(order, work)) as replies:
            for reply in replies:
                if "say" in reply:
                    progress.say(reply["say"])
                elif "event" in reply and relay:
                    relay(reply["index"], reply["event"])
        return result_of(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.close()


class LocalRay:
    """Making one starts the driver, without waiting for it."""

    def __init__(self, gpus: bool) -> None:
        # Told to Ray, which would count unlike cards too, and name all by the machine's first.
        cards = local_cards() if gpus else None
        self._cards = [cards.accelerator, str(cards.count)] if cards else []
        self._lock, self._closed = threading.Lock(), False
        self._start()

    def _start(self) -> None:
        self._driver: Child | None = Child(
            "Ray", "ray_train.launcher.driver", ["local", *self._cards], local_environment(), 0
        )
        self._numbers = itertools.count(1)

    def replies(self, order: Order, work: str | None) -> Generator[Reply]:
        with self._lock:
            if self._closed:
                raise DanluError("the run has ended")
            if self._driver and self._driver.status is not None:  # as it waited to be needed
                self._driver.close()
                self._driver = None
            if self._driver is None:
                self._start()
            driver, number = self._driver, next(self._numbers)
        assert driver is not None
        try:
            yield from _exchange(driver, number, order)
        except BaseException:
            self._end(driver)  # or the abandoned work would go on
            raise

    def _end(self, driver: Child | None) -> None:
        with self._lock:
            if driver and driver is self._driver:
                self._driver = None
                driver.close()

    def close(self) -> None:
        self._closed = True
        self._end(self._driver)


def _exchange(driver: Child, number: int, order: Order) -> Generator[Reply]:
    replies = driver.folder / replies_name(number)
    driver.require_alive()
    replies.touch()
    with replies.open("rb") as stream:
        Store(str(driver.folder)).write_json(order_name(number), order.model_dump())
        line = b""
        while True:
            line += driver.wait_for(lambda: stream.readline() or None, math.inf)
            if line.endswith(b"\n"):
                reply, line = json.loads(line), b""
                yield reply
                if is_last(reply):
                    return
