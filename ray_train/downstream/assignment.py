"""The Ray task that runs one job of an evaluation, and what the job is given."""

import gc
import pkgutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from danlu.datasets.examples import Example
from danlu.formats.model import FOLDER
from danlu.io.store import Checksum, Store
from danlu.storage.node_cache import local_folder
from ray_train.downstream.overflow import PrecisionError
from ray_train.hardware import Hardware, keep_freed_memory, select_hardware
from ray_train.launcher import Emit, Json

_SECONDS_BETWEEN_REPORTS = 1


@dataclass(frozen=True)
class Assignment:
    model: Path  # a Hugging Face folder on this node
    train: list[Example]
    asked: list[Example]  # to be predicted, so without their targets
    facts: dict[str, Any]  # of the data set
    settings: dict[str, Any]
    hardware: Hardware
    report: Callable[[float], None]  # takes the share that is done


def run_job(payload: Json, emit: Emit) -> Json:
    """Stores the job's result itself, so that it outlasts a failure of any other job."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    keep_freed_memory()
    settings, data = payload["settings"], Store(payload["work"]).read_json(payload["data"])
    files = {path: Checksum(**checksum) for path, checksum in payload["files"].items()}
    with local_folder(Store(payload["model"]), files, FOLDER) as model:
        assignment = Assignment(
            model=model,
            train=[Example("", *row) for row in data["train"]],
            asked=[Example("", text, pair, None) for text, pair in data["asked"]],
            facts=data["facts"],
            settings=settings,
            hardware=select_hardware(payload["gpu"], settings.get("precision", "auto")),
            report=reporter(emit),
        )
        function = pkgutil.resolve_name(payload["function"])
        Store(payload["cache"]).write_json(payload["result"], carry_out(function, assignment))
    emit({"done": 1})
    return {}


def carry_out(function: Callable[[Assignment], Json], assignment: Assignment) -> Json:
    """On a GPU without bf16, `auto` is fp16 for the models that fit in it, and else fp32."""
    torch.manual_seed(assignment.settings.get("seed", 0))
    try:
        return function(assignment)
    except PrecisionError:
        if assignment.settings.get("precision", "auto") != "auto":
            raise
    gc.collect()  # the first attempt's model, which its own hook keeps alive
    in_fp32 = replace(assignment, hardware=replace(assignment.hardware, precision="fp32"))
    result = carry_out(function, in_fp32)
    return result | {"details": result.get("details", {}) | {"precision": "fp32"}}


def reporter(emit: Emit) -> Callable[[float], None]:
    last = 0.0

    def report(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            emit({"done": done})

    return report
