"""Trains only the rows of the embedding that a task's examples use, to the same result.

A multilingual model is mostly its vocabulary, and the optimizer would sweep all of it at each step.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class UsedWords:
    def __init__(self, model: Any, ids: Iterable[int]) -> None:
        self._model, self._whole, self._decay = model, model.get_input_embeddings(), 1.0
        self._few = None
        # A decoder, or a head that scores the vocabulary, reads other rows too.
        is_shared = model.config.is_encoder_decoder or model.get_output_embeddings() is not None
        if type(self._whole) is nn.Embedding and not is_shared:
            padding = (model.config.pad_token_id, self._whole.padding_idx)
            self._few = _Rows(self._whole, sorted({0, *ids, *filter(None, padding)}))

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Meanwhile the model knows no other words."""
        if self._few is None:
            yield
            return
        self._model.set_input_embeddings(self._few)
        try:
            yield
        finally:
            self._model.set_input_embeddings(self._whole)

    @torch.no_grad()
    def write_back(self, decay: float) -> None:
        """Brings the whole embedding up to date. `decay` counts from the first step."""
        if self._few is not None:
            self._whole.weight.mul_(decay / self._decay)[self._few.ids] = self._few.weight
            self._decay = decay


class _Rows(nn.Embedding):
    def __init__(self, whole: nn.Embedding, ids: list[int]) -> None:
        padding = None if whole.padding_idx is None else ids.index(whole.padding_idx)
        super().__init__(len(ids), whole.embedding_dim, padding, _weight=whole.weight.detach()[ids])
        self.ids = torch.tensor(ids, device=whole.weight.device)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(torch.searchsorted(self.ids, input))
