"""The two further heads of a masked LM. Each finds its targets in a batch, and sums their loss."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from danlu.formats.tokenizer import Vocabulary
from ray_train.architectures.layers.attention import for_targets
from ray_train.architectures.layers.operations import Linear, vocabulary_loss
from ray_train.architectures.shape import Shape
from ray_train.data.batch import IGNORED, Batch, Ids

_LONGEST = 15  # only a span's first tokens are targets
_OFFSET_WIDTH = 200


class Pairs(NamedTuple):
    rows: Ids  # of each one's first token
    labels: Ids


class NextSentence(nn.Module):
    """BERT's head: from a pair's first token, it tells whether the second part follows."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.pooler = Linear(shape.hidden_size, shape.hidden_size)
        self.classifier = Linear(shape.hidden_size, 2)

    @staticmethod
    def targets(batch: Batch, _: Vocabulary) -> Pairs:
        return Pairs(batch.starts, np.array([each.next_sentence for each in batch.examples]))

    def forward(self, states: Tensor, pairs: Pairs, _words: Tensor) -> Tensor:
        logits = self.classifier(self.pooler(states).tanh())
        labels = for_targets(pairs.labels, states.device, IGNORED)
        return F.cross_entropy(logits.float(), labels, ignore_index=IGNORED, reduction="sum")


class SpanTokens(NamedTuple):
    rows: Ids  # [M, 2]: the one before each target's span, and the one after it
    offsets: Ids  # within the span
    labels: Ids

    @property
    def own_rows(self) -> Ids:
        return self.rows[:, 0] + 1 + self.offsets


class SpanBoundary(nn.Module):
    """SpanBERT's head: it predicts each token of a span from the two tokens around the span."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.offsets = nn.Parameter(torch.empty(_LONGEST, _OFFSET_WIDTH))
        self.first = Linear(2 * width + _OFFSET_WIDTH, width)
        self.first_norm = nn.LayerNorm(width, shape.norm_epsilon)
        self.second = Linear(width, width)
        self.second_norm = nn.LayerNorm(width, shape.norm_epsilon)
        self.bias = nn.Parameter(torch.empty(shape.vocab_size))

    @staticmethod
    def targets(batch: Batch, vocabulary: Vocabulary) -> SpanTokens:
        """A span is a run of targets. One that touches either end of a text has no boundary."""
        is_target = batch.labels != IGNORED
        [targets], [others] = is_target.nonzero(), (~is_target).nonzero()
        following = others.searchsorted(targets)
        rows = np.stack([others[following - 1], others[following]], axis=1)
        offsets, around = targets - rows[:, 0] - 1, batch.ids[rows]
        inside = ((around != vocabulary.start_id) & (around != vocabulary.end_id)).all(axis=1)
        asked = inside & (offsets < _LONGEST)
        return SpanTokens(rows[asked], offsets[asked], batch.labels[targets[asked]])

    def forward(self, states: Tensor, tokens: SpanTokens, words: Tensor) -> Tensor:
        """`states` are those of `tokens.rows`."""
        offsets = F.embedding(for_targets(tokens.offsets, states.device), self.offsets)
        boundaries = states.unflatten(0, (len(offsets), 2)).flatten(1)
        hidden = self.first_norm(F.gelu(self.first(torch.cat([boundaries, offsets], 1))))
        hidden = self.second_norm(F.gelu(self.second(hidden)))
        labels = for_targets(tokens.labels, states.device, IGNORED)
        return vocabulary_loss(hidden, words, self.bias, labels)


HEADS: dict[str, type[NextSentence | SpanBoundary]] = {  # by the switch that adds each
    "next_sentence": NextSentence,
    "span_boundary": SpanBoundary,
}
