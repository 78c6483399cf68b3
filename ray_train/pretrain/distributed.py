"""What the workers of a run do together: small collectives, and adding up their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
import torch.distributed as dist
from torch import Tensor

from ray_train.architectures.layers.models import Model
from ray_train.hardware import DTYPES
from ray_train.pretrain.job import transfer_precision
from ray_train.pretrain.optimizer import FlatAdamW

_BUCKET_ELEMENTS = 2**20  # at least: a smaller message spends its time on latency


@dataclass(frozen=True)
class ProcessGroup:
    """The workers of a run. A lone process is a group of one."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls, device: torch.device) -> Self:
        if not dist.is_initialized():
            return cls(device)
        return cls(device, dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def split(self, count: int) -> range:
        """This worker's part of `range(count)`."""
        return range(self.rank, count, self.size)

    def all_reduce(self, values: Sequence[float]) -> list[float]:
        """The sum of each value over the workers."""
        if self.size == 1:
            return [*map(float, values)]
        dist.all_reduce(totals := torch.tensor(values, dtype=torch.float64, device=self.device))
        return totals.tolist()

    def all_reduce_min(self, value: int) -> int:
        if self.size == 1:
            return value
        dist.all_reduce(least := torch.tensor(value, device=self.device), dist.ReduceOp.MIN)
        return int(least)

    def all_gather(self, own: Tensor) -> list[Tensor]:
        """Every worker's, by rank."""
        if self.size == 1:
            return [own]
        dist.all_gather(found := [torch.empty_like(own) for _ in range(self.size)], own)
        return found

    def broadcast(self, text: str) -> str:
        """The text that the main worker gave."""
        box = [text]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, device=self.device)
        return box[0]

    def broadcast_tensor(self, tensor: Tensor) -> None:
        """Overwrites the tensor with the main worker's."""
        if self.size > 1:
            dist.broadcast(tensor, 0)


class GradientReducer:
    """Adds up the workers' gradients, a bucket at a time, while the backward pass goes on.

    The buckets and their order follow from the model alone. DistributedDataParallel rebuilds its
    own after the first step, so a resumed run would not add in the same order as an unbroken one.
    """

    def __init__(
        self, model: Model, optimizer: FlatAdamW, group: ProcessGroup, precision: str
    ) -> None:
        self._gradients, self._group = optimizer.gradients, group
        self._buckets: list[slice] = []
        self._sizes: list[int] = []  # how many matrices each of the blocks' buckets waits for
        self._awaited: list[int] = []
        self._sent: list[dist.Work | None] = []
        if group.size == 1:
            return
        ends = [0]
        for matrices in reversed(model.block_matrices):
            self._watch(matrices, optimizer)
            ends += [optimizer.places[matrices[0]].start, optimizer.places[matrices[-1]].stop]
        # The embeddings, which lie before each stack's blocks, are the last to be ready.
        *ends, self._tail = sorted(ends)
        self._buckets += map(slice, ends[::2], ends[1::2])
        dtype = DTYPES[transfer_precision(precision, group.size)]
        self._wire = self._gradients[: self._tail].to(dtype)  # in fp32, the same memory

    def overlap(self) -> None:
        """Call before an update's last backward pass."""
        self._awaited = list(self._sizes)

    def finish(self, extras: Tensor) -> Tensor:
        """Leaves the sums in the gradients, and returns those of `extras`, which go in fp32."""
        if self._group.size == 1:
            return extras
        self._awaited = []
        while len(self._sent) < len(self._buckets):
            self._send_next()
        gradients, rest = self._gradients[: self._tail], self._gradients[self._tail :]
        last = torch.cat([rest, extras])  # heads, biases and norms
        for work in [*self._sent, dist.all_reduce(last, async_op=True)]:
            assert work is not None
            work.wait()
        self._sent = []
        if self._wire.dtype != gradients.dtype:
            gradients.copy_(self._wire).mul_(self._group.size)
        rest.copy_(last[: len(rest)])
        return last[len(rest) :]

    def _watch(self, matrices: list[torch.nn.Parameter], optimizer: FlatAdamW) -> None:
        members: list[torch.nn.Parameter] = []
        for matrix in reversed(matrices):
            members.append(matrix)
            matrix.register_post_accumulate_grad_hook(partial(self._ready, len(self._buckets)))
            bucket = slice(optimizer.places[matrix].start, optimizer.places[members[0]].stop)
            if bucket.stop - bucket.start >= _BUCKET_ELEMENTS or matrix is matrices[0]:
                self._buckets.append(bucket)
                self._sizes.append(len(members))
                members = []

    def _ready(self, bucket: int, _matrix: Tensor) -> None:
        if self._awaited:
            self._awaited[bucket] -= 1
            while len(self._sent) < len(self._awaited) and not self._awaited[len(self._sent)]:
                self._send_next()

    def _send_next(self) -> None:
        bucket = self._buckets[len(self._sent)]
        if self._wire.dtype != self._gradients.dtype:
            # As a mean, which fits in fp16 wherever each worker's part does.
            torch.div(self._gradients[bucket], self._group.size, out=self._wire[bucket])
        self._sent.append(dist.all_reduce(self._wire[bucket], async_op=True))
