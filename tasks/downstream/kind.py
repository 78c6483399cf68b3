"""What a kind of task declares. Reading and planning import neither PyTorch nor Transformers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer, Scores
from danlu.errors import DanluError, InputError
from danlu.formats.model import Description
from danlu.recipe.evaluate import Task
from danlu.storage import Artifact, digest_of
from tasks.core.stage import Settings
from tasks.downstream.jobs import JobData, JobRunner, ModelJob, Result, Submission
from tasks.downstream.model import ModelFacts

TaskKeys = TypeVar("TaskKeys", bound=Task)
JobType = TypeVar("JobType", bound=ModelJob[Any], covariant=True)
Details = dict[str, object]  # JSON that is reported beside the scores

_SEEDS_ON_GPUS = 5
_BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class LineEncoder:
    """The sentence encoder that the line makes of the model."""

    description: Description
    seed: int
    sentences: list[str]  # that it is calibrated on


@dataclass(frozen=True)
class Setup:
    """What a plan depends on, besides the task."""

    model: ModelFacts
    seed: int
    on_gpu: bool
    in_line: bool = False
    corpus: Artifact | None = None  # the line's, once it is built
    encoder: LineEncoder | None = None
    main_only: bool = False  # a kind may then leave out work that its main score does not need


@dataclass(frozen=True)
class Plan(Generic[JobType]):
    """How one model is to be scored on one task."""

    scored: list[Example]
    jobs: Sequence[JobType]  # which all read the same examples
    train: list[Example] = field(default_factory=list)
    unscored: list[Example] = field(default_factory=list)  # predicted too, after the scored
    details: Details = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what a reader of the scores must be told

    @property
    def settings(self) -> Settings:
        """Those that its jobs share, with defaults resolved."""
        return self.jobs[0].shared_settings()

    def describe(self) -> str:
        work = f"score {len(self.scored):,} examples"
        if epochs := self.settings.get("epochs"):
            return (
                f"{len(self.jobs)} × {epochs} epochs on {len(self.train):,} examples, then {work}"
            )
        return work


class ResultOf(Protocol):
    """Gives the result of any job of a plan."""

    def __call__(self, job: ModelJob[Result], /) -> Result: ...


class Run(NamedTuple):
    """A model's predictions under one seed."""

    seed: int | None  # None where nothing is left to chance
    predictions: list[Any]  # JSON, one for each scored example
    details: Details = {}


class Baseline(NamedTuple):
    name: str
    predictions: list[Any]


class TaskKind(ABC, Generic[TaskKeys]):
    """A task of some kind. Making one reads its files, and refuses them if they are malformed."""

    def __init__(
        self, task: TaskKeys, files: Locations, other_files: Mapping[str, Locations]
    ) -> None:
        self.task, self.files, self.other_files = task, files, other_files
        self.dataset = self.read(files)

    @staticmethod
    def other_paths(task: TaskKeys) -> dict[str, str]:
        """Paths besides `path` that it reads, by their key. They arrive in `other_files`."""
        return {}

    @abstractmethod
    def read(self, files: Locations) -> Dataset[Any]: ...

    @property
    @abstractmethod
    def metrics(self) -> Sequence[str]:
        """The names of its scores. The first is the main one: of the model as it would ship."""

    @abstractmethod
    def plan(self, setup: Setup) -> Plan[Any]:
        """Refuses a model that the task cannot suit."""

    @abstractmethod
    def runs(self, plan: Plan[Any], result_of: ResultOf) -> list[Run]:
        """From what its jobs returned, the predictions of each seed."""

    @abstractmethod
    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer: ...

    @abstractmethod
    def baseline(self, plan: Plan[Any]) -> Baseline:
        """What can be predicted with no model."""

    @property
    def scores_shipped_vectors(self) -> bool:
        """Whether a worse sentence encoder would get a worse score, with nothing to mend it."""
        return self.task.scores_vectors

    def settings(self, plan: Plan[Any]) -> Settings:
        """All of the task that affects its scores, for a stage's fingerprint."""
        located = {"name", "path", *self.other_paths(self.task)}
        keys = self.task.model_dump(mode="json", exclude={*located, "ship"}, exclude_none=True)
        sizes = {"train_examples": len(plan.train), "examples": len(plan.scored)}
        work = {"jobs": [job.own_settings() for job in plan.jobs], "version": plan.jobs[0].version}
        return keys | plan.settings | sizes | work | {"examples_read": self._digest}

    @cached_property
    def _digest(self) -> str:
        """Of the examples, so that no score is reused once the same files are read otherwise."""
        return digest_of(self.dataset.splits, self.dataset.facts)[:12]

    def tokens_an_example(self, train: list[Example], max_length: int) -> float:
        return mean_tokens(train, max_length)

    def training_tokens(self, plan: Plan[Any], max_length: int) -> float:
        """About how many all of a plan's jobs learn from."""
        visits = len(plan.train) * sum(job.epochs for job in plan.jobs)
        return visits and visits * self.tokens_an_example(plan.train, max_length)

    def texts_of(self, example: Example) -> tuple[str, ...]:
        """All that may have come from a document."""
        return example.text, example.pair or ""

    def leave_out(self, are_purged: Callable[[list[str]], np.ndarray]) -> None:
        """A text that was taken down is not learnt again from a task's files."""
        for examples in self.dataset.splits.values():
            columns = zip(*map(self.texts_of, examples), strict=True)
            flags = np.logical_or.reduce([are_purged([*each]) for each in columns])
            if flags.all():
                raise self.refusal("every text of a split has been purged", "give other examples")
            if flags.any():
                gone = compress(examples, flags)
                self.dataset.report.skipped["a purged text"] += (each.id for each in gone)
                examples[:] = compress(examples, ~flags)

    def submissions(self, plan: Plan[Any], keep: bool = False) -> list[Submission[Any]]:
        """With `keep`, a kind that fine-tunes keeps the weights of its first seed."""
        data = JobData.of(plan.train, [*plan.scored, *plan.unscored], self.dataset.facts)
        return [Submission(self.task.name, job, data) for job in plan.jobs]

    def run(self, plan: Plan[Any], runner: JobRunner) -> list[Run]:
        """Runs those of the plan's jobs that have no result yet."""
        runner.finish(submissions := self.submissions(plan))
        return self.runs(plan, lambda job: runner.result(submissions[plan.jobs.index(job)]))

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


def subsample_note(verb: str, part: list[Example], whole: list[Example]) -> Iterator[str]:
    if len(part) < len(whole):
        yield f"{verb} a subsample of {len(part):,} of {len(whole):,} examples"


def mean_tokens(examples: list[Example], max_length: int) -> float:
    sample = examples[:: max(1, len(examples) // 500)]
    sizes = (len((each.text + (each.pair or "")).encode()) / _BYTES_A_TOKEN for each in sample)
    return sum(min(2 + size, max_length) for size in sizes) / len(sample)
