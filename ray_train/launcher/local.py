"""Ray on this machine. Its driver is a child process, because `ray.init` takes over signals."""

import itertools
import json
import math
import threading
from collections.abc import Generator

from danlu.errors import DanluError
from danlu.io.store import Store
from danlu.processes import Child
from ray_train.cards import local_cards
from ray_train.launcher.environment import local_environment
from ray_train.launcher.protocol import Order, Reply, is_last, order_name, replies_name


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
