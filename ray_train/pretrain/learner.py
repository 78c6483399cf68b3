"""One worker's copy of the model: the update that all copies make, and the micro-batch size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from timeit import repeat

import numpy as np
import torch
from torch import Tensor

from danlu.errors import InputError
from danlu.formats.tokens import TokenArrays
from ray_train.architectures.layers.attention import as_tensor
from ray_train.architectures.layers.models import Model
from ray_train.architectures.layers.operations import compiling
from ray_train.data.batch import Batch, Passage
from ray_train.data.shards import Text
from ray_train.data.stream import Purpose, generator
from ray_train.hardware import DTYPES, Hardware, cpu_has_bf16
from ray_train.methods import AnyMethod
from ray_train.pretrain.distributed import GradientReducer, ProcessGroup
from ray_train.pretrain.job import MICRO_BATCH_TOKENS, Optimisation
from ray_train.pretrain.muon import Muon
from ray_train.pretrain.optimizer import FlatAdamW, learning_rate

_RUNS_OUT = {"cuda"}  # with an error that can be caught, where a CPU's process would be killed
_HEADROOM = 0.85  # for fragmentation, and for NCCL's buffers
_BF16_WIDTH = 512  # a narrower model spends too little of its time on products
_BF16_GAIN, _TRIAL_TOKENS = 1.25, 1024


@dataclass(frozen=True)
class Update:
    """The figures of an update, which are the same on every worker."""

    loss: float
    gradient_norm: float
    learning_rate: float
    tokens: int  # of text
    checkpoint_due: bool  # by the clock of any worker that asked

    @property
    def skipped(self) -> bool:
        return not math.isfinite(self.loss + self.gradient_norm)


class Learner:
    """A model with its method and its optimizer, on this worker's device."""

    def __init__(
        self,
        model: Model,
        method: AnyMethod,
        settings: Optimisation,
        hardware: Hardware,
        seed: int,
    ) -> None:
        self.model, self.method = model.to(hardware.device), method
        self.settings, self.hardware, self.seed = settings, hardware, seed
        self.group = ProcessGroup.current(hardware.device)
        self.optimizer = (
            Muon(model, settings.adamw, self.group, DTYPES[hardware.precision])
            if settings.optimizer == "muon"
            else FlatAdamW(model, settings.adamw)
        )
        self.compiles = False
        self.reducer = GradientReducer(model, self.optimizer, self.group, hardware.precision)
        self._counts: dict[int, list[float]] = {}  # of all workers, by step

    def update(
        self,
        step: int,
        batches: Sequence[Batch],
        loss_scale: float = 1,
        following: Sequence[Batch] | None = None,
        wants_checkpoint: bool = False,
    ) -> Update:
        """Learns from this worker's part of a step's batch, unless the result is not finite.

        All else that the workers must agree on goes with the gradients, and is read in one wait
        for the device. That includes the counts of the `following` step, whose loss they divide.
        """
        dropout = generator(self.seed, Purpose.DROPOUT, step, self.group.rank)
        torch.manual_seed(int(dropout.integers(2**63)))
        tokens, *targets = self._counts.get(step) or self.group.all_reduce(self._count(batches))
        self.model.train(step < self.settings.steps - self.settings.steps_without_dropout)
        own_loss = self.accumulate(batches, targets, loss_scale, together=True)
        own = np.array([wants_checkpoint, *self._count(following or ())], np.float32)
        extras = torch.cat([own_loss[None], as_tensor(own, self.hardware.device)])
        totals = torch.cat([self.reducer.finish(extras), self.optimizer.gradient_norm()[None]])
        loss, due, *counts, norm = totals.tolist()
        self._counts = {} if following is None else {step + 1: counts}
        rate, norm = learning_rate(self.settings, step), norm / loss_scale
        update = Update(loss, norm, rate, int(tokens), bool(due))
        if not update.skipped:
            excess = max(1, norm / (self.settings.adamw.max_gradient_norm or math.inf))
            self.optimizer.step(rate, loss_scale * excess)
        return update

    def accumulate(
        self,
        batches: Sequence[Batch],
        targets: Sequence[float],
        scale: float,
        together: bool = False,
    ) -> Tensor:
        """Replaces the gradients with those of the batches' part of the loss, and returns it.

        `together` says that the other workers are doing so too, for the same update.
        """
        self.optimizer.gradients.zero_()
        total = torch.zeros((), device=self.hardware.device)
        with compiling(self.compiles):
            for number, batch in enumerate(batches, 1):
                with self.hardware.autocast():
                    sums = self.method.losses(self.model, batch)
                means = [each / max(1, count) for each, count in zip(sums, targets, strict=True)]
                loss = torch.stack(means).sum()
                if together and number == len(batches):
                    self.reducer.overlap()
                (loss * scale).backward()
                total += loss.detach()
        return total

    def _count(self, batches: Sequence[Batch]) -> list[float]:
        """The tokens of text, and each term's targets."""
        counts = [[batch.tokens, *self.method.targets(batch)] for batch in batches]
        nothing = [0] * (1 + len(self.method.terms))  # a worker may have no batch
        return [sum(each) for each in zip(nothing, *counts, strict=True)]

    @torch.no_grad()
    def score(self, batches: Sequence[Batch]) -> dict[str, float]:
        """Each term's mean over the batches of all workers, without dropout."""
        self.model.eval()
        terms = self.method.terms
        own = self._summed_losses(batches), self._count(batches)[1:]
        losses, targets = map(self.group.all_reduce, own)
        return {
            term: loss / count if count else math.nan
            for term, loss, count in zip(terms, losses, targets, strict=True)
        }

    def _summed_losses(self, batches: Sequence[Batch]) -> list[float]:
        sums = np.zeros(len(self.method.terms))
        for batch in batches:
            with self.hardware.autocast():
                sums += [*map(float, self.method.losses(self.model, batch))]
        return sums.tolist()


def find_micro_batch_size(learner: Learner, text: Text) -> int:
    """How many sequences a worker computes at a time, which is the same on every worker."""
    own = -(-learner.settings.batch_size // learner.group.size)
    device = learner.hardware.device.type
    most = min(own, max(1, MICRO_BATCH_TOKENS[device] // text.sequence_length))
    if device in _RUNS_OUT:
        most = learner.group.all_reduce_min(
            largest_fitting(lambda size: fits(learner, text, size), most)
        )
    return even_split(own, most)


def use_bf16_if_faster(learner: Learner, text: Text, earlier_layout: str) -> None:
    """On CPUs, for all workers or none. A resumed run keeps its choice, and so its results."""
    is_wide = learner.model.shape.hidden_size >= _BF16_WIDTH
    if not learner.group.all_reduce_min(int(is_wide and cpu_has_bf16())):
        return
    plain, reduced = learner.hardware, replace(learner.hardware, precision="bf16")

    def seconds_on(hardware: Hardware) -> float:
        learner.hardware, size = hardware, max(1, _TRIAL_TOKENS // text.sequence_length)
        return min(repeat(partial(dry_run, learner, text, size), repeat=2, number=1))

    if earlier_layout:
        is_faster = "bf16" in earlier_layout
    else:
        gain = seconds_on(plain) / seconds_on(reduced)
        is_faster = bool(learner.group.all_reduce_min(int(gain > _BF16_GAIN)))
    learner.hardware = reduced if is_faster else plain


def even_split(total: int, most: int) -> int:
    """The smallest size that needs no more micro-batches than `most` would."""
    return -(-total // -(-total // most))


def largest_fitting(fits: Callable[[int], bool], most: int) -> int:
    """The largest size, up to `most`, that fits with room to spare."""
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
        dry_run(learner, text, size)
    except torch.OutOfMemoryError:
        fitted = False
    else:
        fitted = True
    torch.cuda.empty_cache()  # only now has the error let go of the tensors
    return fitted


def dry_run(learner: Learner, text: Text, size: int) -> None:
    """Computes the worst case: full sequences, but for one that makes the batch need a mask."""
    vocabulary, method = text.vocabulary, learner.method
    word = next(each for each in range(vocabulary.size) if each not in vocabulary.special_ids)
    room = text.sequence_length - 2
    whole = np.array([0, room])
    shard = TokenArrays(np.full(room, word), whole, whole, np.packbits(np.ones(room, bool)))
    passages = [Passage.of(shard, [(0, n)], vocabulary) for n in [room] * (size - 1) + [room - 1]]
    random = np.random.default_rng(0)
    batch = Batch.of([method.example(passage, random) for passage in passages])
    learner.model.train()
    learner.accumulate([batch], method.targets(batch), 1)
