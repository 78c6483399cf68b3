"""What a pretraining method declares: its paper, its architecture, its noise and its loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NamedTuple, TypedDict, TypeVar, cast

import numpy as np
from pydantic import JsonValue

from danlu.recipe.methods import PAIRS, AdamW, Switches
from danlu.recipe.pretrain import Optimizer
from ray_train.architectures import architecture_of
from ray_train.architectures.base import Architecture
from ray_train.architectures.shape import Shape
from ray_train.data.batch import IGNORED, Batch, Example, Passage
from ray_train.data.packing import Packer

if TYPE_CHECKING:
    from torch import Tensor

    from ray_train.architectures.layers.models import Model

S = TypeVar("S", bound=Switches)
M = TypeVar("M", bound="Model")

TargetKind = Literal["masked", "replaced", "kept", "restored"]


@dataclass(frozen=True)
class Paper:
    """How a method's paper optimises it."""

    title: str
    learning_rate: float  # at its batch size
    batch_size: int
    warmup_steps: int = 10_000
    adamw: AdamW = field(default_factory=AdamW)
    share_without_dropout: float = 0  # of the steps, at the end
    decay_share: float = 1  # of the steps, at the end, in which the rate falls
    shortest_warmup: int = 0  # steps, if that is no more than a fifth of the run
    # No paper has models this narrow. By the widest that it suits: the peak rate, and its batch.
    small_rates: Mapping[int, tuple[float, int]] = field(
        default_factory=lambda: {128: (2e-3, 32), 256: (1e-3, 128)}
    )


class Workload(NamedTuple):
    """The work for each token of text. It sets a recipe's default steps, so it must not change."""

    rows: float  # of the encoder
    targets: float  # predictions over the vocabulary


class Target(TypedDict):
    """A token that the model must predict, as `danlu preview` shows it."""

    position: int  # in the original
    id: int
    order: int | None  # its turn, unless all are predicted at once
    kind: TargetKind  # what the encoder sees of it
    span_boundary: bool  # whether that head predicts it too


class Method(ABC, Generic[S, M]):
    """A way to pretrain a model of class `M`, with switches of class `S`.

    The loss is a sum of terms, each a mean over its own targets in the whole update. A plan loads
    every method, so a method imports PyTorch only inside the functions that are given a model.
    """

    paper: ClassVar[Paper]
    architecture: ClassVar[type[Architecture]]  # of a new model: a continued one keeps its own
    card_note: ClassVar[str] = ""  # what the model card says of the export
    makes_embedder: ClassVar[bool] = False  # it predicts no tokens, and compares examples instead
    optimizer: ClassVar[Optimizer] = "adamw"  # of a new model
    passes_for_dropout: ClassVar[int] = 0  # over the text: a run with fewer has none
    target_offset: ClassVar[int] = 0  # from a predicting row's position to that of its target

    def __init__(self, packer: Packer, switches: S) -> None:
        self.packer, self.vocabulary, self.switches = packer, packer.vocabulary, switches
        self.terms = ["tokens"]

    # What a plan needs

    @classmethod
    def paper_for(cls, shape: Shape) -> Paper:
        return cls.paper

    @classmethod
    def new_shape(cls, switches: S, size: str, vocab_size: int, max_length: int) -> Shape:
        shape = cls.architecture.new_shape(size, vocab_size, max_length)
        has_segments = switches.packing in PAIRS and not shape.rotary
        return shape.model_copy(update={"token_types": 2}) if has_segments else shape

    @classmethod
    def needs(cls, switches: S) -> list[str]:
        """What an architecture must offer, beyond its own head."""
        return []

    @classmethod
    @abstractmethod
    def workload(cls, switches: S) -> Workload: ...

    # The noise

    @abstractmethod
    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        """Adds the noise to one sequence, drawing on `random` alone. See `Passage.example`."""

    def validation_example(self, passage: Passage, random: np.random.Generator) -> Example:
        return self.example(passage, random)

    def describe_targets(self, example: Example) -> list[Target]:
        batch = Batch.of([example.decoder or example])
        slots = np.flatnonzero(batch.labels != IGNORED) if example.order is None else example.order
        positions = (batch.positions[slots] + self.target_offset).tolist()
        labels = batch.labels[slots].tolist()
        in_turn = example.decoder is not None or example.order is not None
        return [
            Target(
                position=position,
                id=label,
                order=turn if in_turn else None,
                kind=self._target_kind(example, position, label),
                span_boundary=False,
            )
            for turn, (position, label) in enumerate(zip(positions, labels, strict=True))
        ]

    def _target_kind(self, example: Example, position: int, label: int) -> TargetKind:
        if (seen := example.ids[position]) == self.vocabulary.mask_id:
            return "masked"
        return "kept" if seen == label else "replaced"

    # The model and its loss

    def model(self, shape: Shape, dropout_rate: float) -> M:
        """Builds the model, with every head that the loss needs."""
        return cast(M, architecture_of(shape).build(dropout_rate))

    def targets(self, batch: Batch) -> list[int]:
        """How many targets each term has."""
        return [batch.targets]

    def losses(self, model: M, batch: Batch) -> list["Tensor"]:
        """Each term, summed over its targets."""
        return [model.loss(batch)]

    def export_config(self) -> dict[str, JsonValue]:
        """The keys of the export's config.json that follow the method, not the architecture."""
        return {}
