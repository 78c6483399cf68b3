"""Asking an autoscaler for nodes, and waiting for them.

Ray has no public word on how far a pool may grow, so the only way to know is to ask.
"""

import os
import time
from collections.abc import Callable

from ray.util import placement_group, remove_placement_group

from ray_train.launcher.environment import START_TIMEOUT
from ray_train.launcher.pool import ACCELERATOR_TYPE, Pool, Resources

Say = Callable[[str], None]

_SETTLING_SHARE = 0.1  # of the wait: nodes that are asked for together come up together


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
