"""The endless, shuffled order of training sequences, and the seeds of all that is random.

No draw depends on an earlier one, so a run can enter the stream at any position.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial

import numpy as np

from danlu.formats.tokenizer import read_vocabulary
from danlu.formats.tokens import TokenArrays
from danlu.io.store import Store
from danlu.storage import Artifact
from ray_train.data.batch import IGNORED, Batch, Example, Ids, Passage
from ray_train.data.masking import Masker
from ray_train.data.shards import (
    Sample,
    Shard,
    Text,
    TrainingText,
    count_tokens,
    list_shards,
    open_index,
    open_shard,
)

_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the golden share of the period, as in PCG64.jumped
WINDOW_SHARDS = 16  # the most that one stream has open, which is what bounds its memory
STATIC_MASKS = 10

Visit = tuple[Passage, np.random.Generator]
"""A sequence, and the random numbers for its noise, which last until the stream's next visit."""


class Purpose(IntEnum):
    """Keeps the draws made for one purpose unrelated to those for another."""

    SHARD_ORDER = 1
    WINDOW_ORDER = 2
    NOISE = 3
    DROPOUT = 4
    VALIDATION = 5
    UNIGRAMS = 6
    PREVIEW = 7


def generator(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    """Random numbers that depend on nothing drawn before, so that a run can jump to any step."""
    return np.random.Generator(np.random.PCG64([seed, int(purpose), *place]))


class Stream:
    """Gives each source its share of the tokens. Without shares, all shards are one source."""

    def __init__(self, text: TrainingText, static_masks: bool = False) -> None:
        everything = range(len(text.shards))
        groups, token_shares = [list(everything)], [1.0]
        if text.shares:
            sources = sorted(text.shares)
            groups = [[n for n in everything if text.shards[n].source == s] for s in sources]
            token_shares = [text.shares[source] for source in sources]
        self._epochs = [_Epochs(text, shards, n, static_masks) for n, shards in enumerate(groups)]
        # A source of short sequences needs more of them for its share of the tokens.
        self._rates = [
            share / epochs.mean_length
            for share, epochs in zip(token_shares, self._epochs, strict=True)
        ]
        self.mean_length = sum(token_shares) / sum(self._rates)  # special tokens aside

    def __getitem__(self, position: int) -> Visit:
        source, turn = interleave(self._rates, position)
        return self._epochs[source][turn]


def interleave(rates: Sequence[float], position: int) -> tuple[int, int]:
    """Whose turn a position is, and how many turns that source has had before.

    The first source takes evenly spaced positions, the second does so of those left, and so on.
    """
    for source, rate in enumerate(rates[:-1]):
        share = rate / sum(rates[source:])
        turns = int(position * share + 0.5)
        if int((position + 1) * share + 0.5) > turns:
            return source, turns
        position -= turns
    return len(rates) - 1, position


@dataclass(frozen=True)
class _Window:
    span: range  # of the stream's positions
    epoch: int
    shards: list[int]
    firsts: list[int]  # of each shard's sequences, when those of the window are numbered in a row
    order: Ids


class _Epochs:
    """Pass after pass over some shards: they are shuffled, then each window's sequences are."""

    def __init__(self, text: TrainingText, shards: list[int], number: int, static: bool) -> None:
        self._text, self._shards, self._number = text, np.array(shards), number
        self._counts = np.array([text.indexes[shard].sequences for shard in shards])
        self.mean_length = sum(text.indexes[n].tokens for n in shards) / int(self._counts.sum())
        self._packer, self._static = text.packer, static
        self._generators = _NumberedGenerators(text.seed, Purpose.NOISE)
        self._before = np.cumsum([0, *(index.sequences for index in text.indexes)])  # each shard
        self._open = lru_cache(WINDOW_SHARDS)(partial(_open_with_index, text))
        self._window = self._window_at(0)

    def __getitem__(self, position: int) -> Visit:
        if position not in self._window.span:
            self._window = self._window_at(position)
        window = self._window
        sequence = window.order.item(position - window.span.start)
        member = bisect_right(window.firsts, sequence) - 1
        shard, sequence = window.shards[member], sequence - window.firsts[member]
        arrays, starts = self._open(shard)
        draw = window.epoch % STATIC_MASKS if self._static else window.epoch
        random = self._generators[
            draw * self._before.item(-1) + self._before.item(shard) + sequence
        ]
        start, stop = starts.item(sequence), starts.item(sequence + 1)
        return self._packer.read(arrays, start, stop, random), random

    def _window_at(self, position: int) -> _Window:
        seed, number = self._text.seed, self._number
        epoch, offset = divmod(position, int(self._counts.sum()))
        shuffled = generator(seed, Purpose.SHARD_ORDER, number, epoch).permutation(
            len(self._counts)
        )
        # Windows of nearly equal numbers of shards: a last one of a single shard would mix badly.
        windows = np.array_split(shuffled, -(-len(shuffled) // WINDOW_SHARDS))
        ends = np.cumsum([self._counts[members].sum() for members in windows])
        which = int(ends.searchsorted(offset, "right"))
        counts = self._counts[windows[which]]
        size, stop = int(counts.sum()), position - offset + int(ends[which])
        order = generator(seed, Purpose.WINDOW_ORDER, number, epoch, which).permutation(size)
        shards, firsts = self._shards[windows[which]], np.cumsum(counts) - counts
        return _Window(range(stop - size, stop), epoch, shards.tolist(), firsts.tolist(), order)


class _NumberedGenerators:
    """A generator for each example. Seeding each would cost as much as a short one's noise."""

    def __init__(self, seed: int, purpose: Purpose) -> None:
        self._bits = np.random.PCG64([seed, int(purpose)])
        self._origin, self._generator = self._bits.state, np.random.Generator(self._bits)

    def __getitem__(self, number: int) -> np.random.Generator:
        """Good until the next is asked for."""
        self._bits.state = self._origin
        self._bits.advance(number * _JUMP % 2**128)
        return self._generator


def _open_with_index(text: TrainingText, shard: int) -> tuple[TokenArrays, Ids]:
    starts = open_index(Store(text.index_url), text.indexes[shard])
    return open_shard(text, text.shards[shard]), starts


_MAX_SHARDS = 32
_MAX_PASSES = 8  # over a text smaller than the sample, each with other masks
_UNIGRAM_SHARDS = 16

Noise = Callable[[Passage, np.random.Generator], Example]


def describe_validation(
    tokens: Artifact,
    sequence_length: int,
    seed: int,
    max_tokens: int,
    packing: str = "full-sentences",
    split: str = "holdout",
) -> Sample:
    """About `max_tokens` of a split, or of the training text if the split is empty."""
    shards = list_shards(tokens, split) or list_shards(tokens, "train")
    return Sample(
        url=tokens.store.url,
        shards=_some(shards, _MAX_SHARDS, generator(seed, Purpose.VALIDATION)),
        vocabulary=read_vocabulary(tokens.store),
        packing=packing,
        sequence_length=sequence_length,
        seed=seed,
        max_tokens=max_tokens,
    )


def validation_examples(sample: Sample, noise: Noise | None = None) -> list[Example]:
    """Under a method's own noise, or else under RoBERTa's: the probe that all methods share."""
    noise = noise or Masker(sample.vocabulary)
    random = generator(sample.seed, Purpose.VALIDATION, 1)
    return [noise(passage, random) for passage in _draw_passages(sample, random)]


def _draw_passages(sample: Sample, random: np.random.Generator) -> Iterator[Passage]:
    packer, passes = sample.packer, sample.max_tokens / count_tokens(sample.shards)
    for shard in sample.shards:
        arrays = open_shard(sample, shard)
        starts = packer.cut(arrays)
        order = random.permutation(len(starts) - 1)
        for chosen in np.resize(order, max(1, round(min(_MAX_PASSES, passes) * len(order)))):
            yield packer.read(arrays, starts.item(chosen), starts.item(chosen + 1), random)


def unigram_loss(training: Text, examples: list[Example]) -> float:
    """The loss of guessing each target by its frequency in training shards, plus one."""
    counts = np.ones(training.vocabulary.size)
    for shard in _some(
        training.shards, _UNIGRAM_SHARDS, generator(training.seed, Purpose.UNIGRAMS)
    ):
        counts += np.bincount(open_shard(training, shard).ids, minlength=len(counts))
    labels = Batch.of([example.decoder or example for example in examples]).labels
    return float(-np.log(counts[labels[labels != IGNORED]] / counts.sum()).mean())


def _some(shards: list[Shard], limit: int, random: np.random.Generator) -> list[Shard]:
    return [shards[n] for n in sorted(random.permutation(len(shards))[:limit])]
