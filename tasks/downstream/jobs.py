"""Runs jobs on a model, side by side on Ray. None that has finished is ever repeated."""

import json
import pkgutil
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import JsonValue

from danlu import progress
from danlu.datasets.examples import Example
from danlu.formats.model import FOLDER, SPARE_WEIGHTS
from danlu.io.store import Checksum, Store
from danlu.storage import Artifact, digest_of
from ray_train.finetune.job import JobInputs, Keeper
from ray_train.launcher import Emit, Request
from ray_train.launcher.request import from_json, to_json
from tasks.core.stage import Job, Settings
from tasks.downstream.model import ModelFolder

Result = TypeVar("Result")

_KEPT = "kept.json"  # vouches for the weights beside it
_FULL_BAR = 100
_SECONDS_BETWEEN_REPORTS = 1


@dataclass(frozen=True)
class ModelJob(ABC, Generic[Result]):
    """One run of a model on some examples. Its result is stored as JSON, so make it a TypedDict.

    A result is found again by the content of the model and the data, and by the job's
    `cache_name`, `version` and settings. To change any of these has users' models run again.
    """

    cache_name: ClassVar[str]  # only a label, which stays when code moves
    version: ClassVar[int] = 1  # raise it when the same job would give another result

    @abstractmethod
    def run(self, inputs: JobInputs) -> Result:
        """Called on the worker. Import what needs PyTorch here, since `plan` loads this class."""

    def shared_settings(self) -> Settings:
        """Those that all jobs of a task have alike, and that a manifest records once."""
        return {}

    def own_settings(self) -> Settings:
        return asdict(self)

    @property
    def epochs(self) -> int:
        """The passes that it makes over its training examples."""
        return 1

    def main_score(
        self, targets: list[Any], predictions: list[Any], facts: Mapping[str, Any]
    ) -> float:
        """For a job that keeps the weights of its best epoch."""
        raise NotImplementedError


@dataclass(frozen=True)
class JobData:
    """What the jobs of one task read from the workspace."""

    content: bytes
    key: str

    @classmethod
    def of(
        cls, train: Sequence[Example] = (), asked: Sequence[Example] = (), facts: object = None
    ) -> Self:
        rows = {
            "train": [(each.text, each.pair, each.target) for each in train],
            "asked": [(each.text, each.pair) for each in asked],
        }
        content = json.dumps(rows | {"facts": facts or {}}).encode()
        return cls(content, Checksum.of(content).sha256[:32])


@dataclass(frozen=True)
class Submission(Generic[Result]):
    title: str  # for the progress bar
    job: ModelJob[Result]
    data: JobData
    keeps_weights: bool = False
    dev_targets: Sequence[Any] = ()  # of the last examples asked, which then pick the kept epoch


class JobRunner:
    """For one model. Results are kept in the stage's cache, and data only while it builds."""

    def __init__(self, model: Artifact | ModelFolder, build: Job) -> None:
        self._model = ModelFolder.of(model) if isinstance(model, Artifact) else model
        self._engines, self._cache, self._work = build.engines, build.cache, build.work

    def finish(self, submissions: Sequence[Submission[Any]]) -> None:
        """Runs those that have no result yet. If there are none, Ray is not started."""
        distinct = {self._result_path(each): each for each in submissions}
        if new := [each for path, each in distinct.items() if not self._cache.exists(path)]:
            self._run_all(new)

    def weights(self, submission: Submission[Any]) -> ModelFolder:
        """Those that a job has kept. It is run again if it kept none, or they have been freed."""
        record = f"{self._weights_path(submission)}/{_KEPT}"
        if not (self._cache.exists(record) and self._cache.exists(self._result_path(submission))):
            self._run_all([submission])
        kept = ModelFolder.model_validate_json(self._cache.read(record))
        folder = self._cache / self._weights_path(submission) / kept.url
        return kept.model_copy(update={"url": folder.url})

    def _run_all(self, new: list[Submission[Any]]) -> None:
        for data in {each.data for each in new}:
            self._work.write(f"{data.key}.json", data.content)
        for each in new:
            if each.keeps_weights:
                self._work.write_json(self._dev_path(each), [*each.dev_targets])
        titles = ", ".join(dict.fromkeys(each.title for each in new))
        sizes = [len(each.data.content) * each.job.epochs for each in new]
        with progress.track(f"Evaluating {titles}", _FULL_BAR) as bar:
            requests = [*map(self._request, new)]
            self._engines.ray.map(requests, _Relay(bar, sizes), work=self._work.url)

    def result(self, submission: Submission[Result]) -> Result:
        """Of a job that has finished."""
        return cast(Result, self._cache.read_json(self._result_path(submission)))

    def run(self, submission: Submission[Result]) -> Result:
        self.finish([submission])
        return self.result(submission)

    def _key(self, submission: Submission[Any]) -> str:
        job, model, data = submission.job, self._model.content, submission.data.key
        settings = job.shared_settings() | job.own_settings()
        return digest_of(model, f"ray_train.{job.cache_name}", job.version, settings, data)

    def _result_path(self, submission: Submission[Any]) -> str:
        return f"jobs/{self._key(submission)}.json"

    def _weights_path(self, submission: Submission[Any]) -> str:
        """The dev labels are no part of a job's data, but they pick the epoch."""
        return f"{SPARE_WEIGHTS}/{digest_of(self._key(submission), submission.dev_targets)}"

    def _dev_path(self, submission: Submission[Any]) -> str:
        return f"{self._weights_path(submission)}.json"

    def _request(self, submission: Submission[Any]) -> "RunJob":
        job_class = type(submission.job)
        return RunJob(
            job_class=f"{job_class.__module__}:{job_class.__qualname__}",
            job=to_json(submission.job, job_class),
            model=self._model,
            gpu=self._engines.compute.accelerator is not None,
            work_url=self._work.url,
            data_path=f"{submission.data.key}.json",
            cache_url=self._cache.url,
            result_path=self._result_path(submission),
            weights_path=self._weights_path(submission) if submission.keeps_weights else None,
            dev_path=self._dev_path(submission),
        )


class RunJob(Request[None, float]):
    """Stores the job's result itself, so that it outlasts a failure of any other job."""

    job_class: str
    job: JsonValue
    model: ModelFolder
    gpu: bool
    work_url: str
    data_path: str
    cache_url: str
    result_path: str
    weights_path: str | None
    dev_path: str

    def run(self, emit: Emit[float]) -> None:
        job: ModelJob[object] = from_json(self.job, pkgutil.resolve_name(self.job_class))
        data = Store(self.work_url).read_json(self.data_path)
        train = [Example("", *row) for row in data["train"]]
        asked = [Example("", text, pair, None) for text, pair in data["asked"]]
        cache, facts = Store(self.cache_url), data["facts"]
        with self.model.on_this_node() as folder, tempfile.TemporaryDirectory() as scratch:
            keeper = self._keeper(job, facts, Path(scratch)) if self.weights_path else None
            inputs = JobInputs(folder, self.gpu, train, asked, facts, throttled(emit), keeper)
            cache.write_json(self.result_path, job.run(inputs))
            if self.weights_path:
                store, attempt = cache / self.weights_path, uuid.uuid4().hex[:8]
                files = (store / attempt).upload_folder(Path(scratch), FOLDER)
                store.write(_KEPT, ModelFolder(url=attempt, folder=FOLDER, files=files).encode())
        emit(1)

    def _keeper(self, job: ModelJob[object], facts: Mapping[str, Any], folder: Path) -> Keeper:
        if not (targets := Store(self.work_url).read_json(self.dev_path)):
            return Keeper(folder)
        return Keeper(folder, lambda found: job.main_score(targets, found[-len(targets) :], facts))


def throttled(emit: Emit[float]) -> Emit[float]:
    """Passes on a share done at most once a second, since each event is waited for."""
    last = 0.0

    def report(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            emit(done)

    return report


class _Relay:
    """Moves one bar by the events of all jobs, each counted by its size."""

    def __init__(self, bar: progress.Bar, sizes: list[int]) -> None:
        self._bar, self._sizes, self._done = bar, sizes, [0.0] * len(sizes)
        self._first: tuple[float, float] | None = None  # the time and share of the first event

    def __call__(self, index: int, done: float) -> None:
        self._done[index] = done * self._sizes[index]
        share, now = sum(self._done) / sum(self._sizes), time.monotonic()
        started, share_then = self._first = self._first or (now, share)
        pace = (now - started) / (share - share_then) if share > share_then else 0
        minutes = pace * (1 - share) / 60
        self._bar.update(
            _FULL_BAR * share, f"about {minutes:,.0f} min left" if minutes >= 1 else ""
        )
