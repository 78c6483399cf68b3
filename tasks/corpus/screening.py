"""Drops what is blocked or contains evaluation text, and enters the rest for their standing."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePath
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.datasets.files import Patterns
from danlu.datasets.texts import evaluation_texts
from danlu.formats.corpus import PURGED, write_table
from danlu.io.store import Store
from danlu.text.overlap import OverlapIndex
from tasks.corpus import reasons
from tasks.corpus.blocking import Blocker, tombstones_of
from tasks.corpus.chunks import Chunk
from tasks.corpus.columns import DIGEST, Column, only, spread, values, with_columns
from tasks.corpus.history import History, fallback_ids
from tasks.corpus.ranks import Tier, ranks_of
from tasks.exchange import Exchange

_INDEX = "evaluation-texts"


@dataclass(frozen=True)
class EvaluationSets:
    store: Store
    names: list[str]
    ends: list[int]  # of each set's texts in the index

    @classmethod
    def index(cls, paths: Sequence[str], splits: Sequence[Patterns | None], store: Store) -> Self:
        """`splits` are those that the recipe's tasks give for these paths, if any does."""
        texts: list[str] = []
        ends = []
        for path, patterns in zip_longest(paths, splits):
            texts += evaluation_texts(path, patterns)
            ends.append(len(texts))
        store.write(_INDEX, OverlapIndex.of(texts).encode())
        return cls(store, [PurePath(path).name for path in paths], ends)

    def notes_on(self, texts: Column) -> Column:
        """For each document, the first set that it draws on, or null."""
        holders, found = OverlapIndex.decode(self.store.read(_INDEX)).find(texts)
        holders, first = np.unique(holders, return_index=True)
        notes = pa.array([f"contains a text of {name}" for name in self.names])
        chosen = notes.take(np.searchsorted(self.ends, found[first], "right"))
        return spread(pa.table({"note": chosen}), holders, len(texts))["note"]


@dataclass(frozen=True)
class Screen:
    blocker: Blocker
    purged: set[bytes]  # digests. A purge that was cut short may have left their text in the cache
    evaluation_sets: EvaluationSets | None
    history: History
    tombstones: Exchange
    store: Store

    def run(self, chunk: Chunk) -> tuple[int, int]:
        """Returns the documents that pass, and their bytes."""
        records = chunk.read("id", "file", "url", "date", "digest", "bytes", "reason", "note")
        reason, note = records["reason"], records["note"]
        if self.evaluation_sets:
            found = only(
                reason.is_null(), self.evaluation_sets.notes_on(chunk.read("text")["text"])
            )
            reason = pc.if_else(found.is_valid(), reasons.CONTAMINATED, reason)
            note = pc.coalesce(found, note)
        blocked = self._blocked(chunk, records)
        reason, note = pc.if_else(blocked, reasons.BLOCKED, reason), only(~blocked, note)
        purged = values(pc.is_in(records["digest"], pa.array(self.purged, DIGEST)))
        reason, note = pc.if_else(purged, PURGED, reason), only(~purged, note)
        write_table(self.store, str(chunk.number), pa.table({"reason": reason, "note": note}))

        passed, sizes = values(reason.is_null()), values(records["bytes"])
        tiers = np.where(blocked, Tier.BLOCKED, Tier.NEW)
        claims = with_columns(
            records,
            rank=ranks_of(tiers, chunk.number, np.arange(len(records))),
            source=pa.repeat(chunk.source.name, len(records)),
            supersede=passed & chunk.source.supersede,
        )
        self.history.claim(chunk.number, claims.filter(passed | blocked & (sizes > 0)))
        return int(passed.sum()), int(sizes[passed].sum())

    def _blocked(self, chunk: Chunk, records: pa.Table) -> np.ndarray:
        ids, urls = records["id"], records["url"]
        if any("~" in listed for listed in self.blocker.listed.ids):
            others = pa.array(fallback_ids(ids, records["digest"]), pa.string())
            ids = pc.if_else(pc.is_in(others, pa.array(self.blocker.listed.ids)), others, ids)
        named = self.blocker.by_name(ids, urls)
        if (lasting := named & (values(records["bytes"]) > 0)).any():
            documents = with_columns(chunk.read("text"), id=ids, url=urls).filter(lasting)
            self.tombstones.put(chunk.number, 0, tombstones_of(documents))
        return np.asarray(named | self.blocker.by_domain(urls))
