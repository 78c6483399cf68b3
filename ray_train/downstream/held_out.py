"""The probe that every method shares: an export's loss on the same masked held-out tokens."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM

from ray_train.data import IGNORED, Batch, Example, validation_examples
from ray_train.downstream.assignment import Assignment
from ray_train.downstream.loading import load_model
from ray_train.launcher import Json
from ray_train.pretrain.job import Sample

_TOKENS_A_BATCH = 4096

Probe = Callable[[Sequence[Example]], Tensor]
"""From masked examples to the logits at their targets, by example and then by position."""


def held_out_loss(assignment: Assignment) -> Json:
    """The mean, and for paired comparisons each sequence's sum and count."""
    sample, probe = Sample(**assignment.facts), load_probe(assignment)
    examples, size = validation_examples(sample), max(1, _TOKENS_A_BATCH // sample.sequence_length)
    sums, counts = list[float](), list[int]()
    for start in range(0, len(examples), size):
        batch = examples[start : start + size]
        labels = [torch.from_numpy(each.labels[each.labels != IGNORED]) for each in batch]
        logits = probe(batch)
        losses = F.cross_entropy(logits, torch.cat(labels).to(logits.device), reduction="none")
        counts += map(len, labels)
        sums += [float(each.sum()) for each in losses.split(counts[start:])]
        assignment.report(len(counts) / len(examples))
    return {
        "loss": sum(sums) / max(1, sum(counts)),
        "targets": sum(counts),
        "sequence_losses": sums,
        "sequence_targets": counts,
    }


def load_probe(assignment: Assignment) -> Probe:
    return partial(logits_at_targets, load_model(assignment, AutoModelForMaskedLM))


@torch.no_grad()
def logits_at_targets(model: Any, examples: Sequence[Example]) -> Tensor:
    config = model.config
    if config.is_encoder_decoder:
        examples = [_for_decoder(each, config.decoder_start_token_id) for each in examples]
    arrays = Batch.of(examples).padded(config.pad_token_id)
    batch = {name: torch.from_numpy(each).to(model.device) for name, each in arrays.items()}
    masked = batch.pop("labels") != IGNORED
    # Scoring the whole vocabulary at every position would cost more than the encoder does.
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][masked]):
        logits: Tensor = model(**batch).logits
    return logits


def _for_decoder(example: Example, start_id: int) -> Example:
    """The decoder reads the original text up to each target."""
    original = np.where(example.labels == IGNORED, example.ids, example.labels)
    decoder = Example(original[:-1], example.labels[1:])  # MASS starts from the text's own <s>
    if start_id != original[0]:
        decoder = Example(np.append(start_id, original[:-1]), example.labels)
    return Example.for_decoder(example.ids, decoder)
