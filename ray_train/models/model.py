from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ray_train.batches import Batch
from ray_train.models.attention import can_pack
from ray_train.models.cpu_kernels import without_onednn
from ray_train.models.layers import Stack
from ray_train.models.operations import vocabulary_loss
from ray_train.models.rows import Rows
from ray_train.models.shape import Shape

WEIGHT_SPREAD = 0.02


class Model(nn.Module, ABC):
    """Scores tokens by its own embeddings. Its weights are undefined until drawn or loaded."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.words = nn.Parameter(torch.empty(shape.vocab_size, shape.hidden_size))

    @property
    def device(self) -> torch.device:
        return self.words.device

    @property
    def stacks(self) -> list[Stack]:
        return [child for child in self.children() if isinstance(child, Stack)]

    @property
    @abstractmethod
    def vocabulary_bias(self) -> Tensor: ...

    @abstractmethod
    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The states to score against the words, [M, H], and their labels."""

    def rows(self, batch: Batch) -> Rows:
        needs_mask = self.shape.model_type == "mpnet"
        packed = can_pack(self.device, self.shape.head_size) and not needs_mask
        return Rows.of(batch, self.device, packed)

    def loss(self, batch: Batch) -> Tensor:
        """Summed over the targets."""
        return self.token_loss(*self.predict(batch))

    def token_loss(self, states: Tensor, labels: Tensor) -> Tensor:
        return vocabulary_loss(states, self.words, self.vocabulary_bias, labels)

    def logits(self, batch: Batch) -> Tensor:
        """[M, V], without the filler rows, and rounded as Transformers rounds them."""
        with without_onednn():
            states, labels = self.predict(batch)
        return F.linear(states[labels >= 0], self.words, self.vocabulary_bias)

    @torch.no_grad()
    def draw_weights(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for name, parameter in self.named_parameters():
            if name.endswith("norm.weight"):
                parameter.fill_(1)
            elif parameter.ndim == 1 or len(parameter) == 1:  # a bias, or RoBERTa's token type
                parameter.zero_()
            else:
                parameter.copy_(
                    torch.randn(parameter.shape, generator=generator).mul_(WEIGHT_SPREAD)
                )
