"""How well a model fills given blanks from given choices."""

import numpy as np
import torch
from torch.nn import functional as F

from ray_train.data import IGNORED, Example
from ray_train.downstream.assignment import Assignment
from ray_train.downstream.held_out import load_probe
from ray_train.launcher import Json

_TOKENS_A_BATCH = 4096


def fill_blanks(assignment: Assignment) -> Json:
    """The summed loss of each sequence."""
    probe, facts = load_probe(assignment), assignment.facts
    sequences, device = facts["sequences"], assignment.hardware.device
    choices = torch.tensor(facts["choices"], device=device)
    size = max(1, _TOKENS_A_BATCH // max(len(ids) for ids, _ in sequences))
    losses = []
    for start in range(0, len(sequences), size):
        batch = sequences[start : start + size]
        logits = probe([_blanked(ids, places, facts["mask_id"]) for ids, places in batch])
        answers = torch.tensor([ids[n] for ids, places in batch for n in places], device=device)
        each = F.cross_entropy(
            logits[:, choices].float(), torch.searchsorted(choices, answers), reduction="none"
        )
        losses += [float(part.sum()) for part in each.split([len(places) for _, places in batch])]
        assignment.report(len(losses) / len(sequences))
    return {"losses": losses}


def _blanked(ids: list[int], places: list[int], mask_id: int) -> Example:
    seen, labels = np.array(ids), np.full(len(ids), IGNORED)
    labels[places] = seen[places]
    seen[places] = mask_id
    return Example(seen, labels)
