"""The gate's checks across shards: repeated ids, and the texts and clusters that the splits share.

Only 64-bit keys are shuffled. If any are suspect, the files are read again for their ids.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import LEDGER, read_table
from danlu.io.arrow import digest_keys
from danlu.io.store import Store
from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus.columns import digests, string_keys, values
from tasks.corpus.records import DUPLICATES
from tasks.engines.mapreduce import Executor, Shuffle

_MOST_COPIES_COUNTED = 100  # one boilerplate page must not fail a sound corpus
_MOST_SUSPECTS = 1000  # of each kind and partition, that are looked up
_RECORDS_A_ROW = 8  # a record's three keys are this much lighter than a partition's usual row
_KEY = pa.schema({"key": pa.uint64(), "kind": pa.uint8()})


class _Of(IntEnum):
    """What a key is of."""

    ID = 0
    TRAINING_TEXT = 1
    HELD_TEXT = 2
    TRAINING_CLUSTER = 3
    HELD_CLUSTER = 4
    COPY_CLUSTER = 5


_CHECKS = {
    _Of.ID: ("repeated_ids", suite.UNIQUE_IDS),
    _Of.HELD_TEXT: ("shared_texts", suite.NO_SHARED_TEXT),
    _Of.HELD_CLUSTER: ("shared_clusters", suite.NO_SHARED_CLUSTER),
}


def document_keys(documents: pa.Table) -> pa.Table:
    """Returns the key of each document's id, and then that of each one's text."""
    held = values(pc.equal(documents["split"], "holdout"))
    keys = [string_keys(documents["id"]), digest_keys(digests(documents["text"]))]
    kinds = [np.full(len(held), _Of.ID), np.where(held, _Of.HELD_TEXT, _Of.TRAINING_TEXT)]
    return pa.table([np.concatenate(keys), np.concatenate(kinds)], schema=_KEY)


def cluster_keys(ledger: pa.Table) -> pa.Table:
    """Returns the key of each record's cluster. Only documents and duplicates have a `kind`."""
    sides = [values(pc.equal(ledger["fate"], fate)) for fate in ("kept", "held_out")]
    copies = values(pc.is_in(ledger["reason"], pa.array(DUPLICATES)))
    kinds = np.select([*sides, copies], [_Of.TRAINING_CLUSTER, _Of.HELD_CLUSTER, _Of.COPY_CLUSTER])
    keys = values(ledger["cluster"].fill_null(0)).view(np.uint64)
    others = (kinds == 0) | values(ledger["cluster"].is_null())
    return pa.table([keys, pa.array(kinds, mask=others)], schema=_KEY)


@dataclass(frozen=True)
class Crosscheck:
    corpus: Store
    keys: Shuffle

    @classmethod
    def create(cls, corpus: Store, records: int, executor: Executor) -> Self:
        partitions = executor.partitions_for(records / _RECORDS_A_ROW)
        return cls(corpus, executor.shuffle("keys", _KEY, partitions))

    def add(self, path: str, keys: pa.Table) -> None:
        keys = keys.drop_null()
        self.keys.scatter(path.replace("/", "-"), values(keys["key"]), keys)

    def measure(
        self, paths: Sequence[str], executor: Executor
    ) -> tuple[Row, dict[str, list[Example]]]:
        """Returns the counts over the files that were added, and examples for their checks."""
        partitions = executor.map("Checking across shards", self._compare, self.keys.numbers)
        counts = {name: sum(own[name] for own, _ in partitions) for name in partitions[0][0]}
        suspects = {kind: np.concatenate([own[kind] for _, own in partitions]) for kind in _CHECKS}
        if not any(map(len, suspects.values())):
            return counts, {}
        found = executor.map_light("Naming the offenders", partial(self._ids, suspects), paths)
        ids = {kind: Counter(each for own in found for each in own[kind]) for kind in _CHECKS}
        by_chance = Counter(each for each, count in ids[_Of.ID].items() if count == 1)
        counts["repeated_ids"] -= by_chance.total()  # different ids with one key
        ids[_Of.ID] -= by_chance
        return counts, {
            check: [example(each) for each in sorted(ids[kind])[:MAX_EXAMPLES]]
            for kind, (_, check) in _CHECKS.items()
        }

    def _compare(self, partition: int) -> tuple[dict[str, int], dict[_Of, np.ndarray]]:
        rows = self.keys.receive(partition)
        of = {kind: np.sort(values(rows["key"])[values(rows["kind"]) == kind]) for kind in _Of}
        offenders = {
            _Of.ID: of[_Of.ID][_is_repeated(of[_Of.ID])],
            _Of.HELD_TEXT: _also_in(of[_Of.HELD_TEXT], of[_Of.TRAINING_TEXT]),
            _Of.HELD_CLUSTER: _also_in(of[_Of.HELD_CLUSTER], of[_Of.TRAINING_CLUSTER]),
        }
        copies = np.unique(of[_Of.COPY_CLUSTER], return_counts=True)[1]
        counts = {_CHECKS[kind][0]: len(keys) for kind, keys in offenders.items()}
        counts["duplicates"] = int(np.minimum(copies, _MOST_COPIES_COUNTED).sum())
        return counts, {kind: keys[:_MOST_SUSPECTS] for kind, keys in offenders.items()}

    def _ids(self, suspects: dict[_Of, np.ndarray], path: str) -> dict[_Of, list[str]]:
        table = read_table(self.corpus, path)
        keys = cluster_keys(table) if path.startswith(LEDGER) else document_keys(table)
        kinds, keys = values(keys["kind"]), values(keys["key"])
        rows = {k: np.flatnonzero((kinds == k) & np.isin(keys, own)) for k, own in suspects.items()}
        return {kind: table["id"].take(own % len(table)).to_pylist() for kind, own in rows.items()}


def _is_repeated(ordered: np.ndarray) -> np.ndarray:
    flags, same = np.zeros(len(ordered), bool), ordered[1:] == ordered[:-1]
    flags[1:] |= same
    flags[:-1] |= same
    return flags


def _also_in(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.asarray(
        keys[np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys)]
    )
