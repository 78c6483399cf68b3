"""Running a request on its training workers, and starting them again when one is lost."""

import traceback
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from danlu.errors import DanluError
from ray_train.launcher.calls import Outbox, WorkersLostError, answering_part, as_task, run_call
from ray_train.launcher.pool import Pool, grown, patience
from ray_train.launcher.protocol import furthest_step
from ray_train.launcher.request import Call

_ATTEMPTS = 4


@dataclass(frozen=True)
class Failures:
    """Only a later step clears the count. Time does not: a hang or a wait can take any amount."""

    in_a_row: int = 0
    furthest_step: int = 0

    def after(self, step: int) -> "Failures":
        """With one more, of an attempt that got as far as `step`."""
        if step > self.furthest_step:
            return Failures(1, step)
        return Failures(self.in_a_row + 1, self.furthest_step)

    @property
    def are_too_many(self) -> bool:
        return self.in_a_row >= _ATTEMPTS


def train(call: Call, pool: Pool, outbox: Outbox) -> Any:
    # Not left to Ray's own retries, which would repeat a failure that has been explained.
    failures, workers = Failures(), pool.compute.workers
    if not pool.may_grow:
        pool.require(workers)
    while True:
        # A lost GPU is waited for. Cores are shared out anew among the nodes that are left.
        pool = grown(pool, 1, workers if pool.compute.accelerator else 1, outbox.say, patience())
        failure: Exception | None = pool.shortfall(workers)
        never_started = False
        if failure is None:
            try:
                return _fit(call, pool, outbox)
            except WorkersLostError as lost:
                failure, never_started = _unexplained_cause(lost), lost.never_started
        failures = failures.after(furthest_step(outbox.replies))
        if failures.are_too_many:
            raise _last_word(failure, failures, never_started)
        if not isinstance(failure, DanluError):
            reason = str(failure).strip().partition("\n")[0]
            outbox.say(f"A training worker was lost; starting them again ({reason})")
        pool = answering_part(pool.now())


def _fit(call: Call, pool: Pool, outbox: Outbox) -> Any:
    """A lone worker on this machine has no one to meet, so it is a plain task.

    Ray Train would start five more processes for it, which take longer than a small run does.
    """
    if pool.compute.ray != "local" or pool.compute.workers > 1:
        from ray_train.launcher.worker_group import fit  # Ray Train takes seconds to import

        return fit(call, pool, outbox)
    share = pool.worker_share()
    try:
        return ray.get(as_task(run_call, share, retries=0).remote(call, share.threads, outbox, 0))
    except RayError as error:
        raise WorkersLostError(
            [error.cause if isinstance(error, RayTaskError) else error]
        ) from None


def _unexplained_cause(lost: WorkersLostError) -> Exception:
    """A failure that a worker has explained is raised instead, since it would only come again."""
    for cause in lost.causes:
        if isinstance(cause, DanluError):
            raise cause
    return lost.causes[0]


def _last_word(failure: Exception, failures: Failures, never_started: bool) -> DanluError:
    if isinstance(failure, DanluError):  # the pool is short of workers
        return failure
    fix = "if memory ran out, lower pretrain.micro_batch_size or compute.workers"
    if never_started:
        fix = "the workers did not start: `ray status` on the head shows what holds the pool"
    trace = "".join(traceback.format_exception(failure)).strip()
    return DanluError(
        f"training failed {failures.in_a_row} times without getting past step "
        f"{failures.furthest_step:,}:\n{trace}",
        fix=f"{fix}; running again resumes from the last checkpoint",
    )
