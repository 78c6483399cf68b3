"""Leases keep two runs from doing the same work at once, and lapse soon after a crash.

Machines' clocks differ, so a holder is known to be alive by watching it renew. What is built
never rests on a lease: if a stalled holder is overtaken, both finish and the create-only commit
picks the winner.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from danlu import progress
from danlu.io.store import Store
from danlu.storage.records import Record

LEASE_SECONDS = 8.0

_LOOK_SECONDS = 0.25
_GREATEST_SKEW = 86_400  # a lease that ran out longer ago than this is not worth watching


class Lease(Record):
    """A process's claim on some work, which it writes again and again while it lives."""

    holder: str
    expires: float  # by the holder's clock; it differs with each renewal
    inputs: list[str]  # fingerprints that must be kept while the work lasts
    seconds: float = LEASE_SECONDS  # how long it lasts unrenewed; 0 once it is released
    process: tuple[str, int] | None = None  # the holder's PID namespace, and its id there

    @property
    def is_over(self) -> bool:
        """Whether it has certainly lapsed, so that it need not be watched."""
        overdue = time.time() - self.expires
        # A holder that died here had this clock. The rest of its term lets its engines end.
        return not self.seconds or overdue > _GREATEST_SKEW or (overdue > 0 and self._died_here())

    def _died_here(self) -> bool:
        if self.process is None or self.process[0] != _pid_namespace():
            return False
        try:
            os.kill(self.process[1], 0)  # signal 0 only asks
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


class LeaseHeldError(Exception):
    """A live process holds the lease. The message names it."""


@contextmanager
def leased(
    folder: Store, inputs: Sequence[str] = (), seconds: float = LEASE_SECONDS, queue: bool = True
) -> Iterator[None]:
    """Waits for the lease that `folder` stands for, and renews it until the block ends.

    Without `queue` it waits out only a holder that has died: a renewal raises `LeaseHeldError`.
    """
    namespace = _pid_namespace()

    def lasting(duration: float) -> bytes:
        return Lease(
            holder=f"process {os.getpid()} on {socket.gethostname()}",
            expires=time.time() + duration,
            inputs=list(inputs),
            seconds=duration,
            process=(namespace, os.getpid()) if namespace else None,
        ).encode()

    while not folder.create(
        path := f"{_wait_until_free(folder, queue) + 1}.json", lasting(seconds)
    ):
        pass
    released = threading.Event()

    def renew() -> None:
        while not released.wait(min(seconds, LEASE_SECONDS) / 4):
            with suppress(Exception):  # an outage must not end the renewals that follow it
                folder.write(path, lasting(seconds))

    renewer = threading.Thread(target=renew, name="lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(Exception):  # it lapses by itself
            folder.write(path, lasting(0))


def read_leases(folder: Store, paths: Sequence[str]) -> dict[str, Lease]:
    return {
        path: Lease.model_validate_json(record)
        for path, record in zip(paths, folder.each(folder.read, paths), strict=True)
        if record  # a power cut can leave a renewal empty
    }


def renewed(folder: Store, leases: Mapping[str, Lease]) -> dict[str, Lease]:
    """Watches leases, by path, until each is renewed or has lapsed, and returns the first kind."""
    alive: dict[str, Lease] = {}
    watched = 0.0  # only the pauses count: while the store is away, no holder can renew
    while leases := {
        path: lease
        for path, lease in leases.items()
        if path not in alive and watched < lease.seconds and not lease.is_over
    }:
        time.sleep(_LOOK_SECONDS)
        watched += _LOOK_SECONDS
        latest = read_leases(folder, list(leases))
        alive |= {path: lease for path, lease in latest.items() if lease != leases[path]}
    return {path: lease for path, lease in alive.items() if not lease.is_over}


def _wait_until_free(folder: Store, queue: bool) -> int:
    """Returns the number of the last lease, once that has lapsed."""
    has_said = False
    while numbers := folder.numbers():
        last = read_leases(folder, [path := f"{numbers[-1]}.json"])
        if path in last and not last[path].is_over and not has_said:
            progress.say(f"Waiting for {last[path].holder}, which holds the lease on this work")
            has_said = True
        if not renewed(folder, last):
            return numbers[-1]
        if not queue:
            raise LeaseHeldError(last[path].holder)
    return 0


def _pid_namespace() -> str | None:
    """Names the set of processes that can see each other's ids, where that is known."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return None
