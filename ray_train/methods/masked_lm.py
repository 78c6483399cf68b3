"""BERT, RoBERTa and SpanBERT: masked tokens, and either or both of two further heads.

The three share every switch. Beyond their defaults, they differ in how they round the budget.
"""

import numpy as np
import torch
from torch import Tensor

from ray_train.architectures.layers.models import MaskedLanguageModel
from ray_train.architectures.layers.rows import for_targets
from ray_train.architectures.shape import Shape
from ray_train.data import masking
from ray_train.data.batch import Batch, Example, Passage
from ray_train.data.packing import Packer
from ray_train.methods.base import Objective
from ray_train.methods.heads import NextSentence, SpanBoundary
from ray_train.pretrain.job import Switches

_HEADS: dict[str, type[NextSentence | SpanBoundary]] = {  # by the switch that adds each
    "next_sentence": NextSentence,
    "span_boundary": SpanBoundary,
}


class MaskedLM(Objective[MaskedLanguageModel]):
    rounding: "staticmethod[[float, np.random.Generator], int]"

    def __init__(self, packer: Packer, switches: Switches) -> None:
        super().__init__(packer, switches)
        self._masker = masking.Masker(
            self.vocabulary, switches.masking, switches.mask_share, self.rounding
        )
        self._heads = {name: head for name, head in _HEADS.items() if getattr(switches, name)}
        self.terms += self._heads

    def model(self, shape: Shape, dropout_rate: float) -> MaskedLanguageModel:
        model = MaskedLanguageModel(shape, dropout_rate)
        model.other_heads.update({name: head(shape) for name, head in self._heads.items()})
        return model

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        return self._masker(passage, random)

    def targets(self, batch: Batch) -> list[int]:
        asked = (head.ask(batch, self.vocabulary) for head in self._heads.values())
        return [batch.targets, *(len(questions.labels) for questions in asked)]

    def losses(self, model: MaskedLanguageModel, batch: Batch) -> list[Tensor]:
        rows = model.rows(batch)
        asked = {name: head.ask(batch, self.vocabulary) for name, head in self._heads.items()}
        read = (for_targets(questions.rows, model.device) for questions in asked.values())
        wanted = [rows.targets, *(each.flatten() for each in read)]
        at_targets, *for_heads = model.encode(rows, torch.cat(wanted)).split([*map(len, wanted)])
        losses = [model.token_loss(model.head(at_targets), rows.labels)]
        for (name, questions), states in zip(asked.items(), for_heads, strict=True):
            losses.append(model.other_heads[name](states, questions, model.words))
        return losses


class Bert(MaskedLM):
    rounding = staticmethod(masking.round_to_nearest)


class Roberta(MaskedLM):
    rounding = staticmethod(masking.round_randomly)


class SpanBert(MaskedLM):
    rounding = staticmethod(masking.round_up)
