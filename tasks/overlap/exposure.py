"""What earlier corpora did with each record of a corpus, as it is or before it was edited.

A retrain needs this to tell new text from old, and a loss to leave out what was trained on.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import PurePosixPath
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import DOCUMENTS, LEDGER, CorpusShard, ledger_paths, read_table
from danlu.io.arrow import digest_keys
from danlu.io.store import Store
from danlu.storage import Artifact
from tasks.core.stage import Job
from tasks.engines.mapreduce import Shuffle
from tasks.overlap.matching import Matching, marks_of

COPIES = ("exact_duplicate", "near_duplicate")

_ANSWER = {"row": pa.int64(), "past": pa.int8()}
_MEMBER = pa.schema(_ANSWER | {"ledger": pa.int64(), "cluster": pa.int64()})
_SIZE_BITS = 40  # a match inherits a past and, in the bits below, the size that was trained on
_MOST_ADDED = 10_000  # bytes, by an edit: a file that is appended to each month brings new text
_FATES = {"train": "kept", "holdout": "held_out"}


class Past(IntEnum):
    """What was done with a text before. Of several, the highest counts, and copies share it."""

    UNKNOWN = 0
    DROPPED = 1
    HELD_OUT = 2
    TRAINED = 3


@dataclass(frozen=True)
class LedgerPart:
    """One file of a ledger, as a part for `Matching`."""

    corpus: Store
    path: str

    def read(self, *columns: str) -> pa.Table:
        """Reads these columns, together with `row`, `key` and `first`."""
        # Ledgers that release 0.1 wrote have no `edit_of`.
        ledger = read_table(self.corpus, self.path, ["digest", "edit_of", *columns])
        first = keys = pa.array(digest_keys(ledger["digest"]))
        if "edit_of" in ledger.column_names:
            first = pc.coalesce(ledger["edit_of"], keys)
        own = {"row": np.arange(len(ledger)), "key": keys, "first": first}
        return pa.table(own | {name: ledger[name] for name in columns})

    def marks(self, rows: np.ndarray) -> pa.Array:
        ledger = read_table(self.corpus, self.path, ["id", "own_id", "bands"]).take(rows)
        return marks_of(pc.coalesce(ledger["own_id"], ledger["id"]), ledger["bands"])


class _Earlier(LedgerPart):
    def texts(self) -> pa.Table:
        ledger = self.read("fate", "reason", "held")
        has_side = pc.or_(ledger["reason"].is_null(), pc.is_in(ledger["reason"], pa.array(COPIES)))
        side = pc.if_else(ledger["held"], Past.HELD_OUT.value, Past.TRAINED.value)
        pasts = pc.if_else(has_side, side, None).fill_null(Past.DROPPED.value)
        packed = pasts.to_numpy() << _SIZE_BITS
        shard = f"{DOCUMENTS}/{ledger_number(self.path):06}-train.parquet"
        with suppress(FileNotFoundError):  # there was none, or `gc` has taken it
            sizes = pc.binary_length(read_table(self.corpus, shard, ["text"])["text"])
            packed[pc.equal(ledger["fate"], "kept").to_numpy()] |= sizes.to_numpy()
        return ledger.append_column("past", [packed])


class _Current(LedgerPart):
    def texts(self) -> pa.Table:
        ledger = self.read("reason")
        stands = pc.not_equal(ledger["reason"], "superseded").fill_null(True)
        return ledger.append_column("stands", stands)


@dataclass(frozen=True)
class Exposure:
    """The past of every record of one corpus."""

    corpus: Store
    matching: Matching
    by_cluster: Shuffle  # by ledger: the pasts that records owe to their near-copies

    @classmethod
    def of(cls, corpus: Artifact, earlier: Sequence[Artifact], job: Job) -> Self:
        executor = job.executor()
        own = [_Current(corpus.store, path) for path in sorted(ledger_paths(corpus.store))]
        ledgers = {
            each.manifest.files[path].sha256: _Earlier(each.store, path)
            for each in earlier
            for path in ledger_paths(each.store)
        }
        records = sum(each.metrics["records"] for each in [corpus, *earlier])
        threshold = corpus.manifest.settings["dedup"]["threshold"]
        matching = Matching.run(own, list(ledgers.values()), records, threshold, executor)
        by_cluster = executor.shuffle("by-cluster", pa.schema(_ANSWER), max(len(own), 1))
        self = cls(corpus.store, matching, by_cluster)
        if ledgers:
            members = executor.shuffle("members", _MEMBER, executor.partitions_for(records))
            executor.map(
                "Listing near-copies", partial(self._send_members, members), range(len(own))
            )
            executor.map(
                "Comparing near-copies", partial(self._share_pasts, members), members.numbers
            )
        return self

    def ledger(self, number: int, *columns: str) -> pa.Table:
        """Reads some columns of one file of the ledger, with `fate`, `past` and `trained_bytes`.

        The last is the size that the text had when it was trained on, or 0 if that is not known.
        """
        return self._with_pasts(number, columns, self.by_cluster.receive(number))

    def _with_pasts(self, number: int, columns: Sequence[str], owed: pa.Table) -> pa.Table:
        ledger = read_table(self.corpus, f"{LEDGER}/{number:06}.parquet", ["fate", *columns])
        packed, found = np.zeros(len(ledger), np.int64), self.matching.found(number)
        packed[found["row"].to_numpy()] = found["past"].to_numpy()
        pasts, sizes = np.divmod(packed, 1 << _SIZE_BITS)
        pasts[owed["row"].to_numpy()] = owed["past"].to_numpy()
        return ledger.append_column("past", [pasts]).append_column("trained_bytes", [sizes])

    def _send_members(self, members: Shuffle, number: int) -> None:
        ledger = self._with_pasts(number, ["cluster"], self.by_cluster.schema.empty_table())
        ledger = ledger.append_column("row", [np.arange(len(ledger))])
        linked = ledger.filter(ledger["cluster"].is_valid())
        linked = linked.append_column("ledger", [np.full(len(linked), number)])
        members.scatter(number, linked["cluster"].to_numpy(), linked)

    def _share_pasts(self, members: Shuffle, partition: int) -> None:
        linked = members.receive(partition)
        pasts = linked.group_by("cluster").aggregate([("past", "max")])
        new = linked.filter(pc.equal(linked["past"], Past.UNKNOWN.value)).drop_columns("past")
        found = new.join(pasts, "cluster").rename_columns({"past_max": "past"})
        self.by_cluster.send(partition, found["ledger"].to_numpy(), found)


def has_grown(ledger: pa.Table, sizes: np.ndarray) -> np.ndarray:
    """Flags the documents that have gained much text since they were trained on."""
    before = ledger["trained_bytes"].to_numpy()
    return np.asarray((before > 0) & (sizes > before + _MOST_ADDED))


def ledger_number(path: str) -> int:
    """Returns the number in the path of a ledger's file, or of a shard that it describes."""
    return int(PurePosixPath(path).stem.partition("-")[0])


def rows_behind(ledger: pa.Table, shard: CorpusShard) -> pa.Table:
    """Returns the ledger's row for each of a shard's documents, in their order."""
    return ledger.filter(pc.equal(ledger["fate"], _FATES[shard.split]))
