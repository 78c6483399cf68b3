"""What a kind of task declares. Reading and planning import neither PyTorch nor Transformers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer, Scores
from danlu.errors import DanluError, InputError
from danlu.formats.embeddings import Description
from danlu.recipe.task import Task
from danlu.storage import Artifact, digest_of
from ray_train.launcher import Json
from tasks.evaluation.model_facts import ModelFacts

TaskKeys = TypeVar("TaskKeys", bound=Task)

_SEEDS_ON_GPUS = 5


@dataclass(frozen=True)
class LineEncoder:
    """The sentence encoder that the line makes of the model."""

    description: Description
    seed: int
    sentences: list[str]  # that it is calibrated on


@dataclass(frozen=True)
class Setup:
    model: ModelFacts
    seed: int
    on_gpu: bool
    in_line: bool = False
    corpus: Artifact | None = None  # the line's, once it is built
    encoder: LineEncoder | None = None
    main_only: bool = False  # a kind may then leave out work that its main score does not need


@dataclass(frozen=True)
class Plan:
    """How one model is to be scored on one task."""

    scored: list[Example]
    settings: Json  # of every job, with defaults resolved
    jobs: list[Json]  # what each job adds to them, such as its seed
    details: Json  # reported beside the scores; `notes` lists what a reader must be told
    train: list[Example] = field(default_factory=list)
    unscored: list[Example] = field(default_factory=list)  # predicted too, after the scored


class Run(NamedTuple):
    seed: int | None  # None where nothing is left to chance
    predictions: list[Any]  # JSON, one for each scored example
    details: Json = {}


class Baseline(NamedTuple):
    name: str
    predictions: list[Any]


class Kind(ABC, Generic[TaskKeys]):
    """Making one reads the task's files, and refuses them if they are malformed."""

    # `module:name` of what runs a job: it takes a `ray_train.downstream.assignment.Assignment`.
    function: ClassVar[str]
    version: ClassVar[int] = 2  # raise it when the same job would give another result

    def __init__(
        self, task: TaskKeys, files: Locations, other_files: Mapping[str, Locations]
    ) -> None:
        self.task, self.files, self.other_files = task, files, other_files
        self.dataset = self.read(files)

    @cached_property
    def digest(self) -> str:
        """Of the examples, so that no score is reused once the same files are read otherwise."""
        return digest_of(self.dataset.splits, self.dataset.facts)[:12]

    @staticmethod
    def other_paths(task: TaskKeys) -> dict[str, str]:
        """Paths besides `path` that it reads, by their key. They arrive in `other_files`."""
        return {}

    @abstractmethod
    def read(self, files: Locations) -> Dataset: ...

    @property
    @abstractmethod
    def metrics(self) -> Sequence[str]:
        """The names of its scores. The first is the main one: of the model as it would ship."""

    @abstractmethod
    def plan(self, setup: Setup) -> Plan:
        """Refuses a model that the task cannot suit."""

    @abstractmethod
    def runs(self, plan: Plan, results: list[Json]) -> list[Run]:
        """From what its jobs returned, the predictions of each seed."""

    @abstractmethod
    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer: ...

    @abstractmethod
    def baseline(self, plan: Plan) -> Baseline:
        """What can be predicted with no model."""

    def attachments(self, plan: Plan, results: list[Json]) -> dict[str, bytes]:
        """Files to keep beside the scores, by name."""
        return {}

    def score(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scores:
        scores = self.scorer(examples, predictions)(np.arange(len(examples)))
        if broken := [name for name, score in scores.items() if not np.isfinite(score)]:
            cause = f"`{broken[0]}` is not finite, since a prediction or a target is not"
            raise DanluError(cause, self.place, "check the task's numbers, and its `precision`")
        return {name: scores[name] for name in self.metrics if name in scores}

    def seeds(self, setup: Setup) -> list[int]:
        count = self.task.seeds or (_SEEDS_ON_GPUS if setup.on_gpu else 1)
        return list(range(setup.seed, setup.seed + count))

    @property
    def place(self) -> str:
        return f"the task `{self.task.name}` ({self.task.path})"

    def refusal(self, cause: str, fix: str) -> InputError:
        return InputError(cause, self.place, fix)
