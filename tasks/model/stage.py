"""The model stage: pretraining on Ray Train, and an export that Transformers loads."""

import math
import shlex
from collections.abc import Callable, Mapping

from danlu import progress
from danlu.errors import InputError
from danlu.formats import model as model_format
from danlu.io.store import Store
from danlu.kinds.mix import Part, part_source
from danlu.recipe import Recipe
from danlu.recipe.corpus import source_shares
from danlu.recipe.methods import ANNOTATIONS, MaskingSwitches
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import model as suite
from ray_train.methods import METHODS
from ray_train.pretrain.job import Notice, TrainingEvent
from ray_train.pretrain.requests import MeasureExport, TrainModel
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.model.card import write_card
from tasks.model.cost import describe_run, duration
from tasks.model.settings import (
    ModelSettings,
    count_steps,
    for_embedder,
    resolve_settings,
    suitable_shape,
)
from tasks.model.start import find_starting_config

_FIGURES = {  # on the progress bar
    "loss": "loss {:.3f}",
    "validation_perplexity": "val ppl {:,.1f}",
    "learning_rate": "lr {:.1e}",
    "gradient_norm": "grad {:.2f}",
    "loss_scale": "scale {:g}",
    "tokens_per_second": "{:,.0f} tok/s",
}


class ModelStage(Stage):
    kind = "model"
    version = 1
    engines = ("ray",)
    payload = (f"{model_format.FOLDER}/",)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("tokenizer", "tokens", *(["pretrained"] if self.recipe.pretrain.init_from else []))

    def prepare(self, memo: ChecksumMemo) -> Sources:
        given, switches = self.recipe.pretrain, self.recipe.pretrain.switches
        masking = switches.masking if isinstance(switches, MaskingSwitches) else None
        if masking in ANNOTATIONS and not self.recipe.tokenizer.spans:
            fix = "say where they come from in tokenizer.spans"
            raise InputError(f"{masking} masking needs annotated spans", "pretrain.masking", fix)
        if METHODS[given.method].architecture.has_decoder and self.recipe.embeddings:
            cause = f"{given.method} has a decoder, which sentence-transformers would run as well"
            raise InputError(cause, "embeddings", "remove it, or choose a method with no decoder")
        if config := find_starting_config(self.recipe, self.workspace):
            suitable_shape(given, config)
        return {}

    def settings(self, inputs: Inputs) -> Settings:
        return self.model_settings(inputs).as_json()

    def model_settings(self, inputs: Inputs) -> ModelSettings:
        return resolve_settings(self.recipe, inputs)

    def outlook(self, inputs: Inputs) -> str:
        settings = self.model_settings(inputs)
        steps = settings.steps(inputs["tokens"].metrics["train_tokens"])
        return describe_run(settings, steps, self.recipe)

    def build(self, job: Job) -> Built:
        from tasks.model.job import describe_training

        with progress.track("Starting Ray"):
            job.engines.ray.check(self.workspace.store)
        settings = ModelSettings.from_json(job.settings)
        training, size = describe_training(self.recipe, job), self.recipe.pretrain.size
        if size and settings.architecture.sizes[size] != settings.shape.size:
            progress.say(f"The size follows `init_from`, so `size: {size}` is not used")
        steps = training.optimisation.steps
        progress.say(f"Training {describe_run(settings, steps, self.recipe)}")
        logdir = shlex.quote(training.live_tensorboard.url)
        progress.say(f"To watch its curves: tensorboard --logdir {logdir}")
        with progress.track("Training", steps) as bar:
            bar.update(0, "starting the workers")
            result = job.engines.ray.train(TrainModel(job=training), _show_on(bar), job.work.url)
        assert result is not None
        if training.output_url != job.output.url:
            Store(training.output_url).copy_to(job.output)
        metrics = result.metrics()
        write_card(self.name, self.workspace, job, metrics)
        return Built(metrics)

    def measure(self, job: Job, built: Built) -> Measurements:
        with progress.track("Reloading the export"):
            request = MeasureExport(output_url=job.output.url, work_url=job.work.url)
            [report] = job.engines.ray.map([request])
        counts, detail = report.non_finite.items(), "; ".join(report.problems)
        export = {
            "problems": len(report.problems),
            "logit_difference": report.logit_difference,
            "detail": detail,
        }
        return Measurements(
            tables={
                "training": [_training_row(built.metrics)],
                "weights": [{"tensor": name, "non_finite": count} for name, count in counts],
                "export": [export],
            },
            examples={
                suite.FINITE: [example(name) for name, count in counts if count][:MAX_EXAMPLES],
                suite.RELOADS: [example("export", detail)] if detail else [],
            },
        )

    def checks(self) -> list[Check]:
        return suite.model_checks(self.recipe.gates.model)


def _show_on(bar: progress.Bar) -> Callable[[TrainingEvent], None]:
    latest: dict[str, float] = {}

    def show(event: TrainingEvent) -> None:
        if isinstance(event, Notice):
            progress.say(event.message)
            return
        latest.update(event)
        parts = [form.format(latest[name]) for name, form in _FIGURES.items() if name in latest]
        if latest.get("seconds_left"):
            parts.append(f"{duration(latest['seconds_left'])} left")
        bar.update(event.step, " · ".join(parts))

    return show


def _training_row(metrics: Row) -> Row:
    """Next-sentence prediction is not judged: one target a sequence is too few to show a drop."""
    sample = "training" if "training_loss" in metrics else "validation"
    judged = [key for key in (f"{sample}_loss", f"{sample}_span_boundary_loss") if key in metrics]
    before, after = ([metrics[prefix + key] for key in judged] for prefix in ("initial_", ""))
    numbers = {name: value for name, value in metrics.items() if not isinstance(value, str | list)}
    return numbers | {"loss_drop": None if None in before + after else sum(before) - sum(after)}


_MOST_EPOCHS = 3
_MIN_STEPS = 20


class ChallengerStage(ModelStage):
    """Trains on `lost_tokens` or more, to make up for the training that a take-down undoes."""

    def __init__(self, recipe: Recipe, workspace: Workspace, lost_tokens: int) -> None:
        super().__init__(recipe, workspace)
        self.lost_tokens = lost_tokens

    def model_settings(self, inputs: Inputs) -> ModelSettings:
        usual = self._usual_settings(inputs)
        steps = math.ceil(self.lost_tokens / usual.tokens_a_step)
        if steps <= usual.steps(inputs["tokens"].metrics["train_tokens"]):
            return usual
        return usual.model_copy(update={"budget": {"steps": steps}})

    def _usual_settings(self, inputs: Inputs) -> ModelSettings:
        return resolve_settings(self.recipe, inputs)


class ContinuedModelStage(ChallengerStage):
    """Continues the champion. Its `tokens` are a mix of new and old text."""

    def _usual_settings(self, inputs: Inputs) -> ModelSettings:
        given, mix = self.recipe.retrain, inputs["tokens"]
        tokens = self.workspace.get(mix.manifest.inputs["tokens"].ref)
        whole = resolve_settings(self.recipe, {**inputs, "tokens": tokens})
        sizes, parts = tokens.metrics["sources"], mix.metrics["sources"]
        new, old = (part_shares(part, parts, sizes, whole.weights) for part in ("new", "old"))
        old_share = given.old_share if old else 0
        weights = {name: (1 - old_share) * share for name, share in new.items()}
        weights |= {name: old_share * share for name, share in old.items()}
        an_epoch = sum(parts[name] for name in new) / (1 - old_share)
        a_step = whole.tokens_a_step
        budget = scaled_budget(whole.budget, a_step, sum(sizes.values()), an_epoch, given.epochs)
        month = whole.model_copy(update={"weights": weights, "budget": budget})
        if METHODS[month.method].makes_embedder:
            return for_embedder(
                month, self.recipe.pretrain, count_steps(budget, a_step, 1), inputs["pretrained"]
            )
        return month


def part_shares(
    part: Part,
    parts: Mapping[str, int],
    sizes: Mapping[str, int],
    weights: Mapping[str, float] | None,
) -> dict[str, float]:
    """The sources' shares of one part, in which each token is as likely as in a whole run."""
    likelihoods = {
        name: share * parts[name] / sizes[source]
        for source, share in source_shares(weights, sizes).items()
        if (name := part_source(part, source)) in parts
    }
    return {name: each / sum(likelihoods.values()) for name, each in likelihoods.items()}


def scaled_budget(
    whole: Mapping[str, float],
    a_step: int,
    corpus_tokens: int,
    an_epoch: float,
    epochs: float | None,
) -> dict[str, float]:
    """`an_epoch` is the tokens of one pass over the new text, with the old that goes with it."""
    if epochs:
        return {"tokens": math.ceil(epochs * an_epoch)}
    steps = count_steps(whole, a_step, corpus_tokens)
    scaled = min(steps / corpus_tokens, _MOST_EPOCHS / a_step) * an_epoch
    return {"steps": min(steps, max(_MIN_STEPS, round(scaled)))}
