"""Cutting a shard into stretches of whole sentences, and reading one as a sequence.

BERT's packings read a stretch as a pair: text, then either what follows it or another document's.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays
from danlu.recipe.methods import PAIRS
from ray_train.data.batch import Ids, Passage, Piece, sentence_cuts

_SAMPLED_PAIRS = 2000  # of a shard: their mean length is then known to about 1%
FOLLOWS, UNRELATED = 0, 1  # the labels, as in Transformers

_SHORT_SHARE = 0.1  # of the pairs, so that fine-tuning does not meet short texts first

_Pair = tuple[list[Piece], int]


@dataclass(frozen=True)
class Packer:
    """One of the recipe's packings, at one sequence length."""

    packing: str
    sequence_length: int
    vocabulary: Vocabulary

    @property
    def _room(self) -> int:
        """The tokens of text that fit beside the special ones."""
        return self.sequence_length - (3 if self.packing in PAIRS else 2)

    def cut(self, shard: TokenArrays) -> Ids:
        """Where each stretch starts, and last the number of tokens. Every token is in just one."""
        return PACKINGS[self.packing](shard, self._room)

    def read(
        self, shard: TokenArrays, start: int, stop: int, random: np.random.Generator
    ) -> Passage:
        """With a `</s>` wherever one document gives way to the next. Only pairs are random."""
        if self.packing in PAIRS:
            draw = _segment_pair if self.packing == "segment-pair" else _sentence_pair
            pieces, label = draw(shard, start, stop, self._room, random)
            return Passage.of(shard, pieces, self.vocabulary, label)
        cuts = [start, stop]
        if self.packing == "full-sentences":
            first, last = shard.document_starts.searchsorted((start + 1, stop))
            cuts[1:1] = dict.fromkeys(shard.document_starts[first:last].tolist())
        return Passage.of(shard, list(pairwise(cuts)), self.vocabulary)

    def count_tokens(self, shard: TokenArrays, starts: Ids) -> int:
        """The tokens of text in one pass over the stretches. For pairs it is an estimate."""
        if self.packing not in PAIRS:
            return len(shard.ids)
        random, count = np.random.default_rng(0), len(starts) - 1
        drawn = np.resize(random.permutation(count), _SAMPLED_PAIRS)
        passages = (self.read(shard, starts.item(n), starts.item(n + 1), random) for n in drawn)
        return round(count * sum(passage.tokens for passage in passages) / _SAMPLED_PAIRS)


def _full_sentences(shard: TokenArrays, room: int) -> Ids:
    """Runs on into the next document, after a separator."""
    return _pack(shard, room, document_cost=1)


def _doc_sentences(shard: TokenArrays, room: int) -> Ids:
    """Stops at the end of a document."""
    return _pack(shard, room, document_cost=room)


def _single_sentences(shard: TokenArrays, room: int) -> Ids:
    """Every other packing starts from these, so a sentence is cut only if it does not fit."""
    starts = shard.sentence_starts
    pieces = -(-np.diff(starts) // room)
    within = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    return np.append(np.repeat(starts[:-1], pieces) + within * room, starts[-1])


def _overfull_segments(shard: TokenArrays, room: int) -> Ids:
    """Collects sentences until they fill the room or the document ends. A pair is cut to fit."""
    cuts, documents = _single_sentences(shard, room), shard.document_starts
    document_ends = documents[documents.searchsorted(cuts[:-1], "right")]
    return _hop(cuts, cuts.searchsorted(np.minimum(cuts[:-1] + room, document_ends)))


PACKINGS: dict[str, Callable[[TokenArrays, int], Ids]] = {
    "full-sentences": _full_sentences,
    "doc-sentences": _doc_sentences,
    "single-sentence": _single_sentences,
    "segment-pair": _overfull_segments,
    "sentence-pair": _single_sentences,
}


def _pack(shard: TokenArrays, room: int, document_cost: int) -> Ids:
    """Fills each sequence greedily. Entering another document uses up `document_cost` of room."""
    cuts, documents = _single_sentences(shard, room), np.unique(shard.document_starts)
    used_at_start = cuts + document_cost * np.searchsorted(documents, cuts, "right")
    used_at_end = cuts + document_cost * np.searchsorted(documents, cuts, "left")
    return _hop(cuts, np.searchsorted(used_at_end, used_at_start + room, "right") - 1)


def _hop(cuts: Ids, following: Ids) -> Ids:
    chosen = [0]
    while chosen[-1] < len(cuts) - 1:
        chosen.append(following.item(chosen[-1]))
    return cuts[chosen]


def _segment_pair(
    shard: TokenArrays, start: int, stop: int, room: int, random: np.random.Generator
) -> _Pair:
    """Splits a stretch between two of its sentences."""
    short, length, split, coin = random.random(4).tolist()
    target = 2 + int(length * (room - 1)) if short < _SHORT_SHARE else room
    cuts = sentence_cuts(shard, start, stop)
    sentences = min(bisect_left(cuts, start + target), len(cuts) - 1)
    middle = cuts[1 + int(split * (sentences - 1))]
    if sentences > 1 and coin < 0.5:
        return _cut_to_fit((start, middle), (middle, cuts[sentences]), room, random), FOLLOWS
    other = _elsewhere(shard, start, target - (middle - start), random)
    return _cut_to_fit((start, middle), other, room, random), UNRELATED


def _sentence_pair(
    shard: TokenArrays, start: int, stop: int, room: int, random: np.random.Generator
) -> _Pair:
    """The stretch is one sentence."""
    if random.random() < 0.5 and stop < document_around(shard, start)[1]:
        return _cut_to_fit((start, stop), _run(shard, stop, 1), room, random), FOLLOWS
    return _cut_to_fit((start, stop), _elsewhere(shard, start, 1, random), room, random), UNRELATED


def document_around(shard: TokenArrays, place: int) -> Piece:
    after = shard.document_starts.searchsorted(place, "right")
    return shard.document_starts.item(after - 1), shard.document_starts.item(after)


def _run(shard: TokenArrays, start: int, length: int) -> Piece:
    """Sentences until they reach a length, or their document ends."""
    reach = start + 1
    if length > 1:
        reach = min(start + length, document_around(shard, start)[1])
    return start, shard.sentence_starts.item(shard.sentence_starts.searchsorted(reach))


def _elsewhere(shard: TokenArrays, place: int, length: int, random: np.random.Generator) -> Piece:
    """A run from a random sentence of another document, or of this one if it is the only one."""
    sentences = len(shard.sentence_starts) - 1
    first, last = shard.sentence_starts.searchsorted(document_around(shard, place)).tolist()
    own = (last - first) % sentences
    drawn = int(random.random() * (sentences - own))
    return _run(shard, shard.sentence_starts.item(drawn + own * (drawn >= first)), length)


def _cut_to_fit(first: Piece, second: Piece, room: int, random: np.random.Generator) -> list[Piece]:
    """As if tokens were dropped one by one from the longer side, at its front or its back."""
    first_length, second_length = first[1] - first[0], second[1] - second[0]
    kept = min(first_length, max(room - second_length, -(-room // 2)))
    pieces = []
    for (start, stop), length in ((first, kept), (second, min(second_length, room - kept))):
        if excess := stop - start - length:
            start += random.binomial(excess, 0.5)
        pieces.append((start, start + length))
    return pieces
