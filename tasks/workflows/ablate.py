"""A study laid over a recipe: its variants are trained on equal budgets, then compared."""

import math
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from danlu.errors import DivergedError, InputError
from danlu.recipe import Recipe, load_recipe, parse_recipe
from danlu.recipe.loading import parse_override
from danlu.recipe.studies import Scale, changed, load_study
from ray_train.architectures.shape import SIZES
from tasks.ablation.stage import AblationStage, Trial
from tasks.core.runner import GateRefusedError, Outcome, Runner
from tasks.core.stage import Inputs, Stage
from tasks.core.workflow import Pass, Plan, Workflow
from tasks.engines import Engine, Engines
from tasks.engines.devices import choose_devices
from tasks.evaluation.corpus_measures import HeldOutProbe
from tasks.evaluation.stage import VariantEvaluation
from tasks.model.cost import START_SECONDS, training_cost, worker_speed
from tasks.model.settings import ModelSettings
from tasks.model.stage import ModelStage
from tasks.model.start import suited_to_its_start
from tasks.pretrained.stage import PretrainedStage
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokens.stage import TokensStage
from tasks.workflows.forecast import Forecast, forecast
from tasks.workflows.line import Line

_PROBE_TOKENS = 50_000
# A variant that learns little is a result, so the recipe's floors do not stop it.
_NO_FLOORS: dict[str, Any] = {
    "gates.model.min_loss_drop": -1e9,
    "gates.model.max_validation_loss": None,
    "gates.evaluation": {},
}


class Experiment(Workflow[list[Outcome]]):
    """Trains a study's variants on equal budgets and compares them, repeating no finished run."""

    job = "ablate"

    def __init__(
        self, recipe: str, study: str, overrides: Sequence[str], scale: Scale, seeds: int | None
    ) -> None:
        self.study = load_study(study)
        if seeds is not None and not 1 <= seeds <= 100:
            raise InputError(f"a study takes 1 to 100 seeds, not {seeds}", "--seeds")
        self._folder = Path(recipe).absolute().parent
        own = [dict([parse_override(each)]) for each in overrides]
        base = self._changed(
            load_recipe(recipe), "the study", *self.study.common_changes(scale), *own
        )
        self.line = Line(base, "tokens")
        super().__init__(self.line.recipe)
        self.runners, self.memo = self.line.runners, self.line.memo
        self.seeds = list(range(base.seed, base.seed + (seeds or self.study.seeds)))
        self._variants = {
            name: suited_to_its_start(
                self._changed(self.recipe, f"the variant `{name}`", variant.changes, _NO_FLOORS),
                self.workspace,
            )
            for name, variant in self.study.variants.items()
        }
        self.has_probe = not any(
            self._has_own_tokenizer(each) or each.pretrain.method == "contrastive"
            for each in self._variants.values()
        )
        if not self.has_probe and not base.evaluate.tasks:
            cause = "these variants share no loss to compare, and the recipe has no task"
            raise InputError(cause, "evaluate.tasks", "add one, such as a `classify` task")
        self.evaluations = {}
        for name in self.variants({}):  # refuses whatever would stop a variant
            self.runner(ModelStage(self._variants[name], self.workspace))
            self.evaluations[name] = VariantEvaluation(self._variants[name], self.workspace, None)
            self.runner(self.evaluations[name])

    @property
    def title(self) -> str:
        return f"{self.recipe.name}: {self.study.name}"

    def engines_needed(self) -> set[Engine]:
        common = super().engines_needed()
        return common | {"ray"} if common else common

    def finish(self, made: Pass, engines: Engines) -> list[Outcome]:
        """Runs the trials. The outcomes are the common stages', and last the comparison's."""
        built = made.artifacts
        starts = {
            name: made.branch(self._token_runners(name, built)) for name in self.variants(built)
        }
        # Seed by seed, so that a study that is stopped early has something of every variant.
        runs = [
            _Run(name, seed, start, self._trial_runners(name, seed, built))
            for seed in self.seeds
            for name, start in starts.items()
        ]
        unfinished = sum(not run.is_finished() for run in runs) if made.builds else 0
        trials = _side_by_side(runs, engines.ray.divide(unfinished) if unfinished else 1)
        made.make(self._comparison(trials, built))
        return made.outcomes

    def _changed(self, recipe: Recipe, origin: str, *layers: Mapping[str, Any]) -> Recipe:
        given = recipe.model_dump(mode="json", exclude_unset=True) | {"workspace": recipe.workspace}
        return parse_recipe(changed(given, *layers), self._folder, origin)

    def _has_own_tokenizer(self, variant: Recipe) -> bool:
        own, common = (
            (each.tokenizer.model_dump(exclude={"spans"}), each.pretrain.init_from)
            for each in (variant, self.recipe)
        )
        return own != common

    def variants(self, built: Inputs) -> list[str]:
        """All but those that mask spans of a kind that the tokens lack."""

        def can_run(variant: Recipe) -> bool:
            kind = variant.pretrain.annotation
            is_known = "tokens" in built and variant.tokenizer == self.recipe.tokenizer
            return not kind or bool(
                built["tokens"].metrics.get(kind) if is_known else variant.tokenizer.spans
            )

        return [name for name, variant in self._variants.items() if can_run(variant)]

    def trial_recipe(self, name: str, seed: int, expected: Forecast) -> Recipe:
        """A variant's recipe. What would follow the data or method is pinned to the study's."""
        variant, (common, _) = self.study.variants[name], expected.training(self.recipe)
        batch_size = max(1, round(common.batch_size * variant.batch))
        pinned = {
            "name": self._name(self.study.name, name),
            "seed": seed,
            "pretrain.tokens": math.ceil(self.budget(expected) * variant.budget),
            "pretrain.batch_size": batch_size,
            "pretrain.sequence_length": common.sequence_length,
            "pretrain.size": self.recipe.pretrain.size
            or _size_of(common.shape.hidden_size, self.recipe),
        }
        if variant.batch != 1:
            pinned["pretrain.learning_rate"] = float(
                f"{common.learning_rate * variant.batch**0.5:.3g}"
            )
        if common.warmup_steps:
            pinned["pretrain.warmup_steps"] = math.ceil(common.warmup_steps / variant.batch)
        return self._changed(
            self.recipe, f"the variant `{name}`", pinned, variant.changes, _NO_FLOORS
        )

    def budget(self, expected: Forecast) -> int:
        settings, steps = expected.training(self.recipe)
        return int(
            settings.budget.get("tokens") or steps * settings.batch_size * settings.sequence_length
        )

    def _name(self, *parts: str) -> str:
        whole = ".".join([self.recipe.name, *parts])
        return whole if len(whole) <= 80 else re.sub(r"^\W+", "", whole[-80:])

    def _token_runners(self, name: str, built: Inputs) -> list[Runner]:
        """The stages that a variant needs if it cannot train on the common tokens."""
        expected, variant = forecast(self.recipe, built), self._variants[name]
        recipe = variant.model_copy(update={"name": self._name(self.study.name, name)})
        share = self.study.variants[name].data
        if self.study.passes:
            share *= min(1, self.budget(expected) / self.study.passes / expected.tokens)
        stages: list[Stage] = []
        if variant.pretrain.init_from not in (None, self.recipe.pretrain.init_from):
            stages.append(PretrainedStage(recipe, self.workspace))
        if self._has_own_tokenizer(variant):
            stages.append(TokenizerStage(recipe, self.workspace))
        if stages or share < 1 or variant.tokenizer != self.recipe.tokenizer:
            stages.append(TokensStage(recipe, self.workspace, float(f"{share:.3g}")))
        return [*map(self.runner, stages)]

    def _trial_runners(self, name: str, seed: int, built: Inputs) -> list[Runner]:
        expected, probe = forecast(self.recipe, built), None
        if self.has_probe:
            recipes = (self.trial_recipe(each, seed, expected) for each in self.variants(built))
            length = min(expected.training(each)[0].sequence_length for each in recipes)
            probe = HeldOutProbe(
                length, self.recipe.seed, self.recipe.pretrain.validation_tokens or _PROBE_TOKENS
            )
        recipe = self.trial_recipe(name, seed, expected)
        stages = (
            ModelStage(recipe, self.workspace),
            VariantEvaluation(recipe, self.workspace, probe),
        )
        return [*map(self.runner, stages)]

    def _comparison(self, trials: Sequence[Trial], built: Inputs) -> Runner:
        recipe = self.recipe.model_copy(update={"name": self._name(self.study.name)})
        return self.runner(
            AblationStage(recipe, self.workspace, self.study, trials, self.notes(built))
        )

    def notes(self, built: Inputs) -> list[str]:
        notes = []
        if left_out := [name for name in self._variants if name not in self.variants(built)]:
            notes.append(
                f"Left out, since `tokenizer.spans` marks no such spans: {', '.join(left_out)}"
            )
        objectives = {str(each.pretrain.method_settings) for each in self._variants.values()}
        if self.has_probe and len(objectives) > 1:
            notes.append(
                "The probe masks single tokens in packed text, which favours a variant that was "
                "trained so. A downstream task is the fairer judge"
            )
        if (
            self.has_probe
            and len({each.pretrain.has_decoder for each in self._variants.values()}) > 1
        ):
            notes.append(
                "A decoder is also shown the true text before each masked token, so its probe "
                "loss is lower for that alone"
            )
        return notes


@dataclass(frozen=True)
class _Run:
    """One variant and seed, to be trained and scored on what `start` has made."""

    variant: str
    seed: int
    start: Pass
    runners: Sequence[Runner]

    def is_finished(self) -> bool:
        return all(step.artifact for step in Plan.of(self.runners, self.start.artifacts))

    def trial(self) -> Trial:
        try:
            made = self.start.branch(self.runners).artifacts
        except (GateRefusedError, DivergedError) as error:  # a finding of the study, not its end
            return Trial(self.variant, self.seed, failure=error.cause)
        return Trial(self.variant, self.seed, made["model"], made["evaluation"])


def _side_by_side(runs: Sequence[_Run], lanes: int) -> list[Trial]:
    if lanes == 1:
        return [run.trial() for run in runs]
    threads = ThreadPoolExecutor(lanes)
    try:
        futures = [threads.submit(copy_context().run, run.trial) for run in runs]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:  # those under way end with the engines
        threads.shutdown(wait=False, cancel_futures=True)


def _size_of(width: int, recipe: Recipe) -> str | None:
    sizes = (name for name, size in SIZES.items() if size.hidden_size == width)
    return None if recipe.pretrain.init_from else next(sizes)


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
        stage, length = experiment.evaluations[name], settings.sequence_length
        plans = stage.plans({}).items()
        tokens = sum(stage.kinds[task].training_tokens(plan, length) for task, plan in plans)
        tuning = _fine_tuning_seconds(tokens, settings, recipe)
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


def _fine_tuning_seconds(tokens: float, settings: ModelSettings, recipe: Recipe) -> float:
    flops = tokens * settings.architecture.flops_per_token(settings.sequence_length)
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
