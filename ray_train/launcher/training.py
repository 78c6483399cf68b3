"""Running a request on Ray Train's workers, and starting them again when one is lost."""

import os
import traceback
import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.train
import torch.distributed
from ray.exceptions import RayActorError
from ray.train import ControllerError, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from danlu.errors import DanluError
from ray_train.launcher.calls import Outbox, answering_part, run_call
from ray_train.launcher.pool import Pool, Share, grown, patience
from ray_train.launcher.protocol import furthest_step
from ray_train.launcher.request import Call

_ATTEMPTS = 4


@dataclass(frozen=True)
class Failures:
    """Only a later step clears the count. Time does not: a hang or a wait can take any amount."""

    in_a_row: int = 0
    furthest_step: int = 0

    def after(self, step: int) -> "Failures":
        """With one more, of an attempt that got as far as `step`."""
        if step > self.furthest_step:
            return Failures(1, step)
        return Failures(self.in_a_row + 1, self.furthest_step)

    @property
    def are_too_many(self) -> bool:
        return self.in_a_row >= _ATTEMPTS


def train(call: Call, pool: Pool, outbox: Outbox) -> Any:
    # Not left to Ray's own retries, which would repeat a failure that has been explained.
    failures, workers = Failures(), pool.compute.workers
    if not pool.may_grow:
        pool.require(workers)
    while True:
        # A lost GPU is waited for. Cores are shared out anew among the nodes that are left.
        pool = grown(pool, 1, workers if pool.compute.accelerator else 1, outbox.say, patience())
        failure: Exception | None = pool.shortfall(workers)
        if failure is None:
            try:
                return _fit(call, pool, outbox)
            except (TrainingFailedError, RayActorError) as error:  # the latter is the controller's
                failure = _unexplained_cause(error)
        failures = failures.after(furthest_step(outbox.replies))
        if failures.are_too_many:
            raise _last_word(failure, failures)
        if not isinstance(failure, DanluError):
            reason = str(failure).strip().partition("\n")[0]
            outbox.say(f"A training worker was lost; starting them again ({reason})")
        pool = answering_part(pool.now())


def _unexplained_cause(error: Exception) -> Exception:
    """A failure that a worker has explained is raised instead, since it would only come again."""
    causes: list[Exception] = list(getattr(error, "worker_failures", {}).values()) or [error]
    for cause in causes:
        if isinstance(cause, DanluError):
            raise cause
    return causes[0]


def _last_word(failure: Exception, failures: Failures) -> DanluError:
    if isinstance(failure, DanluError):  # the pool is short of workers
        return failure
    fix = "if memory ran out, lower pretrain.micro_batch_size or compute.workers"
    if isinstance(failure, ControllerError):
        fix = "the workers did not start: `ray status` on the head shows what holds the pool"
    trace = "".join(traceback.format_exception(failure)).strip()
    return DanluError(
        f"training failed {failures.in_a_row} times without getting past step "
        f"{failures.furthest_step:,}:\n{trace}",
        fix=f"{fix}; running again resumes from the last checkpoint",
    )


def scaling(workers: int, share: Share) -> ScalingConfig:
    return ScalingConfig(
        num_workers=workers,
        use_gpu=share.accelerator is not None,
        accelerator_type=share.accelerator,
        resources_per_worker={"CPU": share.cpus},
    )


def _fit(call: Call, pool: Pool, outbox: Outbox) -> Any:
    share, name = pool.worker_share(), uuid.uuid4().hex

    def work() -> Any:
        rank = ray.train.get_context().get_world_rank()
        return run_call(call, share.threads, outbox, rank)

    trainer = TorchTrainer(
        work,
        torch_config=torch_config(pool, outbox.replies.with_name(f"rendezvous-{name}")),
        scaling_config=scaling(pool.compute.workers, share),
        run_config=RunConfig(
            name=name,
            storage_path=str(outbox.replies.with_name("train")),  # no checkpoint goes there
            failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
        ),
    )
    return trainer.fit().return_value


def torch_config(pool: Pool, meeting_file: Path) -> TorchConfig:
    """On one machine they meet in a file: PyTorch's TCP store would listen on every interface,
    and ask the DNS server for its own name."""
    backend = "nccl" if pool.compute.accelerator else "gloo"
    if pool.compute.ray != "local":
        return _MeetOverNetwork(backend=backend)
    return _MeetInFile(backend=backend, init_method=f"file://{meeting_file}")


@dataclass
class _MeetOverNetwork(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        class NetworkBackend(super().backend_cls):  # type: ignore[misc]
            def on_start(self, worker_group: Any, config: TorchConfig) -> None:
                worker_group.execute(_use_rays_interface)
                super().on_start(worker_group, config)

        return NetworkBackend


def _use_rays_interface() -> None:
    """Gloo would take the address of the host's name, which on many systems is a loopback one."""
    address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


@dataclass
class _MeetInFile(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, config: TorchConfig) -> None:
        size = len(worker_group)
        joins = [
            worker_group.execute_single_async(rank, _join, config, rank, size)
            for rank in range(size)
        ]
        ray.get(joins)


def _join(config: TorchConfig, rank: int, size: int) -> None:
    torch.distributed.init_process_group(
        config.backend, config.init_method, timedelta(seconds=config.timeout_s), size, rank
    )
