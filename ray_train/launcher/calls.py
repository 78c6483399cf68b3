"""Calling named functions in Ray tasks, and carrying their events back to the driver's node."""

import json
import os
import pkgutil
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, TaskUnschedulableError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danlu.errors import DanluError, PassingError
from ray_train.launcher.growth import grown, patience
from ray_train.launcher.pool import Pool, Share
from ray_train.launcher.protocol import Json, append_reply, describe_failure, restore_failure

_CHECK_SECONDS = 180
_RETRIES = 2  # of a task whose process or node was lost


class _Postman:
    def deliver(self, replies: Path, reply: Json) -> None:
        append_reply(replies, reply)


def start_postman() -> Any:
    beside_driver = _on_node(ray.get_runtime_context().get_node_id())
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
    return ray.remote(scheduling_strategy=beside_driver, **options)(_Postman).remote()


@dataclass(frozen=True)
class Outbox:
    """Where the events of one request go. It works from any node."""

    postman: Any
    replies: Path

    def send(self, index: int | None, event: Json) -> None:
        # Waits, so that no event can arrive after the request's result.
        ray.get(self.postman.deliver.remote(self.replies, {"index": index, "event": event}))

    def say(self, message: str) -> None:
        self.send(None, {"say": message})


def call(function: str, payload: Json, threads: int, outbox: Outbox, index: int) -> Json:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    target = pkgutil.resolve_name(function)
    if torch := sys.modules.get("torch"):  # a reused process has read the variable already
        torch.set_num_threads(threads)
    return dict(json.loads(json.dumps(target(payload, partial(outbox.send, index)))))


def _call_in_task(*arguments: Any) -> Json:
    try:
        return {"result": call(*arguments)}
    except Exception as error:
        return {"failure": describe_failure(error)}


def _task(share: Share) -> Any:
    # A process stays bound to the first GPU that it is given, so only CPU ones are used again.
    gpu = {"num_gpus": 1, "accelerator_type": share.accelerator, "max_calls": 1}
    options = gpu if share.accelerator else {}
    return ray.remote(num_cpus=share.cpus, max_retries=_RETRIES, **options)(_call_in_task)


def map_tasks(function: str, payloads: list[Json], pool: Pool, outbox: Outbox) -> list[Json]:
    """The results in order. The first failure cancels the rest."""
    share = pool.task_share(len(payloads))
    task = _task(share)
    tasks = pending = [
        task.remote(function, each, share.threads, outbox, n) for n, each in enumerate(payloads)
    ]
    try:
        while pending:
            done, pending = ray.wait(pending, timeout=_CHECK_SECONDS)
            if done:
                _result_of(done[0])
            else:  # Ray would wait for ever if every node has gone
                grown(pool.now(), 1, 1, outbox.say, 2 * patience()).require(1)
    finally:
        for each in pending:
            ray.cancel(each, force=True)
    return [*map(_result_of, tasks)]


def check_nodes(payload: Json, pool: Pool, outbox: Outbox) -> list[Json]:
    """A pool that may grow is not asked for all its workers, since training may be a day away."""
    if not pool.may_grow:
        pool.require(pool.compute.workers)
    payloads = dict.fromkeys(pool.suitable, payload | {"gpu": bool(pool.compute.accelerator)})
    return _visit("ray_train.preflight:check_node", payloads, pool, outbox)


def answering_part(pool: Pool) -> Pool:
    """Ray counts a lost node as alive for up to a minute."""
    if len(pool.nodes) == 1:
        return pool
    ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    pings = {ping.options(scheduling_strategy=_on_node(node)).remote(): node for node in pool.nodes}
    answered, _ = ray.wait(list(pings), num_returns=len(pings), timeout=_CHECK_SECONDS)
    alive = set()
    for answer in answered:
        with suppress(RayError):
            ray.get(answer)
            alive.add(pings[answer])
    return replace(pool, nodes={node: has for node, has in pool.nodes.items() if node in alive})


def survey_nodes(function: str, payload: Json, pool: Pool, outbox: Outbox) -> Json:
    payloads = {node: payload | {"trains": node in pool.suitable} for node in pool.nodes}
    shortfall = pool.shortfall(1 if pool.may_grow else pool.compute.workers)
    supply = f"it has {pool.describe(pool.places)}"
    if pool.shortfall(pool.compute.workers):
        supply += f", and must grow to {pool.compute.workers} for training, which was not tried"
    return {
        "nodes": _visit(function, payloads, pool, outbox),
        "supply": supply,
        "shortfall": shortfall and describe_failure(shortfall),
    }


def _visit(function: str, payloads: dict[str, Json], pool: Pool, outbox: Outbox) -> list[Json]:
    """On each node, by a task that needs no resources, so that a busy one answers at once."""
    options = {"max_calls": 1} if pool.compute.accelerator else {}
    task = ray.remote(num_cpus=0, **options)(_call_in_task)
    visits = [
        task.options(scheduling_strategy=_on_node(node)).remote(function, payload, 1, outbox, 0)
        for node, payload in payloads.items()
    ]
    done, late = ray.wait(visits, num_returns=len(visits), timeout=_CHECK_SECONDS)
    for visit in late:
        ray.cancel(visit, force=True)
    results = []
    for visit in done:
        with suppress(TaskUnschedulableError):  # an autoscaler has just ended the node
            results.append(_result_of(visit))
    if late:
        fix = "check that it reaches the workspace"
        raise PassingError(f"a Ray node did not answer in {_CHECK_SECONDS} s", fix=fix)
    return results


def _result_of(task: Any) -> Json:
    try:
        reply = ray.get(task)
    except (OutOfMemoryError, WorkerCrashedError) as error:
        fix = "it probably ran out of memory: choose a smaller model or batch"
        raise DanluError("a Ray worker died repeatedly on one task", fix=fix) from error
    if "failure" in reply:
        raise restore_failure(reply["failure"])
    return dict(reply["result"])


def _on_node(node: str) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=False)
