"""A training run as its caller sees it: the job, its events and its result. It needs no PyTorch."""

import math
from typing import Any

from pydantic import JsonValue, SerializeAsAny, ValidationInfo, field_validator

from danlu.formats import model as model_format
from danlu.formats.pipeline import Normalize, Pipeline, Pooling, numbered, read_pipeline
from danlu.io.store import Checksum, Store
from danlu.recipe.methods import METHOD_SWITCHES, AdamW, Switches
from danlu.recipe.pretrain import Execution, Optimizer
from danlu.storage.records import Record
from danlu.storage.sharing import SharingStore
from ray_train.architectures.shape import Shape
from ray_train.data.shards import Sample, TrainingText
from ray_train.methods import METHODS, AnyMethod

MICRO_BATCH_TOKENS = {"cpu": 2048, "cuda": 65_536}  # at most: more gains no speed
# Each hop of a ring rounds its running sum. Up to so many workers, the total is off by about 1%.
_MOST_WORKERS = {"bf16": 64, "fp16": 1024}


def transfer_precision(precision: str, workers: int) -> str:
    """The precision in which a run's gradients cross the network."""
    return precision if workers <= _MOST_WORKERS.get(precision, 0) else "fp32"


class Folder(Record):
    """Files of an artifact, which any node can fetch."""

    url: str
    files: dict[str, Checksum]

    @property
    def store(self) -> Store:
        return SharingStore(self.url)


class Optimisation(Record):
    steps: int
    warmup_steps: int
    batch_size: int
    learning_rate: float
    adamw: AdamW
    steps_without_dropout: int = 0  # at the end
    decay_share: float = 1  # of the steps, at the end, in which the rate falls
    optimizer: Optimizer = "adamw"


class TrainingJob(Record):
    method: str
    switches: SerializeAsAny[Switches]
    shape: Shape
    dropout: float
    optimisation: Optimisation
    execution: Execution
    gpu: bool = False
    text: TrainingText
    validation: Sample
    # Scored at both ends as well, when too little text is held out to show an improvement.
    training_sample: Sample | None = None
    tokenizer: Folder
    pretrained: Folder | None = None
    work_url: str
    output_url: str

    @field_validator("switches", mode="before")
    @classmethod
    def _as_the_methods(cls, given: Any, info: ValidationInfo) -> Switches:
        return METHOD_SWITCHES[info.data["method"]].model_validate(given)

    def make_method(self) -> AnyMethod:
        return METHODS[self.method](self.text.packer, self.switches)

    def pipeline(self) -> Pipeline:
        """Of an embedder: the starting model's modules, which stay as they are, or mean pooling."""
        start = self.pretrained and read_pipeline(self.pretrained.store / model_format.FOLDER)
        mean = Pooling(word_embedding_dimension=self.shape.hidden_size, pooling_mode=("mean",))
        return start or Pipeline(numbered([mean, Normalize()]), min(self.shape.max_length, 512))

    @property
    def live_tensorboard(self) -> Store:
        """Where TensorBoard's events are written while the run goes on."""
        return Store(self.work_url) / model_format.TENSORBOARD


class Notice(Record):
    message: str


class StepReport(Record):
    """The figures of an update, which are also a row of the model's history."""

    step: int
    tokens: int  # so far
    loss: float
    learning_rate: float
    gradient_norm: float
    loss_scale: float
    tokens_per_second: float
    seconds_left: float


class ValidationReport(Record):
    """The figures of a validation, which are also a row of the model's history."""

    step: int
    validation_loss: float
    validation_perplexity: float


TrainingEvent = Notice | StepReport | ValidationReport


class TrainingResult(Record):
    # By sample for the loss on the tokens, and as in `validation_span_boundary` for other terms.
    initial_losses: dict[str, float]
    losses: dict[str, float]
    unigram_loss: float | None  # for a method that predicts tokens
    steps: int
    skipped_steps: int
    tokens: int
    sequences: int
    parameters: int
    tokens_per_second: float
    hardware: str
    micro_batch_size: int
    resumed_from_step: int | None
    initialised_tensors: list[str] | None  # of a continued model

    def metrics(self) -> dict[str, JsonValue]:
        """The metrics of the model's manifest."""
        metrics = {
            **{f"initial_{name}_loss": loss for name, loss in self.initial_losses.items()},
            **{f"{name}_loss": loss for name, loss in self.losses.items()},
            "unigram_loss": self.unigram_loss,
            "initial_validation_perplexity": perplexity(self.initial_losses["validation"]),
            "validation_perplexity": perplexity(self.losses["validation"]),
            **self.model_dump(exclude={"initial_losses", "losses"}, exclude_none=True),
        }
        # JSON has no word for a number that is not finite.
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in metrics.items()
        }


class ExportReport(Record):
    """What plain Transformers makes of an export, for the model's gate."""

    non_finite: dict[str, int]  # by tensor; empty if the weights cannot be read
    problems: list[str]
    logit_difference: float | None  # from the trained model's, if the export loads


def perplexity(loss: float) -> float:
    return math.inf if loss > 700 else math.exp(loss)
