"""How long a study will take."""

from typing import TypedDict

from danlu.recipe import Recipe
from tasks.downstream.kind import Plan
from tasks.engines.devices import choose_devices
from tasks.model.cost import START_SECONDS, training_cost, worker_speed
from tasks.model.settings import ModelSettings
from tasks.workflows.ablate import Experiment
from tasks.workflows.forecast import forecast

_BYTES_A_TOKEN = 4
_FINE_TUNING_SPEED = 0.5  # of pretraining's: Transformers' classes, and padded batches


class StudyEstimate(TypedDict):
    study: str
    variants: list[str]
    seeds: list[int]
    tokens: int  # of each run
    hours: float
    gpu_hours: float
    notes: list[str]


def estimate_study(experiment: Experiment) -> StudyEstimate:
    """Counts all its runs one after another, though some may be finished or run side by side."""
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
        * settings.architecture.flops_per_token(length)
    )
    speed = worker_speed(settings.shape.hidden_size, choose_devices(recipe).compute)
    return float(flops / _FINE_TUNING_SPEED / speed)


def describe_study(estimate: StudyEstimate) -> str:
    variants, seeds, hours = len(estimate["variants"]), len(estimate["seeds"]), estimate["hours"]
    time = f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
    on_gpus = f" ({estimate['gpu_hours']:,.1f} GPU-hours)" if estimate["gpu_hours"] else ""
    return (
        f"{estimate['study']}: {variants} variants × {seeds} seed{'s' * (seeds > 1)}, "
        f"{estimate['tokens']:,} tokens each, about {time} hours{on_gpus}"
    )
