"""The counts that tell what became of the records, with examples of each kind of drop."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import PURGED
from data_quality.measurements import MAX_EXAMPLES, example
from tasks.corpus import reasons
from tasks.corpus.columns import Column

_NEVER_QUOTED = (reasons.BLOCKED, reasons.BLOCKED_COPY, PURGED)
_NAMED_FILES = 10


@dataclass
class Funnel:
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


def counts(column: Column) -> Counter[str]:
    found = pc.value_counts(column.drop_null()).to_pylist()
    return Counter({each["values"]: each["counts"] for each in found})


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
    is_copy = row["duplicate_of"] and reason != reasons.SUPERSEDED
    return {
        "id": row["id"],
        "text": "" if reason in _NEVER_QUOTED else example("", row["text"]).text,
        "note": f"a copy of {row['duplicate_of']}" if is_copy else row["note"] or "",
        "place": ", ".join(filter(None, (row["file"], row["position"]))),
    }
