"""The time and memory of training, from its arithmetic and its all-reduce."""

import math
from dataclasses import dataclass

from danlu.recipe import Recipe
from danlu.recipe.recipe import Compute
from ray_train.cards import DATA_SHEETS, DataSheet, data_sheet
from ray_train.pretrain.job import MICRO_BATCH_TOKENS, transfer_precision
from tasks.engines import usable_cores
from tasks.engines.devices import choose_devices
from tasks.model.settings import ModelSettings

_GPU_UTILISATION, _GPU_FULL_WIDTH = 0.35, 768  # a narrower model is slower in proportion
_CORE_FLOPS, _CORE_FULL_WIDTH = 1.2e11, 256  # fitted to the nominal FLOPs of a token
_GPUS_A_NODE, _CPU_LINK_BYTES = 8, 2e9
_LINK_EFFICIENCY, _NETWORK_EFFICIENCY, _HOP_SECONDS = 0.4, 0.7, 100e-6
_BACKWARD_SHARE = 2 / 3
_STATE_BYTES = 20  # a parameter: weight, gradient and Adam's two in fp32, and two 16-bit copies
_RESERVED_BYTES = 2e9  # CUDA's context, NCCL's buffers and fragments
START_SECONDS = 25


@dataclass(frozen=True)
class TrainingCost:
    steps: int
    compute_seconds: float  # of an update
    all_reduce_seconds: float  # what the backward pass does not hide
    micro_batch_size: int | None  # on a GPU; 0 if not even one sequence fits
    gpu_bytes: float | None

    @property
    def seconds(self) -> float:
        return self.steps * (self.compute_seconds + self.all_reduce_seconds)


def training_cost(settings: ModelSettings, steps: int, recipe: Recipe) -> TrainingCost:
    compute, checkpointed = choose_devices(recipe).compute, recipe.pretrain.activation_checkpointing
    sequences = math.ceil(settings.batch_size / compute.workers)  # the slowest worker's
    flops = settings.sequence_length * settings.flops_per_token()
    micro = gpu_bytes = None
    if compute.accelerator:
        architecture = settings.architecture
        rows, targets = (share * settings.sequence_length for share in settings.workload)
        flops = architecture.gpu_flops(rows, targets)
        each = architecture.activation_bytes(rows, targets, checkpointed)
        fixed = _RESERVED_BYTES + _STATE_BYTES * architecture.parameters
        fitting = max(0, int((card_of(compute).gigabytes * 1e9 - fixed) // each))
        most = min(fitting, max(1, MICRO_BATCH_TOKENS["cuda"] // settings.sequence_length))
        micro = min(sequences, recipe.pretrain.micro_batch_size or most)
        gpu_bytes = fixed + max(1, micro) * each
    seconds = (
        flops * (4 / 3 if checkpointed else 1) / worker_speed(settings.shape.hidden_size, compute)
    )
    exposed = _all_reduce_seconds(settings, compute, _BACKWARD_SHARE * (micro or 1) * seconds)
    return TrainingCost(steps, sequences * seconds, exposed, micro, gpu_bytes)


def card_of(compute: Compute) -> DataSheet:
    """A card that is not listed counts as a V100."""
    return data_sheet(str(compute.accelerator)) or DATA_SHEETS["V100"]


def worker_speed(width: int, compute: Compute) -> float:
    """A worker's FLOP/s. A remote pool of CPUs is taken to have as many cores as this machine."""
    if compute.accelerator:
        return card_of(compute).flops * _GPU_UTILISATION * min(1, width / _GPU_FULL_WIDTH)
    return _CORE_FLOPS * min(1, width / _CORE_FULL_WIDTH) * usable_cores() / compute.workers


def _all_reduce_seconds(settings: ModelSettings, compute: Compute, last_backward: float) -> float:
    """Each byte goes out and comes back over the slowest link. The blocks' go during the pass."""
    workers, shape, card = compute.workers, settings.shape, card_of(compute)
    speed = _LINK_EFFICIENCY * card.link_bytes if compute.accelerator else _CPU_LINK_BYTES
    if compute.ray != "local" and not (compute.accelerator and workers <= _GPUS_A_NODE):
        speed = min(speed, _NETWORK_EFFICIENCY * compute.network_gbps * 1e9 / 8)
    automatic = "fp32" if not compute.accelerator else "bf16" if card.has_bf16 else "fp16"
    precision = automatic if settings.precision == "auto" else settings.precision
    width = 4 if transfer_precision(precision, workers) == "fp32" else 2
    each = 2 * (workers - 1) / workers * width / speed
    embeddings = shape.vocab_size * shape.hidden_size
    blocks = max(0, each * (settings.architecture.parameters - embeddings) - last_backward)
    return blocks + each * embeddings + 2 * math.log2(workers) * _HOP_SECONDS


def describe_run(settings: ModelSettings, steps: int, recipe: Recipe) -> str:
    return (
        f"{settings.shape.outline}, {steps:,} steps of {settings.batch_size:,} × "
        f"{settings.sequence_length} tokens, "
        f"about {duration(training_cost(settings, steps, recipe).seconds)}"
    )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
