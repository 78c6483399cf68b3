"""An export's loss at masked positions: the held-out probe, and the verdict's cloze test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForMaskedLM

from ray_train.architectures.layers.stock import TargetScorer
from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.data.shards import Sample
from ray_train.data.stream import validation_examples
from ray_train.finetune.job import Cloze, HeldOutLoss, JobInputs
from ray_train.finetune.loading import Loader
from ray_train.hardware import keep_freed_memory, select_hardware

_TOKENS_A_BATCH = 4096


def held_out_loss(inputs: JobInputs, sample: Sample) -> HeldOutLoss:
    """The probe that every method shares: the same held-out tokens, under the same masks."""
    model, examples = _load(inputs, needs_whole_head=True), validation_examples(sample)
    size = max(1, _TOKENS_A_BATCH // sample.sequence_length)
    targets, sums, counts = Targets(model), list[float](), list[int]()
    for start in range(0, len(examples), size):
        batch = examples[start : start + size]
        labels = [torch.from_numpy(each.labels[each.labels != IGNORED]) for each in batch]
        logits = targets.logits(batch)
        losses = F.cross_entropy(logits, torch.cat(labels).to(logits.device), reduction="none")
        counts += map(len, labels)
        sums += [float(each.sum()) for each in losses.split(counts[start:])]
        inputs.report(len(counts) / len(examples))
    return {
        "loss": sum(sums) / max(1, sum(counts)),
        "targets": sum(counts),
        "sequence_losses": sums,
        "sequence_targets": counts,
    }


def fill_blanks(inputs: JobInputs, cloze: Cloze, needs_whole_head: bool) -> list[float]:
    """The summed loss of each sequence, with only the given choices allowed in a blank."""
    model, sequences = _load(inputs, needs_whole_head), cloze["sequences"]
    choices = torch.tensor(cloze["choices"], device=model.device)
    size = max(1, _TOKENS_A_BATCH // max(len(ids) for ids, _ in sequences))
    targets, losses = Targets(model), []
    for start in range(0, len(sequences), size):
        batch = sequences[start : start + size]
        blanked = [_blanked(ids, places, cloze["mask_id"]) for ids, places in batch]
        logits = targets.logits(blanked)[:, choices].float()
        answers = choices.new_tensor([ids[n] for ids, places in batch for n in places])
        each = F.cross_entropy(logits, torch.searchsorted(choices, answers), reduction="none")
        losses += [float(part.sum()) for part in each.split([len(places) for _, places in batch])]
        inputs.report(len(losses) / len(sequences))
    return losses


class Targets:
    """A model's logits at the targets, by example and then by position.

    Scoring the whole vocabulary at every position would cost more than the encoder does.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._score = self._in_decoder if model.config.is_encoder_decoder else TargetScorer(model)

    @torch.no_grad()
    def logits(self, examples: Sequence[Example]) -> Tensor:
        config, device = self._model.config, self._model.device
        if config.is_encoder_decoder:
            examples = [_for_decoder(each, config.decoder_start_token_id) for each in examples]
        arrays = Batch.of(examples).padded(config.pad_token_id or 0)
        batch = {name: torch.from_numpy(each).to(device) for name, each in arrays.items()}
        cells = (batch.pop("labels").flatten() != IGNORED).nonzero()[:, 0]
        return self._score(batch, cells)

    def _in_decoder(self, batch: Mapping[str, Tensor], cells: Tensor) -> Tensor:
        head = self._model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, given: given[0].flatten(0, 1)[cells]):
            logits: Tensor = self._model(**batch).logits
        return logits


def _load(inputs: JobInputs, needs_whole_head: bool) -> Any:
    torch.manual_seed(0)  # for whatever the head lacks
    keep_freed_memory()
    hardware = select_hardware(inputs.gpu, "fp32")
    loader = Loader(inputs.model, hardware, "as-is" if needs_whole_head else "probe")
    return loader.model(AutoModelForMaskedLM)


def _blanked(ids: list[int], places: list[int], mask_id: int) -> Example:
    seen, labels = np.array(ids), np.full(len(ids), IGNORED)
    labels[places] = seen[places]
    seen[places] = mask_id
    return Example(seen, labels)


def _for_decoder(example: Example, start_id: int) -> Example:
    """The decoder reads the original text up to each target."""
    original = np.where(example.labels == IGNORED, example.ids, example.labels)
    decoder = Example(original[:-1], example.labels[1:])  # MASS starts from the text's own <s>
    if start_id != original[0]:
        decoder = Example(np.append(start_id, original[:-1]), example.labels)
    return Example.for_decoder(example.ids, decoder)
