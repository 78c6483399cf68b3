from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor

from ray_train.architectures.layers.models import Model
from ray_train.architectures.shape import Shape
from ray_train.data.batch import Batch, Example, Passage
from ray_train.data.packing import Packer
from ray_train.pretrain.job import Switches

M = TypeVar("M", bound=Model)


class Objective(ABC, Generic[M]):
    """Its loss is a sum of terms, each a mean over its own targets in the whole update."""

    def __init__(self, packer: Packer, switches: Switches) -> None:
        self.packer, self.vocabulary, self.switches = packer, packer.vocabulary, switches
        self.terms = ["tokens"]

    @property
    def decoder_start_id(self) -> int:
        """The token that a decoder's export starts to write from."""
        return self.vocabulary.end_id

    @abstractmethod
    def model(self, shape: Shape, dropout_rate: float) -> M:
        """With every head that the loss needs."""

    @abstractmethod
    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        """Adds the noise to one sequence, drawing on `random` alone."""

    def targets(self, batch: Batch) -> list[int]:
        """How many each term has."""
        return [batch.targets]

    def losses(self, model: M, batch: Batch) -> list[Tensor]:
        """Each term, summed over its targets."""
        return [model.loss(batch)]
