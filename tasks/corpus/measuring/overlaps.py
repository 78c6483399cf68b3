"""The gate's measurements across shards: repeated ids, and what the two splits share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus import columns, reasons
from tasks.corpus.batches import digests
from tasks.corpus.columns import DIGEST, group_any, groups, values
from tasks.crew import Crew
from tasks.exchange import Exchange

_DOCUMENT = pa.schema({"id": pa.string(), "digest": DIGEST, "held": pa.bool_()})
_MEMBER = pa.schema(
    {"id": pa.string(), "cluster": pa.int64(), "fate": pa.string(), "reason": pa.string()}
)
_CHECKS = {
    "repeated_ids": suite.UNIQUE_IDS,
    "shared_texts": suite.NO_SHARED_TEXT,
    "shared_clusters": suite.NO_SHARED_CLUSTER,
}
_MOST_COPIES_COUNTED = 100  # one boilerplate page must not fail a sound corpus


@dataclass(frozen=True)
class Overlaps:
    ids: Exchange
    texts: Exchange
    clusters: Exchange

    @classmethod
    def lay(cls, crew: Crew, records: int) -> Self:
        partitions = crew.partitions_for(records)
        return cls(
            crew.exchange("ids", _DOCUMENT, partitions),
            crew.exchange("texts", _DOCUMENT, partitions),
            crew.exchange("clusters", _MEMBER, partitions),
        )

    def add_documents(self, path: str, documents: pa.Table) -> None:
        held = pc.equal(documents["split"], "holdout")
        rows = columns.with_columns(documents, digest=digests(documents["text"]), held=held)
        self.ids.scatter(_sender(path), columns.string_keys(rows["id"]), rows)
        self.texts.scatter(_sender(path), columns.digest_keys(rows["digest"]), rows)

    def add_ledger(self, path: str, ledger: pa.Table) -> None:
        linked = ledger.filter(ledger["cluster"].is_valid())
        self.clusters.scatter(_sender(path), values(linked["cluster"]), linked)

    def measure(self, partition: int) -> tuple[Row, dict[str, list[Example]]]:
        """Counts, and examples for the checks on them."""
        ids, texts = self.ids.receive(partition), self.texts.receive(partition)
        same_id, held = groups(ids, "id"), values(texts["held"])
        members = self.clusters.receive(partition)
        cluster = groups(members, "cluster")
        offenders = {
            "repeated_ids": ids.filter(np.bincount(same_id)[same_id] > 1),
            "shared_texts": texts.filter(held & group_any(groups(texts, "digest"), ~held)),
            "shared_clusters": members.filter(_held_beside_training(members, cluster)),
        }
        copies = values(pc.is_in(members["reason"], pa.array(reasons.DUPLICATES)))
        counted = np.minimum(np.bincount(cluster[copies]), _MOST_COPIES_COUNTED).sum()
        row = {name: len(rows) for name, rows in offenders.items()} | {"duplicates": int(counted)}
        return row, {_CHECKS[name]: _examples(rows) for name, rows in offenders.items()}


def _held_beside_training(members: pa.Table, cluster: np.ndarray) -> np.ndarray:
    held, training = (values(pc.equal(members["fate"], fate)) for fate in ("held_out", "kept"))
    return np.asarray(held & group_any(cluster, training))


def _examples(rows: pa.Table) -> list[Example]:
    return [example(each) for each in rows["id"].unique().sort()[:MAX_EXAMPLES].to_pylist()]


def _sender(path: str) -> str:
    return path.rpartition("/")[2]
