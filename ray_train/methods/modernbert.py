"""ModernBERT's recipe: more masks, attention within one document, and a rate that stays level.

A sequence ends with its document. Batches lie end to end without padding, and take as many
sequences as give an update its tokens, so this is packing whose attention stops at each edge.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from danlu.recipe.methods import AdamW
from ray_train.architectures import modernbert
from ray_train.architectures.shape import Shape
from ray_train.data import masking
from ray_train.data.batch import Example, Passage
from ray_train.methods.base import Paper
from ray_train.methods.masked_lm import MaskedLM


class ModernBert(MaskedLM):
    # Ettin's decay is not multiplied by the rate, as PyTorch's is: these are its quotients.
    paper = Paper(
        "ModernBERT",
        8e-4,
        4608,
        warmup_steps=3000,
        adamw=AdamW(weight_decay=0.0125),
        decay_share=0.1,
        shortest_warmup=40,
        small_rates={128: (4e-3, 16), 256: (3e-3, 128), 512: (3e-3, 4608)},
    )
    architecture = modernbert.ModernBert
    optimizer = "muon"
    passes_for_dropout = 41  # up to 40, it only did harm: see docs/reproductions.md
    rounding = staticmethod(masking.round_randomly)

    @classmethod
    def paper_for(cls, shape: Shape) -> Paper:
        base = cls.architecture.sizes["base"].hidden_size
        if shape.hidden_size < base:
            return replace(cls.paper, adamw=AdamW(weight_decay=0.1))
        if shape.hidden_size > base:
            return replace(cls.paper, learning_rate=5e-4, adamw=AdamW(weight_decay=0.02))
        return cls.paper

    @cached_property
    def _usual_masker(self) -> masking.Masker:
        return masking.Masker(self.vocabulary, self.switches.masking)

    def validation_example(self, passage: Passage, random: np.random.Generator) -> Example:
        """With 15% masked, as other models are scored."""
        return self._usual_masker(passage, random)
