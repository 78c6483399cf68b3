"""What Ray Train runs on every worker: train, then write the model and say how it went."""

import math

from danlu.formats import model as model_format
from danlu.io.store import Store
from ray_train.data.validation import unigram_loss
from ray_train.hardware import keep_freed_memory
from ray_train.launcher import Emit, Json
from ray_train.pretrain.export import export_model, write_reference
from ray_train.pretrain.job import TrainingJob
from ray_train.pretrain.loop import Training
from ray_train.pretrain.monitor import perplexity, write_history


def pretrain(payload: Json, emit: Emit) -> Json:
    keep_freed_memory()
    job = TrainingJob(**payload)
    training = Training(job, emit)
    training.run()
    losses = training.state.latest_losses
    if job.training_sample:
        losses = losses | training.score("training")
    if not training.group.leads:
        return {}
    model, output = training.learner.model, Store(job.output_url)
    output.remove()  # what a lost worker had begun to write
    export_model(model, training.learner.objective, job, output / model_format.FOLDER)
    write_history(training.state.history, output)
    write_reference(model, training.samples["validation"], job)
    return _metrics(training, losses)


def _metrics(training: Training, losses: dict[str, float]) -> Json:
    job, state = training.job, training.state
    metrics: Json = {
        **{f"initial_{sample}_loss": loss for sample, loss in state.initial_losses.items()},
        **{f"{sample}_loss": loss for sample, loss in losses.items()},
        "unigram_loss": unigram_loss(job.text, training.samples["validation"]),
        "initial_validation_perplexity": perplexity(state.initial_losses["validation"]),
        "validation_perplexity": perplexity(losses["validation"]),
        "steps": state.step,
        "skipped_steps": state.skipped_steps,
        "tokens": state.tokens,
        "sequences": state.step * job.optimisation.batch_size,
        "parameters": sum(each.numel() for each in training.learner.model.parameters()),
        "tokens_per_second": round(state.tokens / state.seconds, 1),
        "hardware": state.layout,
        "micro_batch_size": state.micro_batch_size,
    }
    if training.resumed_from_step:
        metrics["resumed_from_step"] = training.resumed_from_step
    if job.pretrained:
        metrics["initialised_tensors"] = state.initialised_tensors
    # JSON has no word for a number that is not finite.
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in metrics.items()
    }
