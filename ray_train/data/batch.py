"""A sequence on its way to the model: a passage of text, an example with noise, then a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import SpanKind, TokenArrays

IGNORED = -100  # the label of a token that is not a target, as in Transformers

Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]
Piece = tuple[int, int]  # a start and a stop in a shard


def no_labels(length: int) -> Ids:
    labels = np.empty(length, np.int64)
    labels.fill(IGNORED)  # twice as fast as np.full on a sentence
    return labels


class Example(NamedTuple):
    """What an encoder or a decoder sees, and beside each token what it must predict there."""

    ids: Ids
    labels: Ids
    tokens: int = 0  # of the text that it was made from, special ones aside
    positions: Ids | None = None  # if they are not 0, 1, 2…
    segments: Ids | None = None  # of a pair: 0 through the first separator, then 1
    next_sentence: int = IGNORED  # of a pair: 0 if its second part follows its first, or else 1
    order: Ids | None = None  # the targets' positions, if each is shown those before it
    decoder: "Example | None" = None  # if there is one, the labels are its own
    sentences: Ids | None = None  # their lengths, if each is encoded apart from the others
    document: int = 0  # a hash, by which passages of one document are known

    @classmethod
    def for_decoder(cls, source: Ids, decoder: "Example", tokens: int = 0) -> Self:
        return cls(source, no_labels(len(source)), tokens, decoder=decoder)

    @property
    def length(self) -> int:
        return max(len(self.ids), len(self.decoder.ids) if self.decoder else 0)


@dataclass(slots=True)
class Passage:
    """A sequence before its noise: `<s>`, then pieces of a shard, each followed by `</s>`."""

    shard: TokenArrays
    pieces: list[Piece]
    ids: Ids
    next_sentence: int = IGNORED  # as in Example

    @classmethod
    def of(
        cls,
        shard: TokenArrays,
        pieces: list[Piece],
        vocabulary: Vocabulary,
        next_sentence: int = IGNORED,
    ) -> Self:
        ids = np.empty(1 + sum(stop - start + 1 for start, stop in pieces), np.int64)
        ids[0], end = vocabulary.start_id, 0
        for start, stop in pieces:
            place, end = end + 1, end + 1 + stop - start
            ids[place:end], ids[end] = shard.ids[start:stop], vocabulary.end_id
        return cls(shard, pieces, ids, next_sentence)

    def _placed(self) -> Iterator[tuple[int, int, int]]:
        place = 1
        for start, stop in self.pieces:
            yield place, start, stop
            place += stop - start + 1

    @property
    def tokens(self) -> int:
        """The tokens of text, without the special ones."""
        return len(self.ids) - 1 - len(self.pieces)

    def word_starts(self) -> Flags:
        """A special token is a word of its own, and so is what a cut has left of one."""
        flags = np.ones(len(self.ids), bool)
        for place, start, stop in self._placed():
            flags[place + 1 : place + stop - start] = self.shard.word_starts(start + 1, stop)
        return flags

    def sentence_starts(self) -> list[int]:
        starts = []
        for place, start, stop in self._placed():
            starts += [place + cut - start for cut in sentence_cuts(self.shard, start, stop)[:-1]]
        return starts

    def spans(self, kind: SpanKind) -> Ids:
        """The annotated spans of a kind, as rows of start and stop."""
        found = [self.shard.spans(kind, *piece) + place for place, *piece in self._placed()]
        return np.concatenate(found)

    def example(self, seen: Ids, targets: Ids) -> Example:
        """For an encoder, which must predict the original tokens at the targets."""
        labels, segments = no_labels(len(seen)), None
        labels[targets] = self.ids[targets]
        if self.next_sentence != IGNORED:
            start, stop = self.pieces[0]
            segments = (np.arange(len(seen)) >= stop - start + 2).astype(np.int64)
        return Example(seen, labels, self.tokens, None, segments, self.next_sentence)


def sentence_cuts(shard: TokenArrays, start: int, stop: int) -> list[int]:
    """A range's start, the starts of the sentences inside it, and its stop."""
    first, last = shard.sentence_starts.searchsorted((start + 1, stop))
    return [start, *shard.sentence_starts[first:last].tolist(), stop]


@dataclass(frozen=True)
class Batch:
    """Examples laid end to end, with no padding."""

    examples: Sequence[Example]
    ids: Ids
    labels: Ids
    lengths: Ids

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        return cls(
            examples,
            ids=np.concatenate([example.ids for example in examples]),
            labels=np.concatenate([example.labels for example in examples]),
            lengths=np.array([len(example.ids) for example in examples]),
        )

    @cached_property
    def decoder(self) -> "Batch | None":
        parts = [example.decoder for example in self.examples if example.decoder]
        return Batch.of(parts) if parts else None

    @property
    def positions(self) -> Ids:
        if own := [each.positions for each in self.examples if each.positions is not None]:
            return np.concatenate(own)
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    @property
    def segments(self) -> Ids | None:
        own = [each.segments for each in self.examples if each.segments is not None]
        return np.concatenate(own) if own else None

    @property
    def starts(self) -> Ids:
        return self.lengths.cumsum() - self.lengths

    @property
    def tokens(self) -> int:
        return sum(example.tokens for example in self.examples)

    @property
    def targets(self) -> int:
        return int(np.count_nonzero((self.decoder or self).labels != IGNORED))

    def attention_mask(self) -> Flags:
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def as_grid(self, values: Ids, padding: int) -> Ids:
        """A value for each token, laid out as sequences × length."""
        real = self.attention_mask()
        grid = np.full(real.shape, padding)
        grid[real] = values
        return grid

    def padded(self, pad_id: int) -> dict[str, Ids]:
        """The arguments of a Transformers model, which numbers the positions itself."""
        predicting = self.decoder or self
        arguments = {
            "input_ids": self.as_grid(self.ids, pad_id),
            "attention_mask": self.attention_mask().astype(np.int64),
            "labels": predicting.as_grid(predicting.labels, IGNORED),
        }
        if self.decoder:
            arguments["decoder_input_ids"] = self.decoder.as_grid(self.decoder.ids, pad_id)
        if (segments := self.segments) is not None:
            arguments["token_type_ids"] = self.as_grid(segments, 0)
        return arguments


def in_batches(examples: Sequence[Example], size: int, full_length: int = 0) -> Iterator[Batch]:
    """The longest first, so that the examples of a batch are alike in length.

    Where several would fit in `full_length`, a batch takes that many times `size`.
    """
    ordered, start = sorted(examples, key=lambda example: -example.length), 0
    while start < len(ordered):
        stop = start + size * max(1, full_length // ordered[start].length)
        yield Batch.of(ordered[start:stop])
        start = stop
