"""Starts, watches and stops the runs of the deployments.

Prefect's own runner gives a cancelled run 30 s, leaves behind what a killed run had started, and
runs every missed tick of a schedule. Here each run has a guardian, and only the last tick counts.
"""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self
from uuid import UUID

import httpx
import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.responses import FlowRunResponse, SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import AwaitingRetry, Cancelled, Crashed, Pending, Scheduled, State

from danlu import progress
from danlu.processes import Child
from danlu.storage.node_cache import cache_folder
from flows.flow import CALLED_OFF
from flows.serving.deployments import Job
from flows.serving.entrypoints import CANCELLED
from flows.serving.retrains import WatchedRetrain

_GRACE_SECONDS = 8  # for a run to end by itself, before all that it started is killed
_UNDER_WAY = [StateType.PENDING, StateType.RUNNING]
_STOPPED = "`danlu serve` was stopped. The run goes on from what was finished when it is back."

Lane = tuple[str, bool]  # a recipe's runs go one at a time, and so do its look-ups


@dataclass
class _Active:
    id: UUID
    job: Job
    process: Child
    retrain: WatchedRetrain | None
    ending: str | None = None  # how its process ended, once it has

    def stop(self, is_called_off: bool) -> None:
        if self.ending is not None:
            return
        self.ending, status = "The run's process was stopped.", self.process.status
        if status is not None:
            output = self.process.output(1000)
            self.ending = f"The run's process ended with status {status}:\n{output}"
        if self.retrain and is_called_off:
            self.retrain.call_off()
        self.process.close()


class Dispatcher:
    def __init__(
        self, client: SyncPrefectClient, jobs: Mapping[UUID, Job], environment: Mapping[str, str]
    ) -> None:
        self._client, self._jobs, self._environment = client, jobs, dict(environment)
        self._active: dict[Lane, _Active] = {}

    def attend(self) -> None:
        for lane in list(self._active):
            self._watch(lane)
        now = datetime.now(UTC)
        due = self._client.get_scheduled_flow_runs_for_deployments(list(self._jobs), now)
        latest = {run.deployment_id: run for run in due if _is_tick(run)}
        for run in due:
            assert run.deployment_id is not None
            job = self._jobs[run.deployment_id]
            if _is_tick(run) and run is not latest[run.deployment_id]:
                self._name_tick(run, job)
                self._set(run.id, Cancelled(name="Skipped", message="A later run is due too."))
            elif _lane(job) not in self._active:
                self._start(run, job)
            elif run.state_name != "Waiting":
                told = f"Another run of {job.served.recipe.name} is under way."
                at = run.next_scheduled_start_time
                self._set(run.id, Scheduled(name="Waiting", message=told, scheduled_time=at))

    def requeue_abandoned(self) -> None:
        """Those of an earlier `danlu serve` on this machine, which was killed."""
        types = filters.FlowRunFilterStateType(any_=[*_UNDER_WAY, StateType.CANCELLING])
        for run in self._client.read_flow_runs(
            flow_run_filter=filters.FlowRunFilter(
                deployment_id=filters.FlowRunFilterDeploymentId(any_=list(self._jobs)),
                state=filters.FlowRunFilterState(type=types),
            )
        ):
            if _is_abandoned(run.infrastructure_pid or ""):
                self._settle(run.id, AwaitingRetry(message=_STOPPED))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, cause: type[BaseException] | None, *_: object) -> None:
        """Puts the runs back in the queue."""
        is_meant = cause is KeyboardInterrupt
        for active in self._active.values():
            was_under_way = False
            with suppress(httpx.HTTPError, ObjectNotFound):
                was_under_way = self._client.read_flow_run(active.id).state_type in _UNDER_WAY
            active.stop(is_called_off=is_meant)
            if was_under_way:
                with suppress(httpx.HTTPError):
                    self._set(active.id, AwaitingRetry(message=_STOPPED), force=True)
            if active.retrain and not is_meant:
                active.retrain.tell_killed()

    def _start(self, run: FlowRunResponse, job: Job) -> None:
        if not self._set(run.id, Pending()):  # it was cancelled, or another worker has it
            return
        try:
            # A missed tick may be from before the recipe's folder was moved.
            current = run.parameters | ({"recipe": job.served.path} if _is_tick(run) else {})
            holder = _identity(os.getpid())
            self._client.update_flow_run(run.id, parameters=current, infrastructure_pid=holder)
            self._name_tick(run, job)
        finally:  # it is ours now, so it must run
            folders = {"TMPDIR": "{folder}", "DANLU_CACHE": str(cache_folder())}
            environment = self._environment | job.served.environment() | folders
            retrain = WatchedRetrain(job.served) if job.form.job == "retrain" else None
            environment |= retrain.environment() if retrain else {}
            words = [job.form.job, str(run.id)]
            process = Child("The run", "flows.serving.execute", words, environment, _GRACE_SECONDS)
            self._active[_lane(job)] = _Active(run.id, job, process, retrain)
        progress.say(
            f"{datetime.now():%m-%d %H:%M} {job.served.recipe.name}: {job.form.job} started"
        )

    def _watch(self, lane: Lane) -> None:
        active = self._active[lane]
        if active.process.status is not None:
            active.stop(is_called_off=False)
        try:
            state = self._client.read_flow_run(active.id).state_type
        except ObjectNotFound:
            state = StateType.CANCELLED
        if active.ending is None and state not in CALLED_OFF:
            return
        active.stop(is_called_off=True)
        with suppress(ObjectNotFound):
            self._settle(active.id, Crashed(message=active.ending))
            run = self._client.read_flow_run(active.id)
            # A look-up's name may quote a document, and no purge can reach this output.
            name = (
                run.name if active.job.form.builds else f"{active.job.served.recipe.name}: lookup"
            )
            told = f"{name}: {run.state_name}. {(run.state and run.state.message) or ''}"
            progress.say(f"{datetime.now():%m-%d %H:%M} {told}")
        if active.retrain and state in (*_UNDER_WAY, StateType.CRASHED):
            active.retrain.keep_telling_killed()
        del self._active[lane]

    def _settle(self, run_id: UUID, if_under_way: State[Any]) -> None:
        """Gives a run whose process is gone the state that it could not give itself."""
        state = self._client.read_flow_run(run_id).state_type
        if state == StateType.CANCELLING:
            self._set(run_id, Cancelled(message=CANCELLED), force=True)
        elif state in _UNDER_WAY:
            self._set(run_id, if_under_way, force=True)

    def _name_tick(self, run: FlowRunResponse, job: Job) -> None:
        if _is_tick(run) and run.expected_start_time:
            at = f"{run.expected_start_time.astimezone():%Y-%m-%d %H:%M}"
            self._client.set_flow_run_name(run.id, f"{job.served.recipe.name}: {job.form.job} {at}")

    def _set(self, run_id: UUID, state: State[Any], force: bool = False) -> bool:
        try:
            result = self._client.set_flow_run_state(run_id, state, force)
        except ObjectNotFound:
            return False
        return result.status == SetStateStatus.ACCEPT


def _lane(job: Job) -> Lane:
    return job.served.path, job.form.builds


def _is_tick(run: FlowRunResponse) -> bool:
    """Whether a schedule made it, and it has not yet run."""
    return run.auto_scheduled and not run.run_count


def _identity(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def _is_abandoned(holder: str) -> bool:
    pid = holder.rpartition(":")[2]
    if not pid.isdecimal() or holder != _identity(int(pid)):
        return False
    try:  # after a reboot, the number may be another program's
        return int(pid) == os.getpid() or "serve" not in psutil.Process(int(pid)).cmdline()
    except psutil.Error:
        return True
