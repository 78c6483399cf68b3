"""The model stage: pretraining on Ray Train, and an export that Transformers loads."""

from danlu import progress
from danlu.errors import InputError
from danlu.formats import model as model_format
from danlu.io.store import Store
from danlu.recipe.methods import ANNOTATIONS
from danlu.storage.sources import ChecksumMemo
from data_quality.checks import Check
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import model as suite
from ray_train.architectures.shape import SIZES
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.model.card import write_card
from tasks.model.cost import Relay, describe_run
from tasks.model.settings import (
    ModelSettings,
    count_steps,
    find_starting_config,
    require_suitable,
    resolve_settings,
)


class ModelStage(Stage):
    kind = "model"
    version = 1
    payload = (f"{model_format.FOLDER}/",)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("tokenizer", "tokens", *(["pretrained"] if self.recipe.pretrain.init_from else []))

    def prepare(self, memo: ChecksumMemo) -> Sources:
        given = self.recipe.pretrain
        if given.masking in ANNOTATIONS and not self.recipe.tokenizer.spans:
            cause = f"{given.masking} masking needs annotated spans"
            raise InputError(
                cause, "pretrain.masking", "say where they come from in tokenizer.spans"
            )
        if given.has_decoder and self.recipe.embeddings:
            cause = f"{given.method} has a decoder, which sentence-transformers would run as well"
            raise InputError(cause, "embeddings", "remove it, or choose a method with no decoder")
        if config := find_starting_config(self.recipe, self.workspace):
            require_suitable(given, config)
        return {}

    def settings(self, inputs: Inputs) -> Settings:
        return resolve_settings(self.recipe, inputs).model_dump()

    def outlook(self, inputs: Inputs) -> str:
        settings = resolve_settings(self.recipe, inputs)
        per_step = settings.batch_size * settings.sequence_length
        steps = count_steps(settings.budget, per_step, inputs["tokens"].metrics["train_tokens"])
        return describe_run(settings, steps, self.recipe)

    def build(self, job: Job) -> Built:
        from tasks.model.job import describe_training

        with progress.track("Starting Ray"):
            job.engines.ray.check(self.workspace.store)
        training = describe_training(self.recipe, job)
        steps = training.optimisation.steps
        run = describe_run(ModelSettings(**job.settings), steps, self.recipe)
        size, shape = self.recipe.pretrain.size, training.shape
        layers = shape.layers + shape.decoder_layers
        if size and SIZES[size] != (layers, shape.hidden_size, shape.heads):
            progress.say(f"The size follows `init_from`, so `size: {size}` is not used")
        progress.say(f"Training {run}")
        with progress.track("Training", steps) as bar:
            bar.update(0, "starting the workers")
            payload = training.model_dump()
            metrics = job.engines.ray.train(
                "ray_train.pretrain.worker:pretrain", payload, Relay(bar), job.work.url
            )
        if training.output_url != job.output.url:
            Store(training.output_url).copy_to(job.output)
        write_card(self.name, self.workspace, job, metrics)
        return Built(metrics)

    def measure(self, job: Job, built: Built) -> Measurements:
        with progress.track("Reloading the export"):
            payload = {"output_url": job.output.url, "work_url": job.work.url}
            [tables] = job.engines.ray.map("ray_train.pretrain.export:measure_export", [payload])
        broken = [example(row["tensor"]) for row in tables["weights"] if row["non_finite"]]
        problems = [example("export", row["detail"]) for row in tables["export"] if row["detail"]]
        return Measurements(
            tables={"training": [_training_row(built.metrics)], **tables},
            examples={suite.FINITE: broken[:MAX_EXAMPLES], suite.RELOADS: problems},
        )

    def checks(self) -> list[Check]:
        return suite.model_checks(self.recipe.gates.model)


def _training_row(metrics: Row) -> Row:
    """Next-sentence prediction is not judged: one target a sequence is too few to show a drop."""
    sample = "training" if "training_loss" in metrics else "validation"
    judged = [key for key in (f"{sample}_loss", f"{sample}_span_boundary_loss") if key in metrics]
    before, after = ([metrics[prefix + key] for key in judged] for prefix in ("initial_", ""))
    numbers = {name: value for name, value in metrics.items() if not isinstance(value, str | list)}
    return numbers | {"loss_drop": None if None in before + after else sum(before) - sum(after)}
