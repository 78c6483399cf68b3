"""A label, several labels or a number for each text or pair."""

from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification

from danlu.datasets.examples import Example
from danlu.errors import DivergedError
from danlu.formats.pipeline import read_pipeline
from danlu.io.store import Store
from ray_train.downstream.assignment import Assignment
from ray_train.downstream.batching import Batch, Features, features_of
from ray_train.downstream.loading import (
    load_encoder,
    load_model,
    load_tokenizer,
    load_with_new_head,
)
from ray_train.downstream.loop import Loop
from ray_train.downstream.probe import probe
from ray_train.embeddings.encoder import Encoder
from ray_train.launcher import Json

_LOSSES: dict[str, Any] = {
    "single-label": F.cross_entropy,
    "multi-label": F.binary_cross_entropy_with_logits,
    "regression": F.mse_loss,
}


@dataclass(frozen=True)
class _Coding:
    """Between a task's targets and a head's outputs. Numbers are learnt at unit variance."""

    problem: str
    labels: list[str]
    mean: float = 0
    spread: float = 1

    @classmethod
    def of(cls, assignment: Assignment) -> Self:
        problem, labels = assignment.settings["problem"], assignment.settings["labels"]
        if problem != "regression" or not assignment.train:
            return cls(problem, labels)
        targets = [each.target for each in assignment.train]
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
        loss: Tensor = _LOSSES[self.problem](model(**batch).logits.float(), targets)
        return loss


def classify(assignment: Assignment) -> Json:
    coding = _Coding.of(assignment)
    epochs = _predict(assignment, coding)
    is_constant = coding.problem == "regression" and any(len(set(each)) == 1 for each in epochs)
    if is_constant and len({(each.text, each.pair) for each in assignment.asked}) > 1:
        cause = "the model predicts one number for every example, so there is no correlation"
        fix = "check that it reads this language, or lower the task's `learning_rate`"
        raise DivergedError(cause, fix=fix)
    return {"epochs": epochs}


def _predict(assignment: Assignment, coding: _Coding) -> list[list[Any]]:
    tokenizer = load_tokenizer(assignment)
    train, asked = (
        _encode(examples, tokenizer, assignment.settings["max_length"])
        for examples in (assignment.train, assignment.asked)
    )
    targets = [coding.encode(each.target) for each in assignment.train]
    if assignment.settings["mode"] == "probe":
        known, unknown = _frozen_vectors(assignment, train + asked).split([len(train), len(asked)])
        loss = _LOSSES[coding.problem]
        return [coding.decode(probe(known, torch.tensor(targets), unknown, coding.outputs, loss))]
    if train:
        model = load_with_new_head(assignment, AutoModelForSequenceClassification, coding.outputs)
    else:
        model = load_model(assignment, AutoModelForSequenceClassification)
    train = [each | {"labels": target} for each, target in zip(train, targets, strict=True)]
    loop = Loop(model, assignment, coding.loss)
    return loop.run(train, asked, lambda batch, _: coding.decode(model(**batch).logits))


def _encode(examples: list[Example], tokenizer: Any, max_length: int) -> list[Features]:
    if not examples:
        return []
    pairs = None if examples[0].pair is None else [each.pair for each in examples]
    texts = [each.text for each in examples]
    return features_of(tokenizer(texts, pairs, truncation=True, max_length=max_length))


def _frozen_vectors(assignment: Assignment, features: list[Features]) -> Tensor:
    """An embedder's own, for single texts. Otherwise the mean of the last states."""
    examples = assignment.train + assignment.asked
    if examples[0].pair is None and read_pipeline(Store(str(assignment.model))):
        embedder = Encoder(assignment.model, None, assignment.hardware.device)
        embedder.max_length = min(embedder.max_length, assignment.settings["max_length"])
        return embedder.encode([each.text for each in examples], ["own"], assignment.report)["own"]
    encoder = load_encoder(assignment)

    def mean_states(batch: Batch, _: list[int]) -> Tensor:
        mask = batch["attention_mask"].unsqueeze(2)
        return ((encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).float().cpu()

    [vectors] = Loop(encoder, assignment).run([], features, mean_states)
    return torch.stack(vectors)
