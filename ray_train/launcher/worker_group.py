"""Ray Train's workers: starting them for one attempt, and how they find each other."""

import os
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

from ray_train.launcher.calls import Outbox, WorkersLostError, run_call
from ray_train.launcher.pool import Pool, Share
from ray_train.launcher.request import Call


def scaling(workers: int, share: Share) -> ScalingConfig:
    return ScalingConfig(
        num_workers=workers,
        use_gpu=share.accelerator is not None,
        accelerator_type=share.accelerator,
        resources_per_worker={"CPU": share.cpus},
    )


def fit(call: Call, pool: Pool, outbox: Outbox) -> Any:
    share, name = pool.worker_share(), uuid.uuid4().hex

    def work() -> Any:
        rank = ray.train.get_context().get_world_rank()
        return run_call(call, share.threads, outbox, rank)

    trainer = TorchTrainer(
        work,
        torch_config=_torch_config(pool, outbox.replies.with_name(f"rendezvous-{name}")),
        scaling_config=scaling(pool.compute.workers, share),
        run_config=RunConfig(
            name=name,
            storage_path=str(outbox.replies.with_name("train")),  # no checkpoint goes there
            failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
        ),
    )
    try:
        return trainer.fit().return_value
    except (TrainingFailedError, RayActorError) as error:  # the latter is the controller's
        causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        raise WorkersLostError(causes, isinstance(error, ControllerError)) from None


def _torch_config(pool: Pool, meeting_file: Path) -> TorchConfig:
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
