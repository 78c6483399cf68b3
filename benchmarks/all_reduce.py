"""A training step over a slow link, beside PyTorch's DistributedDataParallel.

Two workers, with a core each, sit in network namespaces that a throttled link joins. They compute
in fp32, whatever they send. It needs root and iproute2.
"""

import argparse
import ctypes
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

from benchmarks.timing import print_table
from benchmarks.trainer_jobs import make_job, random_text
from ray_train.architectures.layers import operations
from ray_train.data.batch import Batch
from ray_train.hardware import keep_freed_memory, select_hardware
from ray_train.pretrain import distributed
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.job import TrainingJob
from ray_train.pretrain.learner import Learner
from ray_train.pretrain.trainer import BatchLoader

_CLONE_NEWNET, _LINK = 0x40000000, "slow"
_WARM_UP = 2  # DistributedDataParallel rebuilds its buckets in the second step

Step = Callable[[int, list[Batch], list[Batch]], object]


def _parts(job: TrainingJob) -> tuple[Any, Any]:
    objective = job.make_method()
    model = objective.model(job.shape, job.dropout)
    model.init_weights(0)
    return model, objective


def ours(job: TrainingJob, transfer: str, overlapped: bool = True) -> Step:
    with patch.object(distributed, "transfer_precision", lambda *_: transfer):
        learner = Learner(*_parts(job), job.optimisation, select_hardware(gpu=False), 0)
    if not overlapped:
        learner.reducer.overlap = lambda: None  # type: ignore[method-assign]
    return lambda step, batches, following: learner.update(step, batches, 1, following)


def ddp(job: TrainingJob, transfer: str) -> Step:
    """Around the same model, with gradients as views of its buckets and fused AdamW."""
    model, _ = _parts(job)
    model.forward = model.loss
    wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def compress(state: Any, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        return bf16_compress_hook(state, bucket)  # under its own name it is refused for Gloo

    if transfer == "bf16":
        wrapped.register_comm_hook(None, compress)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step(_: int, batches: list[Batch], __: list[Batch]) -> None:
        [batch] = batches
        optimizer.zero_grad(set_to_none=False)
        (wrapped(batch) / batch.targets).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()

    return step


_WAYS: dict[str, Callable[[TrainingJob], Step]] = {
    "DDP, fp32": partial(ddp, transfer="fp32"),
    "Danlu, fp32, after the backward pass": partial(ours, transfer="fp32", overlapped=False),
    "Danlu, fp32": partial(ours, transfer="fp32"),
    "DDP, bf16": partial(ddp, transfer="bf16"),
    "Danlu, bf16": partial(ours, transfer="bf16"),
}


def _rows(job: TrainingJob) -> Iterator[list[object]]:
    size, steps = job.optimisation.batch_size, job.optimisation.steps
    feed = BatchLoader(job.text, _parts(job)[1], size, ProcessGroup.current(torch.device("cpu")))
    batches, peers = list(feed.batches(range(steps + 1), size)), {}
    for name, way in _WAYS.items():
        step, seconds = way(job), []
        for number in range(steps):
            started = time.perf_counter()
            step(number, batches[number], batches[number + 1])
            seconds.append(time.perf_counter() - started)
        del step
        median = statistics.median(seconds[_WARM_UP:])
        yield [name, median, f"{peers.setdefault('bf16' in name, median) / median:.2f}×"]


def _work(rank: int, job: TrainingJob, megabits: int, folder: str, ready: Barrier) -> None:
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        ready.abort()
        raise SystemExit("This benchmark needs root.")
    ready.wait()
    ready.wait()  # for the link
    _run(f"ip address add 10.78.0.{rank + 1}/24 dev {_LINK}")
    _run(f"ip link set {_LINK} up")
    _run(f"tc qdisc add dev {_LINK} root tbf rate {megabits}mbit burst 1mb latency 50ms")
    os.environ["GLOO_SOCKET_IFNAME"] = _LINK
    torch.set_num_threads(1)
    keep_freed_memory()
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    # Without the CPU's own kernels, whose sparse gradients DistributedDataParallel cannot take.
    with patch.object(operations, "is_cpu_fp32", lambda _: False):
        rows = list(_rows(job))
    dist.destroy_process_group()
    if rank == 0:
        batch = f"{job.optimisation.batch_size} × {job.text.sequence_length} tokens"
        title = f"{job.shape.outline}, {batch}, over {megabits:,} Mbit/s"
        print_table(title, ["All-reduce", "Seconds a step", "Speed beside DDP's"], rows)


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabits", type=int, default=1000)
    parser.add_argument("--size", default="base")
    parser.add_argument("--steps", type=int, default=5)
    given, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        job = make_job(random_text(Path(folder), 128), given.size, 16, _WARM_UP + given.steps)
        shared = job, given.megabits, folder, (ready := spawn.Barrier(3))
        first, second = (spawn.Process(target=_work, args=(rank, *shared)) for rank in (0, 1))
        first.start()
        second.start()
        ready.wait()
        _run(f"ip link add {_LINK} netns {first.pid} type veth peer {_LINK} netns {second.pid}")
        ready.wait()
        first.join()
        second.join()
    raise SystemExit(first.exitcode or second.exitcode)


if __name__ == "__main__":
    main()
