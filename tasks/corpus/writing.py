"""Writes each chunk's documents and its part of the ledger, and counts them for the metrics."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import (
    DOCUMENT_COLUMNS,
    PURGED,
    SPLITS,
    CorpusShard,
    encode_table,
    ledger_path,
    shard_path,
)
from danlu.io.store import Checksum, Store
from danlu.storage.sharing import StoredFile
from danlu.text.minhash import Banding
from data_quality.measurements import MAX_EXAMPLES, example
from tasks.corpus.carrying import ChunkFiles
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import counts, values, with_columns
from tasks.corpus.history import ledger_bands
from tasks.corpus.judged import Carried, Decisions, Judged, rows_of
from tasks.corpus.records import Reason
from tasks.engines.memo import Memo

_LEDGER_COLUMNS = ("id", "own_id", "source", "file", "position", "url", "date", "details", "fate",
                   "reason", "note", "filtered", "duplicate_of", "similarity", "cluster",
                   "component", "held", "since", "digest", "bands", "edit_of", "bytes", "language",
                   "account")  # fmt: skip
_NEVER_QUOTED = (Reason.BLOCKED, Reason.BLOCKED_COPY, PURGED)
_NAMED_FILES = 10


@dataclass(frozen=True)
class Written:
    shards: list[CorpusShard]
    checksums: dict[str, Checksum]
    shared: dict[str, StoredFile]
    funnel: "Funnel"
    unsettled: list[int]


@dataclass(frozen=True)
class Writer:
    """Writes the files that the parent does not have already."""

    decisions: Decisions
    banding: Banding
    output: Store
    memo: Memo

    def write(self, order: tuple[Judged, str, ChunkFiles | None]) -> Written:
        """Takes a chunk, its basis, and its predecessor's files."""
        judged, basis, earlier = order
        chunk, fates = judged.chunk, self.decisions.fates(judged)
        if isinstance(judged, Carried):
            unsettled = judged.changes(fates)
        else:
            over_cap = pc.equal(fates["reason"], Reason.OVER_CAP).fill_null(False)
            unsettled = values(pc.or_(fates["tangled"], pc.and_(over_cap, fates["linked"])))
        at_hand = [earlier.ledger, *earlier.shards.values()] if earlier else []
        known = {file.checksum: file for file in at_hand if file.seems_whole()}
        records = cache(partial(self._records, chunk, fates))

        checksums, shared = dict[str, Checksum](), dict[str, StoredFile]()
        if isinstance(judged, Carried) and not unsettled.any() and len(known) == len(at_hand):
            shared = {shard_path(chunk.number, s): file for s, file in judged.files.shards.items()}
            shared[ledger_path(chunk.number)] = judged.files.ledger
        else:
            for path, data in _encoded(chunk.number, records()):
                if file := known.get(Checksum.of(data)):
                    shared[path] = file
                else:
                    checksums[path] = self.output.write(path, data)
        ledger = (checksums | {p: file.checksum for p, file in shared.items()})[
            ledger_path(chunk.number)
        ]
        funnel = self.memo.recall(
            Funnel, ("funnels", basis, ledger.sha256), lambda: Funnel.of(records(), chunk.records)
        )
        rows = np.flatnonzero(unsettled).tolist()
        return Written(list(_shards(chunk, fates)), checksums, shared, funnel, rows)

    def _records(self, chunk: Chunk, fates: pa.Table) -> pa.Table:
        stored = chunk.read("text", "language", "file", "position", "url", "date", "details",
                            "filtered", "signature", "account")  # fmt: skip
        side = pc.if_else(fates["held"], "held_out", "kept")
        return with_columns(
            stored,
            **dict(zip(fates.column_names, fates.columns, strict=True)),
            source=pa.repeat(chunk.source.name, len(fates)),
            fate=pc.if_else(fates["reason"].is_null(), side, "dropped"),
            bands=ledger_bands(stored["signature"], self.banding),
        )


def _encoded(number: int, records: pa.Table) -> Iterator[tuple[str, bytes]]:
    yield ledger_path(number), encode_table(records.select(_LEDGER_COLUMNS))
    for fate, split in SPLITS.items():
        documents = with_columns(records, split=pa.repeat(split, len(records)))
        documents = documents.select(DOCUMENT_COLUMNS).filter(pc.equal(records["fate"], fate))
        if len(documents):
            yield shard_path(number, split), encode_table(documents)


def _shards(chunk: Chunk, fates: pa.Table) -> Iterator[CorpusShard]:
    for split in SPLITS.values():
        if len(sizes := values(fates["bytes"])[rows_of(fates, split)]):
            path = shard_path(chunk.number, split)
            yield CorpusShard(path, chunk.source.name, split, len(sizes), int(sizes.sum()))


@dataclass
class Funnel:
    """The counts that tell what became of some records, with examples of each kind of drop."""

    records: int = 0  # as counted when they were read
    bytes: int = 0
    renamed: int = 0
    fates: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    languages: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    read_bytes: int = 0
    unread: Counter[str] = field(default_factory=Counter)  # bytes, by reason
    unread_files: int = 0
    most_unread: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, records: pa.Table, read: int) -> Self:
        training, dropped = pc.equal(records["fate"], "kept"), counts(records["reason"])
        accounts = records.select(["file", "account"]).flatten()
        lossy = accounts.filter(pc.greater(accounts["account.unread_bytes"], 0))
        sums = lossy.group_by("account.reason").aggregate([("account.unread_bytes", "sum")])
        return cls(
            records=read,
            bytes=pc.sum(records["bytes"].filter(training), min_count=0).as_py(),
            renamed=pc.count(records["own_id"]).as_py(),
            fates=counts(records["fate"]),
            reasons=dropped,
            languages=counts(records["language"].filter(training)),
            examples={reason: _examples(records, reason) for reason in dropped},
            read_bytes=pc.sum(accounts["account.read_bytes"], min_count=0).as_py(),
            unread=Counter(dict(zip(*sums.to_pydict().values(), strict=True))),
            unread_files=len(lossy),
            most_unread=_most_unread(lossy),
        )

    @classmethod
    def joined(cls, funnels: Iterable["Funnel"]) -> Self:
        total = cls()
        for funnel in funnels:
            total.records += funnel.records
            total.bytes += funnel.bytes
            total.renamed += funnel.renamed
            total.fates += funnel.fates
            total.reasons += funnel.reasons
            total.languages += funnel.languages
            total.read_bytes += funnel.read_bytes
            total.unread += funnel.unread
            total.unread_files += funnel.unread_files
            named = sorted(total.most_unread + funnel.most_unread, key=lambda file: -file["bytes"])
            total.most_unread = named[:_NAMED_FILES]
            for reason, found in funnel.examples.items():
                total.examples[reason] = [*total.examples.get(reason, []), *found][:MAX_EXAMPLES]
        return total

    def metrics(self) -> dict[str, Any]:
        return {
            "records": self.records,
            **{fate: self.fates[fate] for fate in ("kept", "held_out", "dropped")},
            "dropped_by_reason": dict(self.reasons.most_common()),
            "bytes": self.bytes,
            "renamed": self.renamed,
            "languages": dict(self.languages.most_common()),
            "drop_examples": self.examples,
            "read_bytes": self.read_bytes,
            "unread_bytes": self.unread.total(),
            "unread_by_reason": dict(self.unread.most_common()),
            "unread_files": self.unread_files,
            "most_unread": self.most_unread,
        }


def _most_unread(lossy: pa.Table) -> list[dict[str, Any]]:
    worst = lossy.take(pc.sort_indices(pc.negate(lossy["account.unread_bytes"]))[:_NAMED_FILES])
    return [
        {
            "file": ": ".join(filter(None, (row["file"], row["account.member"]))),
            "bytes": row["account.unread_bytes"],
            "note": row["account.note"],
        }
        for row in worst.to_pylist()
    ]


def _examples(records: pa.Table, reason: str) -> list[dict[str, str]]:
    rows = pc.indices_nonzero(pc.equal(records["reason"], reason))[:MAX_EXAMPLES]
    shown = records.select(["id", "text", "note", "file", "position", "duplicate_of"])
    return [_example(shown.slice(row, 1).to_pylist()[0], reason) for row in rows.to_pylist()]


def _example(row: dict[str, Any], reason: str) -> dict[str, str]:
    is_copy = row["duplicate_of"] and reason != Reason.SUPERSEDED
    return {
        "id": row["id"],
        "text": "" if reason in _NEVER_QUOTED else example("", row["text"]).text,
        "note": f"a copy of {row['duplicate_of']}" if is_copy else row["note"] or "",
        "place": ", ".join(filter(None, (row["file"], row["position"]))),
    }
