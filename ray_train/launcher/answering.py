"""What a Ray driver does with a request, on either kind of cluster."""

import json
import threading
from pathlib import Path
from typing import Any

from danlu.recipe.compute import Compute
from ray_train.launcher import calls
from ray_train.launcher.growth import awake, grown, patience
from ray_train.launcher.pool import Pool
from ray_train.launcher.protocol import Json, append_reply, describe_failure


def start_answering(request: Path, outbox: calls.Outbox) -> None:
    def answer() -> None:
        try:
            reply = {"result": _result(json.loads(request.read_bytes()), outbox)}
        except Exception as error:
            reply = {"failure": describe_failure(error)}
        append_reply(outbox.replies, reply)

    threading.Thread(target=answer, daemon=True).start()


def _result(request: Json, outbox: calls.Outbox) -> Any:
    compute = Compute(**request["compute"])
    pool = awake(Pool.of_cluster(compute, request["lanes"]), outbox.say)
    if request["do"] == "survey":
        return calls.survey_nodes(request["function"], request["payload"], pool, outbox)
    pool.require(1)
    match request["do"]:
        case "count_lanes":
            if pool.may_grow and compute.accelerator:
                pool = grown(pool, request["most"], compute.workers, outbox.say, patience())
            return pool.room_for_runs()
        case "check":
            return calls.check_nodes(request["payload"], pool, outbox)
        case "map":
            return calls.map_tasks(request["function"], request["payloads"], pool, outbox)
    from ray_train.launcher.training import train  # Ray Train takes seconds to import

    if pool.accelerators and compute.ray != "local" and _names_no_device(compute):
        idle = " or ".join(pool.accelerators)
        outbox.say(f"Training on the pool's CPUs; compute.accelerator can name its {idle} GPUs")
    return train(request["function"], request["payload"], pool, outbox)


def _names_no_device(compute: Compute) -> bool:
    return compute.accelerator is None and compute.device == "auto"
