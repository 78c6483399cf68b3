"""The workers of a run, and what they do together. A lone process is a group of one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Group:
    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls, device: torch.device) -> Self:
        if not dist.is_initialized():
            return cls(device)
        return cls(device, dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> range:
        """This worker's part of `range(count)`."""
        return range(self.rank, count, self.size)

    def add(self, values: Sequence[float]) -> list[float]:
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        if self.size > 1:
            dist.all_reduce(totals)
        return totals.tolist()

    def least(self, value: int) -> int:
        least = torch.tensor(value, device=self.device)
        if self.size > 1:
            dist.all_reduce(least, dist.ReduceOp.MIN)
        return int(least)

    def copy_from_leader(self, tensor: Tensor) -> None:
        if self.size > 1:
            dist.broadcast(tensor, 0)

    def leaders(self, value: Any) -> Any:
        """The JSON value that the leader gave."""
        box = [json.dumps(value)]
        if self.size > 1:
            dist.broadcast_object_list(box, 0, device=self.device)
        return json.loads(box[0])
