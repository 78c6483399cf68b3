"""What a job is given and what it gives back. It imports no PyTorch, so a stage may use it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from danlu.datasets.examples import Example

Mode = Literal["fine-tune", "probe", "as-is"]


@dataclass(frozen=True)
class Keeper:
    """Where the weights are saved: the last epoch's, or those that `judge` scores highest."""

    folder: Path
    judge: Callable[[list[Any]], float] | None = None  # takes an epoch's predictions


@dataclass(frozen=True)
class JobInputs:
    """A model and examples, as they have arrived on a worker."""

    model: Path  # a Hugging Face folder
    gpu: bool
    train: list[Example]
    asked: list[Example]  # to be predicted, so without their targets
    facts: Mapping[str, Any]  # the JSON that was stored with the examples
    report: Callable[[float], None]  # takes the share that is done
    keeper: Keeper | None = None


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters of fine-tuning. The defaults are RoBERTa's on GLUE."""

    learning_rate: float = 1e-5
    batch_size: int = 16
    epochs: int = 10
    max_length: int = 512
    weight_decay: float = 0.1
    warmup: float = 0.06
    clip_norm: float | None = None


@dataclass(frozen=True)
class Tuning:
    """How a model is fitted to a task before it predicts."""

    mode: Mode
    precision: Literal["auto", "fp32", "fp16", "bf16"]
    schedule: Schedule  # only its `max_length` counts, unless the mode is fine-tune
    seed: int = 0
    every_epoch: bool = False  # whether to predict after each epoch, or only after the last


class Predictions(TypedDict):
    epochs: list[list[Any]]  # for each epoch that predicted, JSON for each example asked
    details: NotRequired[dict[str, object]]  # reported beside the run's scores


class HeldOutLoss(TypedDict):
    loss: float  # the mean over targets
    targets: int
    sequence_losses: list[float]  # sums, which with the counts allow paired comparisons
    sequence_targets: list[int]


class Cloze(TypedDict):
    """Blanks for one model to fill, in its own token ids."""

    sequences: list[tuple[list[int], list[int]]]  # the ids, and the places of the blanks
    mask_id: int
    choices: list[int]  # sorted
