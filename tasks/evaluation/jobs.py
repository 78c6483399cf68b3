"""Runs the jobs of an evaluation side by side on Ray. None that has finished is repeated."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from danlu import progress
from danlu.io.store import Checksum
from danlu.storage import Artifact, digest_of
from ray_train.launcher import Json
from tasks.core.stage import Job
from tasks.evaluation.kinds.kind import Plan

_RUN_JOB = "ray_train.downstream.assignment:run_job"
_FULL_BAR = 100


@dataclass(frozen=True)
class JobData:
    """What the jobs of one task read from the workspace."""

    content: bytes
    key: str

    @classmethod
    def of(cls, plan: Plan, facts: Json) -> "JobData":
        train = [(each.text, each.pair, each.target) for each in plan.train]
        asked = [(each.text, each.pair) for each in [*plan.scored, *plan.unscored]]
        content = json.dumps({"train": train, "asked": asked, "facts": facts}).encode()
        return cls(content, Checksum.of(content).sha256[:32])


@dataclass(frozen=True)
class RayJob:
    title: str
    function: str
    version: int
    settings: Json
    data: JobData


class JobRunner:
    def __init__(self, model: Artifact, build: Job) -> None:
        self._model, self._engines = model, build.engines
        self._cache, self._work = build.cache, build.work  # results are kept, and data is not

    def finish(self, jobs: Sequence[RayJob]) -> None:
        """Runs those that have no result yet. If there are none, Ray is not started."""
        distinct = {self._result_path(job): job for job in jobs}
        if not (jobs := [job for path, job in distinct.items() if not self._cache.exists(path)]):
            return
        for data in {job.data for job in jobs}:
            self._work.write(f"{data.key}.json", data.content)
        titles = ", ".join(dict.fromkeys(job.title for job in jobs))
        sizes = [len(job.data.content) * job.settings.get("epochs", 1) for job in jobs]
        with progress.track(f"Evaluating {titles}", _FULL_BAR) as bar:
            payloads = [*map(self._payload, jobs)]
            self._engines.ray.map(_RUN_JOB, payloads, _Relay(bar, sizes), work=self._work.url)

    def result(self, job: RayJob) -> Json:
        return dict(self._cache.read_json(self._result_path(job)))

    def _result_path(self, job: RayJob) -> str:
        key = (self._model.manifest.content, job.function, job.version, job.settings, job.data.key)
        return f"jobs/{digest_of(*key)}.json"

    def _payload(self, job: RayJob) -> Json:
        files = self._model.manifest.files
        return {
            "function": job.function,
            "settings": job.settings,
            "gpu": self._engines.compute.accelerator is not None,
            "model": self._model.store.url,
            "files": {path: checksum.model_dump() for path, checksum in files.items()},
            "work": self._work.url,
            "data": f"{job.data.key}.json",
            "cache": self._cache.url,
            "result": self._result_path(job),
        }


class _Relay:
    """Moves one bar by the events of all jobs, each counted by its size."""

    def __init__(self, bar: progress.Bar, sizes: list[int]) -> None:
        self._bar, self._sizes, self._done = bar, sizes, [0.0] * len(sizes)
        self._first: tuple[float, float] | None = None  # the time and share of the first event

    def __call__(self, index: int, event: Json) -> None:
        self._done[index] = event["done"] * self._sizes[index]
        share, now = sum(self._done) / sum(self._sizes), time.monotonic()
        started, share_then = self._first = self._first or (now, share)
        pace = (now - started) / (share - share_then) if share > share_then else 0
        minutes = pace * (1 - share) / 60
        self._bar.update(
            _FULL_BAR * share, f"about {minutes:,.0f} min left" if minutes >= 1 else ""
        )
