"""Validation text: a seeded draw of sequences with frozen masks, the same for every model."""

from collections.abc import Callable, Iterator

import numpy as np

from danlu.formats.tokenizer import read_vocabulary
from danlu.storage import Artifact
from ray_train.data.batch import IGNORED, Batch, Example, Passage
from ray_train.data.masking import Masker
from ray_train.data.shards import Sample, Shard, Text, count_tokens, list_shards, open_shard
from ray_train.data.stream import Purpose, generator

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
