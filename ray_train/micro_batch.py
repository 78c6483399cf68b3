"""How many sequences a worker computes at a time."""

from collections.abc import Callable

import numpy as np
import torch

from danlu.errors import InputError
from danlu.formats.tokens import TokenArrays
from ray_train.batches.batch import Batch
from ray_train.batches.passage import Passage
from ray_train.job import MICRO_BATCH_TOKENS, Text
from ray_train.learner import Learner

_RUNS_OUT = {"cuda"}  # with an error that can be caught, where a CPU's process would be killed
_HEADROOM = 0.85  # for fragmentation, and for NCCL's buffers


def find_micro_batch_size(learner: Learner, text: Text) -> int:
    """The same on every worker."""
    own = -(-learner.settings.batch_size // learner.group.size)
    device = learner.hardware.device.type
    most = min(own, max(1, MICRO_BATCH_TOKENS[device] // text.sequence_length))
    if device in _RUNS_OUT:
        most = learner.group.least(largest_fitting(lambda size: fits(learner, text, size), most))
    return even_split(own, most)


def even_split(total: int, most: int) -> int:
    """The smallest size that needs no more micro-batches than `most` would."""
    return -(-total // -(-total // most))


def largest_fitting(fits: Callable[[int], bool], most: int) -> int:
    """Up to `most`, with room to spare."""
    low, high = 0, round(most / _HEADROOM)
    if fits(high):
        return most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    if low == 0:
        raise InputError(
            "even one sequence does not fit in the GPU's memory",
            "pretrain",
            "set activation_checkpointing: true, or choose a smaller size or sequence_length",
        )
    return max(1, int(low * _HEADROOM))


def fits(learner: Learner, text: Text, size: int) -> bool:
    try:
        rehearse(learner, text, size)
    except torch.OutOfMemoryError:
        fitted = False
    else:
        fitted = True
    torch.cuda.empty_cache()  # only now has the error let go of the tensors
    return fitted


def rehearse(learner: Learner, text: Text, size: int) -> None:
    """The worst case: full sequences, but for one that makes the batch need a mask."""
    vocabulary, objective = text.vocabulary, learner.objective
    word = next(each for each in range(vocabulary.size) if each not in vocabulary.special_ids)
    room = text.sequence_length - 2
    whole = np.array([0, room])
    shard = TokenArrays(np.full(room, word), whole, whole, np.packbits(np.ones(room, bool)))
    passages = [Passage.of(shard, [(0, n)], vocabulary) for n in [room] * (size - 1) + [room - 1]]
    random = np.random.default_rng(0)
    batch = Batch.of([objective.example(passage, random) for passage in passages])
    learner.model.train()
    learner.accumulate([batch], objective.targets(batch), 1)
