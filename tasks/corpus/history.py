"""What a record owes to other records with its id, and to the corpus's parent version.

Records travel to a partition by id, where they meet the rows of the parent's ledger that have the
same, and back to their chunk.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import ledger_paths, read_table
from danlu.io.store import Store
from tasks.corpus import columns
from tasks.corpus.columns import DIGEST, group_any, group_first, group_max, groups, values
from tasks.corpus.ranks import Tier, chunk_of, tier_of, with_tier
from tasks.crew import Crew
from tasks.exchange import Exchange

_IDENTITY = {"id": pa.string(), "digest": DIGEST, "source": pa.string(), "file": pa.string()}
_PAST = {"since": pa.int64(), "held": pa.bool_(), "renamed": pa.bool_()}
_CLAIM = pa.schema(_IDENTITY | {"rank": pa.int64(), "date": pa.string(), "supersede": pa.bool_()})
_PRECEDENT = pa.schema(_IDENTITY | _PAST | {"kept": pa.bool_()})
# `held` is null unless it is inherited; `since` is the version in which the record arrived.
STANDING = pa.schema(_PAST | {"rank": pa.int64(), "digest": DIGEST, "superseded": pa.bool_()})


@dataclass(frozen=True)
class Parent:
    store: Store
    generation: int  # 1 for a corpus without a parent of its own
    records: int
    splits_hold: bool


@dataclass(frozen=True)
class History:
    parent: Parent | None
    claims: Exchange
    precedents: Exchange
    standings: Exchange  # by chunk

    @classmethod
    def lay(cls, crew: Crew, parent: Parent | None, chunks: int, records: int) -> Self:
        partitions = crew.partitions_for(records + (parent.records if parent else 0))
        return cls(
            parent,
            crew.exchange("history/claims", _CLAIM, partitions),
            crew.exchange("history/precedents", _PRECEDENT, partitions),
            crew.exchange("history/standings", STANDING, chunks),
        )

    @property
    def generation(self) -> int:
        return self.parent.generation + 1 if self.parent else 1

    def claim(self, chunk: int, claims: pa.Table) -> None:
        self.claims.scatter(chunk, columns.string_keys(claims["id"]), claims)

    def resolve(self, crew: Crew) -> None:
        """Gives every claim its standing."""
        if self.parent:
            paths = list(enumerate(ledger_paths(self.parent.store)))
            crew.map("Reading the last version", partial(self._recall, self.parent), paths)
        crew.map("Comparing ids", self._by_id, self.claims.numbers)

    def _recall(self, parent: Parent, numbered_path: tuple[int, str]) -> None:
        number, path = numbered_path
        ledger = read_table(parent.store, path, [*_IDENTITY, "own_id", "fate", "since", "held"])
        ledger = ledger.filter(pc.is_valid(ledger["since"]))
        precedents = columns.with_columns(
            ledger,
            id=pc.coalesce(ledger["own_id"], ledger["id"]),
            renamed=pc.is_valid(ledger["own_id"]),
            kept=pc.not_equal(ledger["fate"], "dropped"),
            held=ledger["held"] if parent.splits_hold else pa.nulls(len(ledger), pa.bool_()),
        )
        self.precedents.scatter(number, columns.string_keys(precedents["id"]), precedents)

    def _by_id(self, partition: int) -> None:
        claims, precedents = self.claims.receive(partition), self.precedents.receive(partition)
        standings = standings_by_id(claims, precedents, self.generation)
        self.standings.send(partition, chunk_of(values(standings["rank"])), standings)


def standings_by_id(claims: pa.Table, precedents: pa.Table, generation: int) -> pa.Table:
    both, own = pa.concat_tables([claims, precedents], promote_options="default"), len(claims)
    same_id, same_record = groups(both, "source", "id"), groups(both, "source", "id", "digest")
    same_place = groups(both, "source", "id", "file")
    kept, supersede = _flags(both, "kept"), values(claims["supersede"])

    arrival = -values(both["since"].fill_null(generation))
    since = -group_max(groups(both, "source", "id", "file", "digest"), arrival)[:own]
    tiers = np.select(
        [group_any(same_record, kept)[:own], supersede & group_any(same_id, kept)[:own]],
        [Tier.KEPT, Tier.SUCCESSOR],
        Tier.NEW,
    )
    ranks = values(claims["rank"])
    ranks = with_tier(ranks, np.minimum(tier_of(ranks), tiers))
    # An edited text keeps its split. An unrelated record that reuses the id elsewhere does not.
    sides = np.where(supersede, _side(both, same_id)[:own], _side(both, same_place)[:own])

    superseded = supersede & _is_outdated(claims, since) if supersede.any() else supersede
    was_renamed = group_any(same_record, _flags(both, "renamed"))[:own] & ~supersede
    order = np.lexsort([ranks, was_renamed, superseded, tier_of(ranks) == Tier.BLOCKED])
    renamed = was_renamed | _differs_from(claims, group_first(groups(claims, "id"), order))
    held = pa.array(sides > 0, mask=sides < 0)
    return columns.with_columns(
        claims, rank=ranks, since=since, held=held, renamed=renamed, superseded=superseded
    )


def fallback_ids(ids: columns.Column, digests: columns.Column) -> list[str]:
    """What a document is called when another, with a different text, holds its id."""
    pairs = zip(ids.to_pylist(), digests.to_pylist(), strict=True)
    return [f"{own}~{digest[:6].hex()}" for own, digest in pairs]


def _is_outdated(claims: pa.Table, since: np.ndarray) -> np.ndarray:
    """The latest text of an id is that of the latest date, then arrival, then position."""
    dates = values(pc.rank(claims["date"].fill_null(""), tiebreaker="dense")).astype(np.int64)
    # Within one file, position alone tells: a text that comes back is the latest again.
    arrivals = group_max(groups(claims, "source", "id", "file"), since)
    latest_first = np.lexsort([with_tier(values(claims["rank"]), 0), arrivals, dates])[::-1]
    return _differs_from(claims, group_first(groups(claims, "source", "id"), latest_first))


def _differs_from(claims: pa.Table, others: np.ndarray) -> np.ndarray:
    return values(pc.not_equal(claims["digest"], claims["digest"].take(others)))


def _flags(table: pa.Table, name: str) -> np.ndarray:
    return values(table[name].fill_null(False))


def _side(both: pa.Table, group: np.ndarray) -> np.ndarray:
    """1 if the group was held out in the parent, 0 if it was in training, -1 if in neither."""
    return group_max(group, values(both["held"].cast(pa.int8()).fill_null(-1)))
