"""The time and memory of training, from its arithmetic and one all-reduce an update."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from danlu.recipe import Recipe
from danlu.recipe.compute import Compute
from tasks.devices import choose_devices
from tasks.engines import usable_cores
from tasks.model.settings import ModelSettings


class Card(NamedTuple):
    flops: float  # the maker's peak for 16-bit matrices
    gigabytes: float


_CARDS = {
    "T4": Card(65e12, 16),
    "V100": Card(125e12, 32),
    "L4": Card(121e12, 24),
    "A10G": Card(70e12, 24),
    "L40S": Card(362e12, 48),
    "A100": Card(312e12, 40),
    "H100": Card(989e12, 80),
    "H200": Card(989e12, 141),
}
_GPU_UTILISATION, _GPU_FULL_WIDTH = 0.35, 768  # a narrower model is slower in proportion
_CORE_FLOPS, _CORE_FULL_WIDTH = 1.2e11, 256
_GPUS_A_NODE, _WITHIN_NODE_BYTES = 8, 60e9
_NETWORK_EFFICIENCY, _HOP_SECONDS = 0.7, 100e-6
_STATE_BYTES = 18  # a parameter: weight, gradient and Adam's two in fp32, and a 16-bit copy
_RESERVED_BYTES = 2e9  # CUDA's context, NCCL's buffers and fragments
START_SECONDS = 25


@dataclass(frozen=True)
class TrainingCost:
    steps: int
    compute_seconds: float  # of an update
    all_reduce_seconds: float
    micro_batch_size: int | None  # on a GPU; 0 if not even one sequence fits
    gpu_bytes: float | None

    @property
    def seconds(self) -> float:
        return self.steps * (self.compute_seconds + self.all_reduce_seconds)


def training_cost(settings: ModelSettings, steps: int, recipe: Recipe) -> TrainingCost:
    compute, length = choose_devices(recipe).compute, settings.sequence_length
    sequences = math.ceil(settings.batch_size / compute.workers)  # the slowest worker's
    flops = sequences * length * settings.flops_per_token()
    if recipe.pretrain.activation_checkpointing:
        flops *= 4 / 3
    seconds = flops / worker_speed(settings.shape.hidden_size, compute)
    exchange = _all_reduce_seconds(4 * settings.shape.parameters, compute)
    if not compute.accelerator:
        return TrainingCost(steps, seconds, exchange, None, None)
    fixed = _RESERVED_BYTES + _STATE_BYTES * settings.shape.parameters
    each = length * _activation_bytes(settings, recipe.pretrain.activation_checkpointing)
    fitting = max(0, int((card_of(compute).gigabytes * 1e9 - fixed) // each))
    micro = min(sequences, recipe.pretrain.micro_batch_size or fitting)
    return TrainingCost(steps, seconds, exchange, micro, fixed + max(1, micro) * each)


def card_of(compute: Compute) -> Card:
    """One that is not listed counts as a V100."""
    return _CARDS.get(str(compute.accelerator).partition("-")[0], _CARDS["V100"])


def worker_speed(width: int, compute: Compute) -> float:
    """In FLOP/s. A remote pool of CPUs is taken to have as many cores as this machine."""
    if compute.accelerator:
        return card_of(compute).flops * _GPU_UTILISATION * min(1, width / _GPU_FULL_WIDTH)
    return _CORE_FLOPS * min(1, width / _CORE_FULL_WIDTH) * usable_cores() / compute.workers


def _all_reduce_seconds(size: float, compute: Compute) -> float:
    """Each byte goes out and comes back, over the slowest link."""
    workers = compute.workers
    is_one_node = compute.ray == "local" or (bool(compute.accelerator) and workers <= _GPUS_A_NODE)
    speed = _NETWORK_EFFICIENCY * compute.network_gbps * 1e9 / 8
    if is_one_node:
        speed = _WITHIN_NODE_BYTES if compute.accelerator else 2e9
    return 2 * (workers - 1) / workers * size / speed + 2 * math.log2(workers) * _HOP_SECONDS


def _activation_bytes(settings: ModelSettings, checkpointed: bool) -> float:
    """A token. Attention is taken to be fused, so that its matrix is never stored."""
    shape = settings.shape
    layers = shape.layers + 1.5 * shape.decoder_layers  # which attend twice
    one = 28 * shape.hidden_size + 4 * shape.feed_forward_size
    hidden = 4 * shape.hidden_size * layers + one if checkpointed else one * layers
    scored = {"mass": 0.5, "bart": 1}.get(settings.method, 0.15)
    return hidden + 10 * scored * shape.vocab_size
