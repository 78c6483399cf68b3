"""What is being built now, and what was left unfinished."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from danlu.errors import InputError
from danlu.storage import Artifact, Registry, layout
from danlu.storage.leases import Lease, read_leases, renewed
from danlu.storage.refs import KINDS


@dataclass(frozen=True)
class Leftover:
    """A folder of a build that is running, was interrupted, or lost a race."""

    work: str  # KIND/FINGERPRINT
    path: str
    size: int


class Activity:
    """The work that is running, by what its lease is for, such as KIND/FINGERPRINT."""

    def __init__(self, registry: Registry) -> None:
        """Takes a few seconds if a lease must be watched to tell whether its holder is alive."""
        self._url, self._folder = registry.store.url, registry.store / "leases"
        self._leases = self._last_leases()
        self.running = _by_work(renewed(self._folder, self._leases))

    def require_none_began(self) -> None:
        """Refuses if work has begun since, even if it has ended, or a stalled holder is back."""
        changed = {
            path: lease
            for path, lease in self._last_leases().items()
            if path not in self._leases or (lease != self._leases[path] and not lease.is_over)
        }
        if began := _by_work(changed).keys() - self.running.keys():
            cause = f"work on {min(began)} has just begun, so nothing was deleted"
            raise InputError(cause, self._url, "run the same command again")

    def idle_seconds(self) -> dict[str, float]:
        """Says how long each work has been idle: roughly, as its holder's clock is another."""
        leases = _by_work(self._last_leases())
        return {work: max(time.time() - lease.expires, 0) for work, lease in leases.items()}

    def _last_leases(self) -> dict[str, Lease]:
        last = dict(sorted(filter(None, map(layout.numbered, self._folder.walk()))))
        return read_leases(self._folder, [f"{work}/{last[work]}.json" for work in last])


def _by_work(leases: dict[str, Lease]) -> dict[str, Lease]:
    return {path.rpartition("/")[0]: lease for path, lease in leases.items()}


def leftovers(
    registry: Registry, data: dict[str, int], artifacts: Iterable[Artifact]
) -> list[Leftover]:
    """Lists the folders that belong to no artifact.

    `data` must be listed before the artifacts are, or a fresh one would pass for a leftover.
    """
    committed = {artifact.manifest.folder for artifact in artifacts}
    sizes: Counter[tuple[str, ...]] = Counter()
    for path, size in (registry.store / "work").sizes().items():
        sizes["work", *path.split("/")[:2]] += size
    for path, size in data.items():
        parts = ["data", *path.split("/")]
        if committed.isdisjoint(accumulate(parts, "{}/{}".format)):
            sizes[*parts[:4]] += size
    return [
        Leftover("/".join(parts[1:3]), "/".join(parts), size)
        for parts, size in sorted(sizes.items())
        if parts[1] in KINDS  # a later version of Danlu may know of others
    ]


def manifest_of(registry: Registry, leftover: Leftover) -> str | None:
    """Finds the manifest of an attempt that was cut off just before it claimed a number."""
    store, path = registry.store, layout.manifest(*leftover.work.partition("/")[::2])
    return path if store.exists(path) and store.read_json(path)["folder"] == leftover.path else None
