"""The model of BART and MASS. The decoder's states are scored as they are, with no head."""

import torch
from torch import Tensor

from ray_train.batches import Batch
from ray_train.models.layers import Memory, Stack
from ray_train.models.model import Model
from ray_train.models.shape import Shape


class EncoderDecoder(Model):
    def __init__(self, shape: Shape, dropout_rate: float = 0.0) -> None:
        super().__init__(shape)
        self.encoder = Stack(shape, dropout_rate)
        self.decoder = Stack(shape, dropout_rate, is_decoder=True)

    @property
    def vocabulary_bias(self) -> Tensor:
        return self.words.new_zeros(len(self.words))

    @torch.no_grad()
    def draw_weights(self, seed: int) -> None:
        super().draw_weights(seed)
        if self.shape.scale_embedding:  # or the scaled words would drown the positions at first
            for stack in self.stacks:
                stack.positions.mul_(self.shape.hidden_size**0.5)

    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.decoder is not None
        source, rows = self.rows(batch), self.rows(batch.decoder)
        memory = Memory(self.encoder(self.words, source), source.layout)
        return self.decoder(self.words, rows, rows.targets, memory=memory), rows.labels
