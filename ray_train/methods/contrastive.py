"""A sentence embedder from the corpus alone: each sentence must find the rest of its passage.

Sentences are encoded apart, and a passage's vector is the mean of theirs. So one pass over a
passage gives a pair for every sentence. `ray_train.pretrain.contrastive` has the loss.
"""

import zlib
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from danlu.recipe.methods import AdamW, ContrastiveSwitches
from ray_train.architectures import architecture_of, bert
from ray_train.architectures.shape import Shape
from ray_train.data.batch import Batch, Example, Passage, no_labels
from ray_train.data.packing import document_around
from ray_train.methods.base import Method, Paper, Workload

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import Encoding

_SHORTEST, _LONGEST = 8, 64  # tokens: a shorter sentence joins the next, and a longer one is cut
_ENDS = 32  # tokens at each end of a document, by which it is known


class Contrastive(Method[ContrastiveSwitches, "Encoding"]):
    paper = Paper("the inverse cloze task", 1e-4, 256, adamw=AdamW(weight_decay=0))
    architecture = bert.Roberta
    makes_embedder = True

    @classmethod
    def workload(cls, switches: ContrastiveSwitches) -> Workload:
        return Workload(1, 0)

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        vocabulary = self.vocabulary
        sentences = [
            (vocabulary.start_id, *each, vocabulary.end_id) for each in _sentences(passage)
        ]
        ids, lengths = np.concatenate(sentences), np.array([*map(len, sentences)])
        start, stop = document_around(passage.shard, passage.pieces[0][0])
        whole = passage.shard.ids[start:stop]
        document = zlib.crc32(whole[:_ENDS].tobytes() + whole[-_ENDS:].tobytes(), len(whole))
        return Example(
            ids, no_labels(len(ids)), passage.tokens, sentences=lengths, document=document
        )

    def model(self, shape: Shape, dropout_rate: float) -> "Encoding":
        model = architecture_of(shape).build_headless(dropout_rate)
        model.requires_grad_(self.switches.trainable == "all").words.requires_grad_()
        return model

    def targets(self, batch: Batch) -> list[int]:
        return [len(sentence_lengths(batch))]


def sentence_lengths(batch: Batch) -> np.ndarray:
    return np.concatenate([each.sentences for each in batch.examples if each.sentences is not None])


def _sentences(passage: Passage) -> list[tuple[int, ...]]:
    """At least two. None is there twice, as a title often is, or it would only find itself."""
    ids, words = passage.ids.tolist(), np.flatnonzero(passage.word_starts())
    cuts, end = [1], len(ids) - 1
    for start in passage.sentence_starts():
        if start - cuts[-1] >= _SHORTEST:
            cuts.append(start)

    def parts(start: int, stop: int, count: int) -> list[tuple[int, ...]]:
        wanted = np.linspace(start, stop, count + 1)[1:-1].astype(int)
        at_words = words[words.searchsorted(wanted)]
        inner = np.where((start < at_words) & (at_words < stop), at_words, wanted).tolist()
        return [tuple(ids[a:b]) for a, b in pairwise([start, *inner, stop]) if a < b]

    bounds = pairwise([*cuts, end])
    found = [
        *dict.fromkeys(part for a, b in bounds for part in parts(a, b, -((a - b) // _LONGEST)))
    ]
    found = found if len(found) > 1 else parts(1, 1 + len(found[0]), 2)
    return found if len(found) > 1 else 2 * found
