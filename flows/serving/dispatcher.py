"""Starts, watches and stops the flow runs of the deployments.

Prefect's own runner gives a cancelled run 30 s, leaves behind what a killed run had started, and
makes up for every run that a schedule has missed. Here each run has a guardian process, and of the
missed runs only the latest counts.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import copy_context
from datetime import UTC, datetime
from typing import Self
from uuid import UUID

import httpx
import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import LogCreate
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import FlowRunResponse, SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import AwaitingRetry, Cancelled, Crashed, Pending, Scheduled, State, Suspended

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.processes import Child
from danlu.storage.node_cache import cache_folder
from flows.flow import CALLED_OFF, RETRY_GOES_ON, stopped_state
from flows.serving import entrypoints
from flows.serving.deployments import Job
from flows.serving.served import ServedRecipe
from tasks.retrain.attempts import ID_VARIABLE, Attempt

_GRACE_SECONDS = 8  # for a run to end by itself, before all that it started is killed
_FIRST_WEBHOOK_WAIT, _LONGEST_WEBHOOK_WAIT = 15, 3600  # seconds
_UNDER_WAY = [StateType.PENDING, StateType.RUNNING]
_STOPPED = "`danlu serve` was stopped. The run goes on from what was finished when it is back."

_Queue = tuple[str, bool]  # a recipe's runs go one at a time, and so do its look-ups


class Dispatcher:
    """Leaving it as a context stops its runs, and puts them back in the queue."""

    def __init__(
        self, client: SyncPrefectClient, jobs: Mapping[UUID, Job], environment: Mapping[str, str]
    ) -> None:
        self._client, self._jobs, self._environment = client, jobs, dict(environment)
        self._running: dict[_Queue, _RunProcess] = {}

    def __enter__(self) -> Self:
        """Takes up the runs of an earlier `danlu serve` on this machine, which was killed."""
        for run in self._runs_in(*_UNDER_WAY, StateType.CANCELLING):
            if _is_abandoned(run.infrastructure_pid or ""):
                self._settle(run.id, AwaitingRetry(message=_STOPPED))
        return self

    def __exit__(self, cause: type[BaseException] | None, *_: object) -> None:
        is_meant = cause is KeyboardInterrupt
        for process in self._running.values():
            was_under_way = False
            with suppress(httpx.HTTPError, ObjectNotFound):
                was_under_way = self._client.read_flow_run(process.id).state_type in _UNDER_WAY
            process.stop(is_called_off=is_meant)
            if was_under_way:
                with suppress(httpx.HTTPError, ObjectNotFound):
                    self._set(process.id, AwaitingRetry(message=_STOPPED), force=True)
                    self._tidy(process.id, Cancelled(message=_STOPPED), process.started)
            if process.retrain and not is_meant:
                process.retrain.tell_killed()

    def poll(self) -> None:
        """Does whatever the states of the runs now call for."""
        for paused in self._runs_in(StateType.PAUSED):
            self._time_pause(paused)  # first, since stopping its process may outlast its timeout
        for queue in list(self._running):
            self._watch(queue)
        now = datetime.now(UTC)
        due = self._client.get_scheduled_flow_runs_for_deployments(list(self._jobs), now)
        latest = {run.deployment_id: run for run in due if _is_from_schedule(run)}
        for run in due:
            assert run.deployment_id is not None
            job = self._jobs[run.deployment_id]
            if _is_from_schedule(run) and run is not latest[run.deployment_id]:
                self._name(run, job)
                self._set(run.id, Cancelled(name="Skipped", message="A later run is due too."))
            elif error := _bad_input(run, job):
                self._refuse(run, job, error)
            elif _queue(job) not in self._running:
                self._start(run, job)
            elif run.state_name != "Waiting":
                message = f"Another run of {job.served.recipe.name} is under way."
                at = run.next_scheduled_start_time
                self._set(run.id, Scheduled(name="Waiting", message=message, scheduled_time=at))

    def _time_pause(self, run: FlowRun) -> None:
        """The Pause dialog promises that a run resumes at its timeout, but the server fails it.

        So the timeout is moved to where the server does not look, and still outlasts a restart.
        """
        assert run.state is not None
        details = run.state.state_details
        is_stopped = all(process.id != run.id for process in self._running.values())
        # Its process is stopped, so it must be rescheduled whichever kind of pause was asked for.
        if details.pause_timeout or not details.pause_reschedule:
            state: State[None] = Suspended()
            at = details.pause_timeout
            state.state_details.scheduled_time = at
            state.message = f"It resumes at {at.astimezone():%F %T %Z}." if at else None
            self._set(run.id, state, force=True)
        elif is_stopped and details.scheduled_time and details.scheduled_time <= datetime.now(UTC):
            self._set(run.id, Scheduled(name="Resuming"))

    def _refuse(self, run: FlowRunResponse, job: Job, error: InputError) -> None:
        self._name(run, job)
        # A run's page opens on its log, and shows no state's message there.
        line = LogCreate(
            name="prefect.flow_runs",
            level=logging.ERROR,
            message=str(error),
            timestamp=datetime.now(UTC),
            flow_run_id=run.id,
        )
        with suppress(ObjectNotFound):
            self._client.create_logs([line])
            self._set(run.id, entrypoints.failed_state(error))
            self._announce_end(run.id, job)

    def _start(self, run: FlowRunResponse, job: Job) -> None:
        if not self._set(run.id, Pending()):  # it was cancelled, or another worker has it
            return
        try:
            holder, parameters = _identity(os.getpid()), _parameters(run, job)
            self._client.update_flow_run(run.id, parameters=parameters, infrastructure_pid=holder)
            if _is_from_schedule(run):
                self._name(run, job)
        finally:  # it is ours now, so it must run
            self._running[_queue(job)] = _RunProcess(run.id, job, self._environment)
        _announce(f"{job.served.recipe.name}: {job.form.job} started")

    def _watch(self, queue: _Queue) -> None:
        process = self._running[queue]
        if process.has_exited:
            process.stop(is_called_off=False)
        try:
            state = self._client.read_flow_run(process.id).state_type
        except ObjectNotFound:
            state = StateType.CANCELLED
        if process.ending is None and state not in CALLED_OFF:
            return
        process.stop(is_called_off=True)
        with suppress(ObjectNotFound):
            self._settle(process.id, Crashed(message=process.ending), process.started)
            self._announce_end(process.id, process.job)
        if process.retrain and state in (*_UNDER_WAY, StateType.CRASHED):
            process.retrain.keep_telling_killed()
        del self._running[queue]

    def _settle(
        self, run_id: UUID, if_under_way: State[None], started: datetime | None = None
    ) -> None:
        """Gives a run whose process is gone, and its stages, the states that they could not."""
        state = self._client.read_flow_run(run_id).state_type
        if state == StateType.CANCELLING:
            self._set(run_id, Cancelled(message=RETRY_GOES_ON), force=True)
        elif state in _UNDER_WAY:
            self._set(run_id, if_under_way, force=True)
        if state in CALLED_OFF:
            self._tidy(run_id, stopped_state(state == StateType.PAUSED), started)
        elif state in (*_UNDER_WAY, StateType.CRASHED):
            self._tidy(run_id, Crashed(message="The run's process ended."))

    def _tidy(
        self, run_id: UUID, ending: State[None], crashed_since: datetime | None = None
    ) -> None:
        """Ends the stages and removes the progress artifacts that a stopped process left open.

        A stage that has crashed since the given time did so only because it was stopped.
        """
        of_run = {"flow_run_id": {"any_": [run_id]}}
        stages = TaskRunFilter.model_validate(of_run)
        for stage in self._client.read_task_runs(task_run_filter=stages):
            if (state := stage.state) and (
                not state.is_final()
                or (state.is_crashed() and crashed_since and state.timestamp > crashed_since)
            ):
                self._client.set_task_run_state(stage.id, ending, force=True)
        bars = ArtifactFilter.model_validate(of_run | {"type": {"any_": ["progress"]}})
        for bar in self._client.read_artifacts(artifact_filter=bars):
            if bar.data != 100:
                with suppress(ObjectNotFound):
                    self._client.delete_artifact(bar.id)

    def _name(self, run: FlowRunResponse, job: Job) -> None:
        name = f"{job.served.recipe.name}: {job.form.job}"
        if _is_from_schedule(run) and run.expected_start_time:
            name += f" {run.expected_start_time.astimezone():%Y-%m-%d %H:%M}"
        with suppress(ObjectNotFound):
            self._client.set_flow_run_name(run.id, entrypoints.better_name(run.name, name))

    def _announce_end(self, run_id: UUID, job: Job) -> None:
        run = self._client.read_flow_run(run_id)
        # A look-up's name may quote a document, and no purge can reach this output.
        name = run.name if job.form.builds else f"{job.served.recipe.name}: lookup"
        _announce(f"{name}: {run.state_name}. {(run.state and run.state.message) or ''}")

    def _runs_in(self, *states: StateType) -> list[FlowRun]:
        ours = {"deployment_id": {"any_": list(self._jobs)}, "state": {"type": {"any_": states}}}
        return self._client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(ours))

    def _set(self, run_id: UUID, state: State[None], force: bool = False) -> bool:
        try:
            result = self._client.set_flow_run_state(run_id, state, force)
        except ObjectNotFound:
            return False
        return result.status == SetStateStatus.ACCEPT


class _RunProcess:
    """The process of one flow run."""

    def __init__(self, run_id: UUID, job: Job, environment: dict[str, str]) -> None:
        self.id, self.job, self.started = run_id, job, datetime.now(UTC)
        self.ending: str | None = None  # how it ended, once it has
        self.retrain = _WatchedRetrain(job.served) if job.form.job == "retrain" else None
        environment = environment | job.served.environment()
        environment |= {"TMPDIR": "{folder}", "DANLU_CACHE": str(cache_folder())}
        environment |= {ID_VARIABLE: self.retrain.attempt.id} if self.retrain else {}
        arguments = [job.form.job, str(run_id)]
        self._child = Child("The run", entrypoints.__name__, arguments, environment, _GRACE_SECONDS)

    @property
    def has_exited(self) -> bool:
        return self._child.status is not None

    def stop(self, is_called_off: bool) -> None:
        if self.ending is not None:
            return
        self.ending = "The run's process was stopped."
        if self.has_exited:
            status, output = self._child.status, self._child.output(1000)
            self.ending = f"The run's process ended with status {status}:\n{output}"
        if self.retrain and is_called_off:
            self.retrain.attempt.end("called off")
        self._child.close()


class _WatchedRetrain:
    """Tells the webhook of a retrain whose process was killed, and so cannot."""

    def __init__(self, served: ServedRecipe) -> None:
        with suppress(DanluError):  # the run itself tells of a recipe that an edit has broken
            served = served.read_again()
        self.attempt = Attempt(served.recipe)

    def tell_killed(self) -> bool:
        try:
            self.attempt.start(pid=None)  # in case it was killed before it could
            return self.attempt.tell_killed()
        except Exception as error:  # serving outlasts a workspace that is away
            progress.say(f"A killed retrain could not be recorded: {error}")
            return False

    def keep_telling_killed(self) -> None:
        """Tries in the background, until the webhook takes it or a later retrain has told it."""

        def tell() -> None:
            seconds = _FIRST_WEBHOOK_WAIT
            while not self.tell_killed():
                time.sleep(seconds)
                seconds = min(2 * seconds, _LONGEST_WEBHOOK_WAIT)

        threading.Thread(target=copy_context().run, args=[tell], daemon=True).start()


def _queue(job: Job) -> _Queue:
    return job.served.path, job.form.builds


def _is_from_schedule(run: FlowRunResponse) -> bool:
    """Whether a schedule made it, and it has not yet run."""
    return run.auto_scheduled and not run.run_count


def _parameters(run: FlowRunResponse, job: Job) -> dict[str, object]:
    # A missed run may be from before the recipe's folder was moved.
    return run.parameters | ({"recipe": job.served.path} if _is_from_schedule(run) else {})


def _bad_input(run: FlowRunResponse, job: Job) -> InputError | None:
    """What is wrong with a run's form, which it need not wait its turn to hear."""
    if run.state_name == "Waiting" or _is_from_schedule(run):
        return None  # it was checked when it came, or nobody filled it in
    with suppress(Exception):  # any other fault is left to the run, and must not end serving
        try:
            job.form.submitted(run.parameters, job.served.environment())
        except InputError as error:
            return error
    return None


def _announce(event: str) -> None:
    progress.say(f"{datetime.now():%m-%d %H:%M} {event}")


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
