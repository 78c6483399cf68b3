"""The size and cost of a whole run, as JSON values."""

from typing import Any

from danlu.recipe import Recipe
from ray_train.data_sheets import data_sheet
from tasks.devices import choose_devices
from tasks.estimates.forecast import Forecast
from tasks.model.cost import card_of, training_cost

_PACKED = 0.37  # text in Parquet with zstd
_SIGNATURE_BYTES, _LEDGER_BYTES, _SHUFFLE_BYTES = 560, 160, 1000  # a document
_STARTS_BYTES = 0.45  # a token
_CORPUS_BYTES_A_SECOND, _TOKENS_BYTES_A_SECOND = 10e6, 7e6  # of a core


def estimate_line(recipe: Recipe, expected: Forecast) -> dict[str, Any]:
    settings, steps = expected.training(recipe)
    cost, text = training_cost(settings, steps, recipe), expected.text
    trained = steps * settings.batch_size * settings.sequence_length
    parameters, hours = settings.shape.parameters, cost.seconds / 3600
    compute = choose_devices(recipe).compute
    on_gpus = compute.accelerator is not None
    assumptions = list(expected.assumptions)
    if compute.accelerator and not data_sheet(compute.accelerator):
        assumptions.append(f"The {compute.accelerator}'s speed and memory are taken to be a V100's")
    storage = {
        "corpus": _PACKED * text.bytes + _LEDGER_BYTES * text.documents,
        "cache": _PACKED * text.bytes + _SIGNATURE_BYTES * text.documents,
        "tokens": expected.tokens
        * ((2 if expected.vocabulary.size <= 2**16 else 4) + _STARTS_BYTES),
        "model": 4 * parameters,
        "temporary": max(
            _SHUFFLE_BYTES * text.documents,
            12 * parameters * (recipe.pretrain.keep_checkpoints + 2),
        ),
    }
    data_seconds = text.bytes / _CORPUS_BYTES_A_SECOND + text.bytes / _TOKENS_BYTES_A_SECOND
    return {
        "text_bytes": round(text.bytes),
        "documents": round(text.documents),
        "tokens": expected.tokens,
        "parameters": parameters,
        "steps": steps,
        "trained_tokens": trained,
        "epochs": trained / expected.tokens,
        "storage_bytes": {part: round(size) for part, size in storage.items()},
        "data_core_hours": data_seconds / 3600,
        "compute_seconds_a_step": cost.compute_seconds,
        "all_reduce_seconds_a_step": cost.all_reduce_seconds,
        "hours": hours,
        "gpu_hours": hours * compute.workers if on_gpus else 0,
        "gpu_memory_bytes": cost.gpu_bytes and round(cost.gpu_bytes),
        "card_memory_bytes": round(card_of(compute).gigabytes * 1e9) if on_gpus else None,
        "micro_batch_size": cost.micro_batch_size,
        "assumptions": assumptions,
    }
