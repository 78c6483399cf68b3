"""Running requests in Ray tasks, and carrying their events back to the driver's node."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, TaskUnschedulableError, WorkerCrashedError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from danlu.errors import DanluError, RetryableError
from ray_train.launcher.pool import Pool, Share, grown, patience
from ray_train.launcher.protocol import (
    DescribeNode,
    Failure,
    PoolReport,
    Reply,
    append_reply,
    failure_reply,
    result_of,
)
from ray_train.launcher.request import Call, TrainRequest, declared_types, to_json

_CHECK_SECONDS = 180
_RETRIES = 2  # of a task whose process or node was lost
_NEEDED_BY_JOBS = (
    "ray_train.pretrain.trainer",
    "ray_train.finetune.loop",
    "transformers.modeling_utils",
)


@dataclass
class WorkersLostError(Exception):
    """One attempt at training has ended early."""

    causes: list[Exception]
    never_started: bool = False


class _ReplyWriter:
    def append(self, replies: Path, reply: Reply) -> None:
        append_reply(replies, reply)


def start_reply_writer() -> Any:
    """An actor beside the driver, through which any node can write to the driver's files."""
    beside_driver = _on_node(ray.get_runtime_context().get_node_id())
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
    return ray.remote(scheduling_strategy=beside_driver, **options)(_ReplyWriter).remote()


@dataclass(frozen=True)
class Outbox:
    """Where the events of one order go. It works from any node."""

    writer: Any
    replies: Path

    def send(self, reply: Reply) -> None:
        # Waits, so that no event can arrive after the order's result.
        ray.get(self.writer.append.remote(self.replies, reply))

    def say(self, message: str) -> None:
        self.send({"say": message})


def run_call(call: Call, threads: int, outbox: Outbox, index: int) -> Any:
    """Runs a request in this process, and gives its result as JSON."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    if torch := sys.modules.get("torch"):  # it has read the variable already
        torch.set_num_threads(threads)
    request = call.request()
    result_type, event_type = declared_types(request)

    def emit(event: Any) -> None:
        step = request.step_of(event) if isinstance(request, TrainRequest) else 0
        outbox.send({"event": to_json(event, event_type), "index": index, "step": step})

    return to_json(request.run(emit), result_type)


def _call_in_task(*arguments: Any) -> Reply:
    try:
        return {"result": run_call(*arguments)}
    except Exception as error:
        return failure_reply(error)


def as_task(function: Callable[..., Any], share: Share, retries: int = _RETRIES) -> Any:
    # A process stays bound to the first GPU that it is given, so only CPU ones are used again.
    gpu = {"num_gpus": 1, "accelerator_type": share.accelerator, "max_calls": 1}
    options = gpu if share.accelerator else {}
    return ray.remote(num_cpus=share.cpus, max_retries=retries, **options)(function)


def warm_up(cores: int) -> None:
    """Has a worker import what every job needs. Ray gives the next task to the same process."""
    with suppress(RayError):  # the job itself will meet the fault, and tell of it
        ray.get(as_task(_import_libraries, Share(cores, None)).remote())


def _import_libraries() -> None:
    gc.disable()  # looking for cycles would take a fifth of the time
    try:
        for module in _NEEDED_BY_JOBS:
            import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def map_tasks(calls: list[Call], pool: Pool, outbox: Outbox) -> list[Any]:
    """The results in order. The first failure cancels the rest."""
    share = pool.task_share(len(calls))
    task = as_task(_call_in_task, share)
    tasks = pending = [task.remote(call, share.threads, outbox, n) for n, call in enumerate(calls)]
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


def check_nodes(call: Call, pool: Pool, outbox: Outbox) -> None:
    """A pool that may grow is not asked for all its workers, since training may be a day away."""
    if not pool.may_grow:
        pool.require(pool.compute.workers)
    _visit(dict.fromkeys(pool.suitable, call), pool, outbox)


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


def survey_nodes(probe: str | None, pool: Pool, outbox: Outbox) -> PoolReport:
    with_gpu = pool.suitable if pool.compute.accelerator else {}
    calls = {node: Call.of(DescribeNode(probe=probe, gpu=node in with_gpu)) for node in pool.nodes}
    shortfall = pool.shortfall(1 if pool.may_grow else pool.compute.workers)
    supply = f"it has {pool.describe(pool.places)}"
    if pool.shortfall(pool.compute.workers):
        supply += f", and must grow to {pool.compute.workers} for training, which was not tried"
    lack = Failure.of(shortfall) if shortfall else None
    return PoolReport(nodes=_visit(calls, pool, outbox), supply=supply, shortfall=lack)


def _visit(calls: dict[str, Call], pool: Pool, outbox: Outbox) -> list[Any]:
    """On each node, by a task that needs no resources, so that a busy one answers at once."""
    options = {"max_calls": 1} if pool.compute.accelerator else {}
    task = ray.remote(num_cpus=0, **options)(_call_in_task)
    visits = [
        task.options(scheduling_strategy=_on_node(node)).remote(call, 1, outbox, 0)
        for node, call in calls.items()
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
        raise RetryableError(f"a Ray node did not answer in {_CHECK_SECONDS} s", fix=fix)
    return results


def _result_of(task: Any) -> Any:
    try:
        return result_of(ray.get(task))
    except (OutOfMemoryError, WorkerCrashedError) as error:
        fix = "it probably ran out of memory: choose a smaller model or batch"
        raise DanluError("a Ray worker died repeatedly on one task", fix=fix) from error


def _on_node(node: str) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=False)
