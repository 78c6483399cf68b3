"""BERT, RoBERTa and SpanBERT: masked tokens, and either or both of two further heads.

The three share every switch. Beyond their defaults, they differ in how they round the budget.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from danlu.recipe.methods import AdamW, MaskedLMSwitches
from ray_train.architectures import bert
from ray_train.architectures.shape import SIZES, Shape
from ray_train.data import masking
from ray_train.data.batch import Batch, Example, Passage
from ray_train.data.packing import Packer
from ray_train.methods.base import Method, Paper, Target, Workload

if TYPE_CHECKING:
    from torch import Tensor

    from ray_train.architectures.layers.models import MaskedTokens
    from ray_train.methods.heads import NextSentence, SpanBoundary


class MaskedLM(Method[MaskedLMSwitches, "MaskedTokens"]):
    rounding: "staticmethod[[float, np.random.Generator], int]"

    def __init__(self, packer: Packer, switches: MaskedLMSwitches) -> None:
        super().__init__(packer, switches)
        self._masker = masking.Masker(
            self.vocabulary, switches.masking, switches.mask_share, self.rounding
        )
        self.terms += [
            name for name in ("next_sentence", "span_boundary") if getattr(switches, name)
        ]

    @classmethod
    def workload(cls, switches: MaskedLMSwitches) -> Workload:
        return Workload(1, switches.mask_share * (2 if switches.span_boundary else 1))

    @classmethod
    def needs(cls, switches: MaskedLMSwitches) -> list[str]:
        return ["further heads"] * (switches.next_sentence or switches.span_boundary)

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        return self._masker(passage, random)

    def describe_targets(self, example: Example) -> list[Target]:
        targets = super().describe_targets(example)
        if self.switches.span_boundary:
            from ray_train.methods.heads import SpanBoundary

            bounded = SpanBoundary.targets(Batch.of([example]), self.vocabulary).own_rows
            for target in targets:
                target["span_boundary"] = target["position"] in bounded
        return targets

    @cached_property
    def _heads(self) -> "dict[str, type[NextSentence | SpanBoundary]]":
        from ray_train.methods.heads import HEADS

        return {term: HEADS[term] for term in self.terms[1:]}

    def model(self, shape: Shape, dropout_rate: float) -> "MaskedTokens":
        model = super().model(shape, dropout_rate)
        for term, head in self._heads.items():
            model.other_heads[term] = head(shape)
        return model

    def targets(self, batch: Batch) -> list[int]:
        further = (head.targets(batch, self.vocabulary) for head in self._heads.values())
        return [batch.targets, *(len(each.labels) for each in further)]

    def losses(self, model: "MaskedTokens", batch: Batch) -> list["Tensor"]:
        if not self._heads:
            return [model.loss(batch)]
        rows = model.rows(batch)
        further = [head.targets(batch, self.vocabulary) for head in self._heads.values()]
        at_targets, *for_heads = model.encode_with(rows, [each.rows for each in further])
        losses = [model.token_loss(model.head(at_targets), rows.labels)]
        for term, targets, states in zip(self._heads, further, for_heads, strict=True):
            losses.append(model.other_heads[term](states, targets, model.words))
        return losses


class Bert(MaskedLM):
    paper = Paper("BERT", 1e-4, 256, adamw=AdamW(adam_beta2=0.999))
    architecture = bert.Bert
    rounding = staticmethod(masking.round_to_nearest)


class Roberta(MaskedLM):
    paper = Paper("RoBERTa", 6e-4, 8192, warmup_steps=24_000)
    architecture = bert.Roberta
    rounding = staticmethod(masking.round_randomly)

    @classmethod
    def paper_for(cls, shape: Shape) -> Paper:
        if shape.hidden_size > SIZES["base"].hidden_size:
            return replace(cls.paper, learning_rate=4e-4, warmup_steps=30_000)
        return cls.paper


class SpanBert(MaskedLM):
    paper = Paper(
        "SpanBERT", 1e-4, 256, adamw=AdamW(weight_decay=0.1, adam_beta2=0.999, adam_epsilon=1e-8)
    )
    architecture = bert.Bert
    rounding = staticmethod(masking.round_up)
