"""ModernBERT's recipe: more masks, attention within one document, and a rate that stays level.

A sequence ends with its document. Batches lie end to end without padding, and take as many
sequences as give an update its tokens, so this is packing whose attention stops at each edge.
"""

from functools import cached_property

import numpy as np

from danlu.recipe.methods import AdamW
from ray_train.architectures import modernbert
from ray_train.data import masking
from ray_train.data.batch import Example, Passage
from ray_train.methods.base import Paper
from ray_train.methods.masked_lm import MaskedLM


class ModernBert(MaskedLM):
    paper = Paper("ModernBERT", 8e-4, 4608, 3000, AdamW(weight_decay=0.1), decay_share=0.2)
    architecture = modernbert.ModernBert
    passes_without_dropout = 10
    rounding = staticmethod(masking.round_randomly)

    @cached_property
    def _usual_masker(self) -> masking.Masker:
        return masking.Masker(self.vocabulary, self.switches.masking)

    def validation_example(self, passage: Passage, random: np.random.Generator) -> Example:
        """With 15% masked, as other models are scored."""
        return self._usual_masker(passage, random)
