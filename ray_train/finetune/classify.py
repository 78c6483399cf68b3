"""A label, several labels or a number for each text or pair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification

from danlu.datasets.examples import Example, Problem
from danlu.errors import DivergedError
from danlu.formats.pipeline import read_pipeline
from danlu.io.store import Store
from ray_train.embeddings.encoder import Encoder
from ray_train.finetune.job import Predictions
from ray_train.finetune.loading import name_labels
from ray_train.finetune.loop import (
    Batch,
    Features,
    Loop,
    TuningRun,
    features_of,
    probe,
    tuning_job,
)

_LOSSES: dict[Problem, Callable[..., Tensor]] = {
    "single-label": F.cross_entropy,
    "multi-label": F.binary_cross_entropy_with_logits,
    "regression": F.mse_loss,
}
PROBLEM_TYPES: dict[Problem, str] = {  # as Transformers calls them
    "single-label": "single_label_classification",
    "multi-label": "multi_label_classification",
    "regression": "regression",
}


@dataclass(frozen=True)
class _Coding:
    """Between a task's targets and a head's outputs. Numbers are learnt at unit variance."""

    problem: Problem
    labels: list[str]
    mean: float = 0
    spread: float = 1

    @classmethod
    def of(cls, problem: Problem, labels: list[str], train: list[Example]) -> Self:
        if problem != "regression" or not train:
            return cls(problem, labels)
        targets = [each.target for each in train]
        return cls(problem, labels, fmean(targets), pstdev(targets) or 1)

    @property
    def outputs(self) -> int:
        return len(self.labels) or 1

    def encode(self, target: Any) -> Any:
        if self.problem == "regression":
            return [(target - self.mean) / self.spread]
        if self.problem == "multi-label":
            return [float(label in target) for label in self.labels]
        return self.labels.index(target)

    def decode(self, logits: Tensor) -> list[Any]:
        if self.problem == "regression":
            return [round(self.mean + self.spread * each, 6) for each in logits[:, 0].tolist()]
        if self.problem == "multi-label":
            return [[self.labels[n] for n in row.nonzero().flatten()] for row in logits.cpu() > 0]
        return [self.labels[number] for number in logits.argmax(1).tolist()]

    def loss(self, model: Any, batch: Batch) -> Tensor:
        targets = batch.pop("labels")
        return _LOSSES[self.problem](model(**batch).logits.float(), targets)


@tuning_job
def classify(run: TuningRun, problem: Problem, labels: list[str]) -> Predictions:
    """`labels` name the head's outputs. A regression has none."""
    coding = _Coding.of(problem, labels, run.train)
    epochs = _predict(run, coding)
    is_constant = coding.problem == "regression" and any(len(set(each)) == 1 for each in epochs)
    if is_constant and len({(each.text, each.pair) for each in run.asked}) > 1:
        cause = "the model predicts one number for every example, so there is no correlation"
        fix = "check that it reads this language, or lower the task's `learning_rate`"
        raise DivergedError(cause, fix=fix)
    return {"epochs": epochs}


def _predict(run: TuningRun, coding: _Coding) -> list[list[Any]]:
    tokenizer = run.load.tokenizer()
    train, asked = (
        _encode(examples, tokenizer, run.max_length) for examples in (run.train, run.asked)
    )
    targets = [coding.encode(each.target) for each in run.train]
    if run.tuning.mode == "probe":
        known, unknown = _frozen_vectors(run, train + asked).split([len(train), len(asked)])
        loss = _LOSSES[coding.problem]
        return [coding.decode(probe(known, torch.tensor(targets), unknown, coding.outputs, loss))]
    if train:
        model = run.load.model_with_new_head(AutoModelForSequenceClassification, coding.outputs)
    else:
        model = run.load.model(AutoModelForSequenceClassification)
    train = [each | {"labels": target} for each, target in zip(train, targets, strict=True)]
    loop = Loop(model, run, coding.loss)
    epochs = loop.run(train, asked, lambda batch, _: coding.decode(model(**batch).logits))
    tokenizer.model_max_length = run.max_length
    return run.collect(epochs, partial(_save, model, tokenizer, coding))


def _save(model: Any, tokenizer: Any, coding: _Coding, folder: Path) -> None:
    """A regression's last layer is scaled back, so that it gives the task's own numbers."""
    weights = model.state_dict()
    if coding.problem == "regression":
        *_, last = (name for name, each in model.named_modules() if isinstance(each, nn.Linear))
        weights[f"{last}.weight"] = weights[f"{last}.weight"] * coding.spread
        weights[f"{last}.bias"] = weights[f"{last}.bias"] * coding.spread + coding.mean
    name_labels(model, coding.labels or ["score"])
    model.config.problem_type = PROBLEM_TYPES[coding.problem]
    model.save_pretrained(folder, state_dict=weights)
    tokenizer.save_pretrained(folder)


def _encode(examples: list[Example], tokenizer: Any, max_length: int) -> list[Features]:
    if not examples:
        return []
    pairs = None if examples[0].pair is None else [each.pair for each in examples]
    texts = [each.text for each in examples]
    return features_of(tokenizer(texts, pairs, truncation=True, max_length=max_length))


def _frozen_vectors(run: TuningRun, features: list[Features]) -> Tensor:
    """An embedder's own, for single texts. Otherwise the mean of the last states."""
    examples = run.train + run.asked
    if examples[0].pair is None and read_pipeline(Store(str(run.load.folder))):
        embedder = Encoder(run.load.folder, None, run.load.hardware.device)
        embedder.max_length = min(embedder.max_length, run.max_length)
        return embedder.encode([each.text for each in examples], ["own"], run.report)["own"]
    encoder = run.load.encoder()

    def mean_states(batch: Batch, _: list[int]) -> Tensor:
        mask = batch["attention_mask"].unsqueeze(2)
        return ((encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).float().cpu()

    [vectors] = Loop(encoder, run).run([], features, mean_states)
    return torch.stack(vectors)
