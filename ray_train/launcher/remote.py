"""A remote cluster, through Ray Jobs. Each order is a job, and its log carries the replies.

A job outlives a run that is killed. Its id follows from the work that it does, so the next run
finds it and reads its log from the start.
"""

import asyncio
import itertools
import json
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from danlu import progress
from danlu.errors import DanluError, InputError, RetryableError
from danlu.storage import digest_of
from ray_train.launcher.environment import job_environment
from ray_train.launcher.protocol import (
    HEARTBEAT_SECONDS,
    REPLY_MARK,
    Order,
    Reply,
    is_last,
    order_name,
)

_TALKERS = ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging")
_CALL_SECONDS = 20
_SILENT_SECONDS = 3 * HEARTBEAT_SECONDS
_OUTAGE_SECONDS = 300
_LOST = (OSError, RuntimeError, aiohttp.ClientError)  # to the SDK, a bad status is a RuntimeError


class _Client(JobSubmissionClient):
    def _do_request(self, *given: Any, **options: Any) -> Any:
        # The SDK would wait for ever for a head that has been cut off.
        return super()._do_request(*given, **{"timeout": _CALL_SECONDS} | options)


class RayJobs:
    def __init__(self, address: str) -> None:
        for talker in _TALKERS:
            logging.getLogger(talker).disabled = True
        self.address, self._closed = address, False
        self._running: set[str] = set()
        token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
        try:
            self._client = _Client(
                address, headers={"Authorization": f"Bearer {token}"} if token else None
            )
        except AuthenticationError as error:
            fix = "set RAY_AUTH_TOKEN to the cluster's token"
            cause = f"the Ray cluster {'refused the' if token else 'asks for a'} token"
            raise InputError(cause, address, fix) from error
        except (*_LOST, ValueError, KeyError) as error:
            fix = "start its head with --dashboard-host, or set compute.ray to local"
            raise RetryableError(f"cannot reach the Ray cluster: {error}", address, fix) from error

    def replies(self, order: Order, work: str | None) -> Generator[Reply]:
        stem = f"danlu-{order.action.do}-{digest_of(work or uuid.uuid4().hex)[:16]}"
        for job in (f"{stem}-{number}" for number in itertools.count(1)):
            found = self._find(job)
            if found and found.status.is_terminal():
                continue
            if found:
                progress.say(f"Found the Ray job {job} still running, and following it")
            else:
                found = self._submit(job, order)
            if found.metadata["request"] == digest_of(order.model_dump()):
                yield from self._follow(job)
                return
            for _ in self._follow(job):  # asked otherwise, but what it finishes is not repeated
                pass

    def _find(self, job: str) -> Any:
        try:
            return self._client.get_job_info(job)
        except _LOST as error:
            if "status code 404" in str(error):
                return None
            raise RetryableError(f"cannot reach the Ray cluster: {error}", self.address) from error

    def _submit(self, job: str, order: Order) -> Any:
        if self._closed:
            raise DanluError("the run has ended")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, order_name(1)).write_text(json.dumps(order.model_dump()))
            try:
                self._client.submit_job(
                    entrypoint="python -m ray_train.launcher.driver job",
                    submission_id=job,
                    runtime_env={"working_dir": folder, "env_vars": job_environment()},
                    metadata={"request": digest_of(order.model_dump())},
                )
            except _LOST as error:
                if not self._find(job):  # or else another run has just submitted it
                    raise DanluError(f"Ray refused the job: {error}", self.address) from error
        return self._find(job)

    def _follow(self, job: str) -> Iterator[Reply]:
        self._running.add(job)
        try:
            yield from self._replies_of(job)
        except DanluError:  # it has ended, or is out of reach and may yet finish
            raise
        except BaseException:
            self._stop(job)
            raise
        finally:
            self._running.discard(job)

    def _replies_of(self, job: str) -> Iterator[Reply]:
        passed, heard, ended = 0, time.monotonic(), None
        while True:
            with suppress(*_LOST), closing(self._log_lines(job)) as lines:
                marked = (line.partition(REPLY_MARK)[2] for line in lines)
                for reply in map(json.loads, itertools.islice(filter(None, marked), passed, None)):
                    passed += 1
                    yield reply
                    if is_last(reply):
                        return
            if ended:  # and its log has since been read to the end
                raise self._failure(job, ended)
            try:
                found, heard = self._find(job), time.monotonic()
            except DanluError:
                if time.monotonic() - heard > _OUTAGE_SECONDS:
                    raise
            else:
                if found is None:
                    fix = "run again, to go on from the last checkpoint"
                    raise RetryableError(
                        f"the Ray cluster no longer has the job {job}", self.address, fix
                    )
                ended = found if found.status.is_terminal() else None
            time.sleep(1)

    def _log_lines(self, job: str) -> Generator[str]:
        """From its first line, until it ends or falls silent."""
        chunks, rest = self._client.tail_job_logs(job), ""
        with asyncio.Runner() as runner:
            try:
                while chunk := runner.run(asyncio.wait_for(anext(chunks, ""), _SILENT_SECONDS)):
                    *lines, rest = (rest + chunk).split("\n")
                    yield from lines
            finally:
                runner.run(asyncio.wait_for(chunks.aclose(), _CALL_SECONDS))

    def _failure(self, job: str, info: Any) -> DanluError:
        if info.status == "STOPPED":
            return DanluError(f"the Ray job {job} was stopped", self.address, "run again to go on")
        fix = "`danlu doctor` checks that every node has this version of Danlu"
        return DanluError(f"the Ray job {job} failed: {info.message[-2000:]}", self.address, fix)

    def _stop(self, job: str) -> None:
        with suppress(*_LOST):
            self._client.stop_job(job)

    def close(self) -> None:
        self._closed = True
        for job in list(self._running):
            self._stop(job)
