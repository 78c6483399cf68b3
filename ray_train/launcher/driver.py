"""The process that holds the connection to Ray, and answers a run's orders.

`python -m ray_train.launcher.driver local` starts Ray on this machine, and answers every order that
appears in its folder. `… job` is the entry point of a Ray job: it answers the one order in its
folder, and prints the replies to the job's log.
"""

import itertools
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray

from ray_train.launcher import calls
from ray_train.launcher.pool import ACCELERATOR_TYPE, Pool, awake, grown, patience
from ray_train.launcher.protocol import (
    HEARTBEAT_SECONDS,
    REPLY_MARK,
    Check,
    CountLanes,
    Map,
    Order,
    Reply,
    Survey,
    Train,
    append_reply,
    failure_reply,
    is_last,
    order_name,
    replies_name,
)
from ray_train.launcher.training import train

_OBJECT_STORE_BYTES = 100_000_000  # only small JSON values pass through it
_LONGEST_TEMP_FOLDER = 40  # Ray adds 65 characters, and a socket's path may have 107


def serve_locally(folder: Path, accelerator: str = "", gpus: str = "0") -> None:
    _use_private_home(folder / "home")
    ray.init(
        address="local",
        num_gpus=int(gpus) or None,
        resources={ACCELERATOR_TYPE + accelerator: 1} if int(gpus) else None,
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=_temp_folder(folder),
    )
    writer = calls.start_reply_writer()
    if not int(gpus):  # a GPU's tasks each have a new process
        calls.warm_up(int(ray.cluster_resources()["CPU"]))
    for number in itertools.count(1):
        order = folder / order_name(number)
        while not order.exists():
            time.sleep(0.05)
        _start_answering(order, calls.Outbox(writer, folder / replies_name(number)))


def _use_private_home(private: Path) -> None:
    """Ray probes cloud metadata addresses unless it finds a bootstrap file in the home folder.

    All else there, such as credentials and caches, links back to the user's own.
    """
    private.mkdir()
    (private / "ray_bootstrap_config.yaml").write_text("{}")
    (private / ".ray").mkdir()
    with suppress(OSError):  # a service's account may have no home
        for entry in Path.home().iterdir():
            if not (private / entry.name).exists():
                (private / entry.name).symlink_to(entry)
    os.environ["HOME"] = str(private)


def _temp_folder(folder: Path) -> str:
    if len(os.fsencode(folder)) <= _LONGEST_TEMP_FOLDER:
        return str(folder)
    return f"/proc/{os.getpid()}/cwd"  # the same folder, by a short name


def run_job(scratch: Path) -> bool:
    """Answers the job's order, and says whether it succeeded."""
    order = Path(shutil.copy(order_name(1), scratch))
    os.chdir(scratch)  # a node that joins on the same machine unpacks the job's folder anew
    ray.init(log_to_driver=False)
    replies = scratch / replies_name(1)
    replies.touch()
    _start_answering(order, calls.Outbox(calls.start_reply_writer(), replies))
    with replies.open() as stream:
        line, printed = "", time.monotonic()
        while True:
            line += stream.readline()
            if line.endswith("\n"):
                _print(line)
                if is_last(reply := json.loads(line)):
                    return "result" in reply
                line, printed = "", time.monotonic()
            elif time.monotonic() - printed > HEARTBEAT_SECONDS:
                _print("\n")
                printed = time.monotonic()
            else:
                time.sleep(0.1)


def _print(line: str) -> None:
    sys.stdout.write(REPLY_MARK + line)
    sys.stdout.flush()


def _start_answering(order: Path, outbox: calls.Outbox) -> None:
    def answer() -> None:
        try:
            reply: Reply = {"result": _carry_out(Order(**json.loads(order.read_bytes())), outbox)}
        except Exception as error:
            reply = failure_reply(error)
        append_reply(outbox.replies, reply)

    threading.Thread(target=answer, daemon=True).start()


def _carry_out(order: Order, outbox: calls.Outbox) -> Any:
    compute = order.compute
    pool = awake(Pool.of_cluster(compute, order.lanes), outbox.say)
    if not isinstance(order.action, Survey):
        pool.require(1)
    match order.action:
        case Survey(probe=probe):
            return calls.survey_nodes(probe, pool, outbox).model_dump()
        case CountLanes(most=most):
            if pool.may_grow and compute.accelerator:
                pool = grown(pool, most, compute.workers, outbox.say, patience())
            return pool.room_for_runs()
        case Check(call=call):
            return calls.check_nodes(call, pool, outbox)
        case Map(calls=each):
            return calls.map_tasks(each, pool, outbox)
        case Train(call=call):
            names_no_device = compute.accelerator is None and compute.device == "auto"
            if pool.accelerators and compute.ray != "local" and names_no_device:
                idle = " or ".join(pool.accelerators)
                outbox.say(
                    f"Training on the pool's CPUs; compute.accelerator can name its {idle} GPUs"
                )
            return train(call, pool, outbox)


if __name__ == "__main__":
    if sys.argv[1] == "local":
        serve_locally(Path.cwd(), *sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory(prefix="danlu-") as temporary:
            sys.exit(0 if run_job(Path(temporary)) else 1)
