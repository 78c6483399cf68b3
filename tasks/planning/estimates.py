"""The size and cost of a whole run, as JSON values."""

from typing import Any

from danlu.recipe import Recipe
from ray_train.cards import data_sheet
from tasks.engines.devices import choose_devices
from tasks.evaluation.kinds.kind import Plan
from tasks.model.cost import START_SECONDS, card_of, training_cost, worker_speed
from tasks.model.settings import ModelSettings
from tasks.planning.forecast import Forecast, forecast
from tasks.workflows.ablate import Experiment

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


# MERGED: How long a study will take.
_BYTES_A_TOKEN = 4
_FINE_TUNING_SPEED = 0.5  # of pretraining's: Transformers' classes, and padded batches


def estimate_study(experiment: Experiment) -> dict[str, Any]:
    """Of all its runs, one after another, though some may be finished or run side by side."""
    steps = experiment.line.plan()
    built = {step.kind: step.artifact for step in steps if step.artifact}
    expected, seconds = forecast(experiment.recipe, built), {}
    for name in experiment.variants(built):
        recipe = experiment.trial_recipe(name, experiment.seeds[0], expected)
        settings, count = expected.training(recipe)
        plans = experiment.evaluations[name].plans({}).values()
        tuning = sum(_fine_tuning_seconds(plan, settings, recipe) for plan in plans)
        seconds[name] = START_SECONDS + training_cost(settings, count, recipe).seconds + tuning
    hours = len(experiment.seeds) * sum(seconds.values()) / 3600
    compute = choose_devices(experiment.recipe).compute
    return {
        "study": experiment.study.name,
        "variants": list(seconds),
        "seeds": experiment.seeds,
        "tokens": experiment.budget(expected),
        "hours": hours,
        "gpu_hours": hours * compute.workers if compute.accelerator else 0,
        "notes": experiment.notes(built),
    }


def _fine_tuning_seconds(plan: Plan, settings: ModelSettings, recipe: Recipe) -> float:
    length = settings.sequence_length
    texts = (each.text + (each.pair or "") for each in plan.train if isinstance(each.text, str))
    tokens = sum(min(length, 2 + len(text.encode()) / _BYTES_A_TOKEN) for text in texts)
    flops = (
        len(plan.jobs)
        * (plan.settings.get("epochs") or 1)
        * tokens
        * settings.shape.flops_per_token(length)
    )
    speed = worker_speed(settings.shape.hidden_size, choose_devices(recipe).compute)
    return float(flops / _FINE_TUNING_SPEED / speed)


def describe_study(estimate: dict[str, Any]) -> str:
    variants, seeds, hours = len(estimate["variants"]), len(estimate["seeds"]), estimate["hours"]
    time = f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
    on_gpus = f" ({estimate['gpu_hours']:,.1f} GPU-hours)" if estimate["gpu_hours"] else ""
    return (
        f"{estimate['study']}: {variants} variants × {seeds} seed{'s' * (seeds > 1)}, "
        f"{estimate['tokens']:,} tokens each, about {time} hours{on_gpus}"
    )
