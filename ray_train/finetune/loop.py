"""The one loop that fine-tunes every kind of head and predicts with it, and the linear probe.

Examples go in batches of like lengths, so that little is spent on padding.
"""

import gc
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np
import torch
from torch import Tensor

from danlu.datasets.examples import Example
from danlu.errors import DanluError
from ray_train.finetune.job import JobInputs, Keeper, Predictions, Schedule, Tuning
from ray_train.finetune.loading import Loader, PrecisionError
from ray_train.finetune.used_words import UsedWords
from ray_train.hardware import Hardware, keep_freed_memory, select_hardware

_TRAINING_COST = 3  # of a token, beside a prediction's


Features = dict[str, Any]  # a model's arguments for one example: numbers, or lists of them
Batch = dict[str, torch.Tensor]

Predict = Callable[[Batch, list[int]], Iterable[Any]]  # given a batch and its examples' numbers
_Own = ParamSpec("_Own")
IGNORED = -100
_BATCHES_SORTED_TOGETHER = 20
_TOKENS_A_PASS = {"cpu": 4096, "cuda": 8192}  # what a large model can train on in 16 GB
_PROBE_PENALTY = 10  # on squared weights, at unit variance: scikit-learn's C = 0.1
_PROBE_ITERATIONS = 100


@dataclass(frozen=True)
class TuningRun:
    """What the code of a head works with."""

    train: list[Example]
    asked: list[Example]
    tuning: Tuning
    load: Loader
    report: Callable[[float], None]
    keeper: Keeper | None = None

    @property
    def max_length(self) -> int:
        return self.tuning.schedule.max_length

    def collect(self, epochs: Iterable[list[Any]], save: Callable[[Path], None]) -> list[list[Any]]:
        """Takes each epoch's predictions while the model is as that epoch left it."""
        keeper, found, best = self.keeper, [], -math.inf
        for predictions in epochs:
            found.append(predictions)
            if keeper and keeper.judge and not (score := keeper.judge(predictions)) <= best:
                best = score
                save(keeper.folder)
        if keeper and not keeper.judge:
            save(keeper.folder)
        return found


def tuning_job(
    head: Callable[Concatenate[TuningRun, _Own], Predictions],
) -> Callable[Concatenate[JobInputs, Tuning, _Own], Predictions]:
    """Runs a head's code under the job's seed, in a precision that the model fits in.

    On a GPU without bf16, `auto` is fp16, and then fp32 if the model overflows.
    """

    @wraps(head)
    def job(
        inputs: JobInputs, tuning: Tuning, /, *own: _Own.args, **named: _Own.kwargs
    ) -> Predictions:
        torch.manual_seed(tuning.seed)
        keep_freed_memory()
        load = Loader(inputs.model, select_hardware(inputs.gpu, tuning.precision), tuning.mode)
        run = TuningRun(inputs.train, inputs.asked, tuning, load, inputs.report, inputs.keeper)
        try:
            return head(run, *own, **named)
        except PrecisionError:
            if tuning.precision != "auto":
                raise
        gc.collect()  # so that the first attempt's model has left the GPU
        result = job(inputs, replace(tuning, precision="fp32"), *own, **named)
        result.setdefault("details", {})["precision"] = "fp32"
        return result

    return job


def _own_loss(model: Any, batch: Batch) -> torch.Tensor:
    loss: torch.Tensor = model(**batch).loss
    return loss


@dataclass
class Loop:
    """For a loss that is a mean over examples, so that a batch can be cut into passes."""

    model: Any
    job: TuningRun
    loss: Callable[[Any, Batch], torch.Tensor] = _own_loss
    copies: int = 1  # of an example that a prediction holds at once, as a beam search does
    _work: int = field(default=1, init=False)
    _done: int = field(default=0, init=False)

    def run(
        self, train: list[Features], asked: list[Features], predict: Predict
    ) -> Iterator[list[Any]]:
        """The predictions after every epoch, or after the last alone, or with no training."""
        epochs = self.job.tuning.schedule.epochs if train else 0
        predicted = range(epochs) if self.job.tuning.every_epoch else [epochs - 1]
        self._work = _TRAINING_COST * epochs * sum(_lengths_of(train))
        self._work += len(predicted) * self.copies * sum(_lengths_of(asked))
        for epoch in self._train(train) if train else [None]:
            if epoch is None or epoch in predicted:
                yield self._predict(asked, predict)

    def _predict(self, features: Sequence[Features], predict: Predict) -> list[Any]:
        lengths, hardware = _lengths_of(features), self.job.load.hardware
        predictions: dict[int, Any] = {}
        self.model.eval()
        with torch.no_grad(), hardware.autocast():
            for numbers in passes(range(len(lengths)), lengths, hardware.device, self.copies):
                batch = _collate([features[n] for n in numbers], self.model)
                predictions.update(zip(numbers, predict(batch, numbers), strict=True))
                self._advance(self.copies * sum(lengths[n] for n in numbers))
        return [predictions[number] for number in range(len(lengths))]

    def _train(self, features: Sequence[Features]) -> Iterator[int]:
        """Yields each epoch's number as it ends."""
        schedule, hardware = self.job.tuning.schedule, self.job.load.hardware
        lengths, seeded = _lengths_of(features), random.Random(self.job.tuning.seed)
        steps = schedule.epochs * math.ceil(len(features) / schedule.batch_size)
        words = UsedWords(self.model, (n for each in features for n in each["input_ids"]))
        with words.alone():
            optimizer = Optimizer(self.model, schedule, steps, hardware)
        for epoch in range(schedule.epochs):
            self.model.train()
            with words.alone():
                for numbers in shuffled_batches(lengths, schedule.batch_size, seeded):
                    self._step([features[n] for n in numbers], optimizer)
                optimizer.require_finite(epoch)
            words.write_back(optimizer.decay)
            yield epoch

    def _step(self, features: list[Features], optimizer: "Optimizer") -> None:
        lengths, hardware = _lengths_of(features), self.job.load.hardware
        for part in passes(range(len(features)), lengths, hardware.device):
            batch = _collate([features[n] for n in part], self.model)
            with hardware.autocast():
                loss = self.loss(self.model, batch) * len(part) / len(features)
            optimizer.backward(loss)
        optimizer.step()
        self._advance(_TRAINING_COST * sum(lengths))

    def _advance(self, work: int) -> None:
        self._done += work
        self.job.report(self._done / self._work)


class Optimizer:
    """AdamW under a linear warm-up and decay, with the loss scaled in fp16."""

    def __init__(self, model: Any, schedule: Schedule, steps: int, hardware: Hardware) -> None:
        self._model, self._schedule = model, schedule
        self._adamw = _adamw(model, schedule.weight_decay)
        self.decay = 1.0  # what the steps so far leave of a weight that has no gradient
        self._shares = _rise_and_fall(steps, schedule.warmup)
        self._scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self) -> None:
        rate = self._schedule.learning_rate * next(self._shares)
        for group in self._adamw.param_groups:
            group["lr"] = rate
        self.decay *= 1 - rate * self._schedule.weight_decay
        if limit := self._schedule.clip_norm:
            self._scaler.unscale_(self._adamw)
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), limit, foreach=True)
        self._scaler.step(self._adamw)
        self._scaler.update()
        self._adamw.zero_grad()

    def require_finite(self, epoch: int) -> None:
        if not all(weight.isfinite().all() for weight in self._model.parameters()):
            fix = "lower the task's `learning_rate`"
            raise DanluError(f"fine-tuning diverged in epoch {epoch + 1}", fix=fix)


def _adamw(model: Any, weight_decay: float) -> torch.optim.AdamW:
    matrices = [weight for weight in model.parameters() if weight.ndim > 1]
    vectors = [weight for weight in model.parameters() if weight.ndim <= 1]
    groups = [
        {"params": matrices, "weight_decay": weight_decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-6, fused=True)


def _rise_and_fall(steps: int, warmup: float) -> Iterator[float]:
    rising = max(1, round(warmup * steps))
    return (min((n + 1) / rising, (steps - n) / max(1, steps - rising), 1) for n in range(steps))


def _lengths_of(features: Sequence[Features]) -> list[int]:
    return [len(each["input_ids"]) for each in features]


def shuffled_batches(lengths: Sequence[int], size: int, seeded: random.Random) -> list[list[int]]:
    """One epoch. Every example is in one batch, and at most one batch is short."""
    order = seeded.sample(range(len(lengths)), len(lengths))
    window = size * _BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), window):
        order[start : start + window] = sorted(
            order[start : start + window], key=lengths.__getitem__
        )
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return seeded.sample(batches, len(batches))


def passes(
    numbers: Sequence[int], lengths: Sequence[int], device: torch.device, copies: int = 1
) -> Iterator[list[int]]:
    """Cuts examples into what fits in memory at once, the longest first."""
    order = sorted(numbers, key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, _TOKENS_A_PASS[device.type] // (lengths[order[start]] * copies))
        yield order[start : start + size]
        start += size


def _collate(features: Sequence[Features], model: Any) -> Batch:
    fillers = {"input_ids": model.config.pad_token_id or 0, "labels": IGNORED, "inner": IGNORED}
    columns = {name: [each[name] for each in features] for name in features[0]}
    columns["attention_mask"] = [[1] * len(ids) for ids in columns["input_ids"]]
    if getattr(model.config, "type_vocab_size", 1) < 2:
        columns.pop("token_type_ids", None)
    return {
        name: _padded(values, fillers.get(name, 0)).to(model.device)
        for name, values in columns.items()
    }


def _padded(values: list[Any], filler: int) -> torch.Tensor:
    if isinstance(values[0], list):
        width = max(map(len, values))
        values = [row + [filler] * (width - len(row)) for row in values]
    array = np.array(values)
    return torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)


def features_of(encoded: Any) -> list[Features]:
    """From what a tokenizer returns for a list of texts."""
    names = [name for name in ("input_ids", "token_type_ids") if name in encoded]
    rows = zip(*(encoded[name] for name in names), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def probe(
    train: Tensor, targets: Tensor, asked: Tensor, outputs: int, loss: Callable[..., Tensor]
) -> Tensor:
    """Fits a linear head to frozen vectors, and gives its outputs for those asked about.

    The problem is convex, so no seed matters.
    """
    mean, spread = train.mean(0), train.std(0, correction=0).clamp_min(1e-6)
    inputs = (train - mean) / spread
    weight = train.new_zeros(train.shape[1], outputs, requires_grad=True)
    bias = train.new_zeros(outputs, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=_PROBE_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        fit = loss(inputs @ weight + bias, targets, reduction="sum")
        value = (fit + _PROBE_PENALTY / 2 * weight.square().sum()) / len(inputs)
        value.backward()
        return value

    optimizer.step(objective)
    return ((asked - mean) / spread @ weight + bias).detach()
