"""What earlier corpora did with each record of a corpus, as it is or before it was edited.

A retrain needs this to tell new text from old, and a loss to leave out what was trained on.

A ledger that an earlier corpus has too tells its own past. So only the others are matched, with
the rows of the shared ones that have a text or a cluster in common with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import (
    LEDGER,
    CorpusShard,
    chunk_of_path,
    ledger_path,
    read_columns,
    read_ledger,
    read_table,
    write_table,
)
from danlu.io.arrow import digest_keys, equals
from danlu.io.store import Store
from danlu.lineage.ledgers import digest_of_columns, distinct_files
from danlu.storage import Artifact
from tasks.core.stage import Job
from tasks.engines.mapreduce import Executor, Shuffle
from tasks.overlap.key_set import MOST_RECORDS, KeySet
from tasks.overlap.matching import Matching, marks_of

COPIES = ("exact_duplicate", "near_duplicate")

_ANSWER = {"row": pa.int64(), "past": pa.int8()}
_MEMBER = pa.schema(_ANSWER | {"ledger": pa.int64(), "cluster": pa.int64()})
_TELLING = ("digest", "fate", "reason", "held")  # ledgers that agree in these have one past
_MATCHED = (*_TELLING, "id", "own_id", "bands", "edit_of", "cluster", "bytes")
_KEYED = ("digest", "edit_of", "cluster")
_LEDGERS_AN_EXCERPT = 64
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
        ledger = read_ledger(self.corpus, self.path, ["digest", "edit_of", *columns])
        keys = pa.array(digest_keys(ledger["digest"]))
        own = {
            "row": np.arange(len(ledger)),
            "key": keys,
            "first": pc.coalesce(ledger["edit_of"], keys),
        }
        return pa.table(own | {name: ledger[name] for name in columns})

    def marks(self, rows: np.ndarray) -> pa.Array:
        ledger = read_table(self.corpus, self.path, ["id", "own_id", "bands"]).take(rows)
        return marks_of(pc.coalesce(ledger["own_id"], ledger["id"]), ledger["bands"])


class _Earlier(LedgerPart):
    def texts(self) -> pa.Table:
        ledger = self.read("fate", "reason", "held", "bytes")
        return ledger.append_column("past", [_own_pasts(ledger)])


def _own_pasts(ledger: pa.Table) -> np.ndarray:
    """Packs what a ledger did with each record, and the size of each that was trained on."""
    has_side = pc.or_(ledger["reason"].is_null(), pc.is_in(ledger["reason"], pa.array(COPIES)))
    side = pc.if_else(ledger["held"], Past.HELD_OUT.value, Past.TRAINED.value)
    pasts = pc.if_else(has_side, side, None).fill_null(Past.DROPPED.value).to_numpy()
    return np.asarray(
        pasts << _SIZE_BITS | ledger["bytes"].to_numpy() * equals(ledger["fate"], "kept")
    )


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
    matched: dict[int, int]  # for each ledger that no earlier corpus has, its part in `matching`
    owed: Shuffle  # by ledger: the pasts that records owe to their copies and near-copies

    @classmethod
    def of(cls, corpus: Artifact, earlier: Sequence[Artifact], job: Job) -> Self:
        executor = job.executor()
        own, others, shared = _sort_out(corpus, earlier, executor)
        excerpts = _excerpts(shared, [*own.values(), *others], executor)
        current = [_Current(each.corpus, each.path) for each in [*own.values(), *excerpts]]
        before = [_Earlier(each.corpus, each.path) for each in [*others, *excerpts]]
        records = _records(corpus) * (len(current) + len(before))
        threshold = corpus.manifest.settings["dedup"]["threshold"]
        matching = Matching.run(current, before, records, threshold, executor)
        owed = executor.shuffle("owed", pa.schema(_ANSWER), max(len(own) + len(shared), 1))
        self = cls(corpus.store, matching, {number: n for n, number in enumerate(own)}, owed)
        if before:
            members = executor.shuffle("members", _MEMBER, executor.partitions_for(records))
            parts = list(enumerate(current))
            executor.map("Listing near-copies", partial(self._send_members, members), parts)
            executor.map(
                "Comparing near-copies", partial(self._share_pasts, members), members.numbers
            )
        return self

    def ledger(self, number: int, *columns: str) -> pa.Table:
        """Reads some columns of one file of the ledger, with `fate`, `past` and `trained_bytes`.

        The last is the size that the text had when it was trained on, or 0 if that is not known.
        """
        if number in self.matched:
            ledger = read_ledger(self.corpus, ledger_path(number), columns)
            packed = self._found(self.matched[number], len(ledger))
        else:
            wanted = [*columns, "reason", "held", "bytes"]
            packed = _own_pasts(ledger := read_ledger(self.corpus, ledger_path(number), wanted))
        pasts, sizes = np.divmod(packed, 1 << _SIZE_BITS)
        owed = self.owed.receive(number)
        pasts[owed["row"].to_numpy()] = owed["past"].to_numpy()
        return ledger.append_column("past", [pasts]).append_column("trained_bytes", [sizes])

    def _found(self, part: int, records: int) -> np.ndarray:
        packed, found = np.zeros(records, np.int64), self.matching.found(part)
        packed[found["row"].to_numpy()] = found["past"].to_numpy()
        return packed

    def _send_members(self, members: Shuffle, numbered_part: tuple[int, LedgerPart]) -> None:
        number, part = numbered_part
        rows = read_columns(part.corpus, part.path, ["cluster", "ledger", "row", "own_past"])
        rows = rows.append_column("past", [self._found(number, len(rows)) >> _SIZE_BITS])
        if number < len(self.matched):
            rows = rows.append_column("row", [np.arange(len(rows))])
            rows = rows.append_column("ledger", [np.full(len(rows), chunk_of_path(part.path))])
        else:
            raised = rows.filter(pc.greater(rows["past"], rows["own_past"]))
            self.owed.send(f"excerpt-{number}", raised["ledger"].to_numpy(), raised)
        linked = rows.filter(rows["cluster"].is_valid())
        members.scatter(number, linked["cluster"].to_numpy(), linked)

    def _share_pasts(self, members: Shuffle, partition: int) -> None:
        linked = members.receive(partition)
        pasts = linked.group_by("cluster").aggregate([("past", "max")])
        new = linked.filter(pc.equal(linked["past"], Past.UNKNOWN.value)).drop_columns("past")
        found = new.join(pasts, "cluster").rename_columns({"past_max": "past"})
        found = found.filter(pc.not_equal(found["past"], Past.UNKNOWN.value))
        self.owed.send(partition, found["ledger"].to_numpy(), found)


def _sort_out(
    corpus: Artifact, earlier: Sequence[Artifact], executor: Executor
) -> tuple[dict[int, LedgerPart], list[LedgerPart], list[LedgerPart]]:
    """Returns the ledgers of the corpus alone, by number; of the others alone; and of both."""
    own, others = _ledgers([corpus]), _ledgers(earlier)
    files = own | others
    digests = executor.map_light("Comparing ledgers", _digest_of, list(files.values()))
    tellings = dict(zip(files, digests, strict=True))
    shared = {tellings[each] for each in own} & {tellings[each] for each in others}
    if sum(digest not in shared for digest in set(digests)) * _records(corpus) > MOST_RECORDS:
        shared = set()
    return (
        {chunk_of_path(e.path): e for key, e in own.items() if tellings[key] not in shared},
        list(
            {tellings[key]: e for key, e in others.items() if tellings[key] not in shared}.values()
        ),
        [each for key, each in own.items() if tellings[key] in shared],
    )


def _ledgers(corpora: Sequence[Artifact]) -> dict[str, LedgerPart]:
    last = (places[-1] for places in distinct_files(corpora, LEDGER))
    return {each.manifest.files[path].sha256: LedgerPart(each.store, path) for each, path in last}


def _records(corpus: Artifact) -> int:
    """Returns how many a file of its ledger has on average."""
    return int(corpus.metrics["records"]) // max(len(_ledgers([corpus])), 1) + 1


def _digest_of(ledger: LedgerPart) -> bytes:
    return digest_of_columns(ledger.corpus, ledger.path, _TELLING)


def _excerpts(
    shared: Sequence[LedgerPart], others: Sequence[LedgerPart], executor: Executor
) -> list[LedgerPart]:
    """Copies out the rows of the shared ledgers that bear on the others, or they on them."""
    if not shared:
        return []
    sought, step = KeySet(executor.scratch / "sought"), _LEDGERS_AN_EXCERPT
    executor.map_light("Listing what differs", partial(_seek, sought), list(enumerate(others)))
    sought.close(executor)
    groups = [shared[start : start + step] for start in range(0, len(shared), step)]
    found = executor.map("Searching what is shared", partial(_excerpt, sought), groups)
    return list(filter(None, found))


def _keys(ledger: pa.Table) -> np.ndarray:
    texts = pa.array(digest_keys(ledger["digest"]))
    cluster = pc.coalesce(ledger["cluster"], texts.view(pa.int64())).to_numpy().view(np.uint64)
    return np.column_stack([texts, pc.coalesce(ledger["edit_of"], texts).to_numpy(), cluster])


def _seek(sought: KeySet, numbered: tuple[int, LedgerPart]) -> None:
    number, part = numbered
    sought.add(number, [_keys(read_ledger(part.corpus, part.path, _KEYED))])


def _excerpt(sought: KeySet, group: Sequence[LedgerPart]) -> LedgerPart | None:
    pieces = []
    for part in group:
        ledger = read_ledger(part.corpus, part.path, [*_KEYED, "reason"])
        # A superseded text has left, so any newcomer may be an edit of it.
        rows = np.flatnonzero(
            sought.has_any(_keys(ledger)) | equals(ledger["reason"], "superseded")
        )
        if len(rows):
            piece = read_ledger(part.corpus, part.path, _MATCHED).take(rows)
            piece = piece.append_column("own_past", [_own_pasts(piece) >> _SIZE_BITS])
            piece = piece.append_column("ledger", [np.full(len(rows), chunk_of_path(part.path))])
            pieces.append(piece.append_column("row", [rows]))
    if not pieces:
        return None
    write_table(sought.store, group[0].path, pa.concat_tables(pieces))
    return LedgerPart(sought.store, group[0].path)


def has_grown(ledger: pa.Table, sizes: np.ndarray) -> np.ndarray:
    """Flags the documents that have gained much text since they were trained on."""
    before = ledger["trained_bytes"].to_numpy()
    return np.asarray((before > 0) & (sizes > before + _MOST_ADDED))


def rows_behind(ledger: pa.Table, shard: CorpusShard) -> pa.Table:
    """Returns the ledger's row for each of a shard's documents, in their order."""
    return ledger.filter(pc.equal(ledger["fate"], _FATES[shard.split]))
