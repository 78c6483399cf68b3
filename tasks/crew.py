"""How the steps of a stage run on Dask, and pass rows to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import pyarrow as pa

from danlu.io.store import Store
from tasks.exchange import Exchange, in_bundles

Item = TypeVar("Item")
Result = TypeVar("Result")


class Mapper(Protocol):
    def __call__(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]: ...


@dataclass(frozen=True)
class Crew:
    """The driver's view of the workers. Results never depend on its two limits."""

    mapper: Mapper
    scratch: Store
    partition_rows: int = 250_000  # documents that one task compares at once
    narrow_partitions: int = 32  # an exchange with more is bundled
    _bundled: list[tuple[Exchange, set[str]]] = field(default_factory=list)

    def map(
        self, title: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """What the tasks send can be received from the next step on."""
        results = self.mapper(title, function, items)
        if groups := self._loose_groups():
            self.mapper(f"{title}: bundling", _bundle, groups)
            self.mapper(f"{title}: tidying", _discard, groups)
        return results

    def _loose_groups(self) -> list[tuple[Exchange, list[str]]]:
        groups = []
        for exchange, done in self._bundled:
            # A worker that was given up for lost may write a file again, long after.
            names = [name for name in exchange.loose_files() if name not in done]
            done.update(names)
            groups += [(exchange, group) for group in in_bundles(names)]
        return groups

    def exchange(self, name: str, schema: pa.Schema, partitions: int) -> Exchange:
        exchange = Exchange(
            self.scratch / name, schema, partitions, partitions > self.narrow_partitions
        )
        if exchange.is_wide:
            self._bundled.append((exchange, set()))
        return exchange

    def partitions_for(self, rows: float) -> int:
        return max(1, int(-(-rows // self.partition_rows)))


def _bundle(group: tuple[Exchange, list[str]]) -> None:
    Exchange.bundle(*group)


def _discard(group: tuple[Exchange, list[str]]) -> None:
    Exchange.discard(*group)
