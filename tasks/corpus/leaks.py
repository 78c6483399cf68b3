"""Keeps the holdout free of text that training has too, however it is cut into documents.

A leaked document goes to training, so no text is lost. But where it is newcomers that repeat an
earlier held-out document, they join it instead, and it keeps its side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.io.store import Store
from danlu.text.overlap import word_runs
from danlu.text.word_hashes import Texts
from tasks.corpus import holdout
from tasks.corpus.columns import values, with_columns
from tasks.corpus.dockets import Docket
from tasks.corpus.ranks import Tier, tier_of
from tasks.corpus.writing import Ruling
from tasks.crew import Crew
from tasks.leaks import Search, fetch, publish

_TRIES = 3  # at finding a cluster to fill an empty holdout; each reads the corpus
_HOPELESS = 20  # if so many documents are drawn and all have leaked, one more will have too
_LEAST_REPEATED = 0.1  # of a newcomer, for it to join: a book does not follow one of its pages


@dataclass(frozen=True)
class _Holdout:
    """A few numbers for each of its documents."""

    search: Search
    clusters: np.ndarray
    inherited: np.ndarray
    leaked: np.ndarray

    @classmethod
    def check(cls, ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> Self:
        listed = crew.map("Listing the holdout", partial(_held_out, ruling), dockets)
        clusters, inherited = map(np.concatenate, zip(*listed, strict=True))
        holding = [each for each, (own, _) in zip(dockets, listed, strict=True) if len(own)]
        held = [partial(_texts, ruling, each, held=True) for each in holding]
        training = [partial(_texts, ruling, each, held=False) for each in dockets]
        search = Search.run(held, training, crew)
        return cls(search, clusters, inherited, search.weigh(partial(_leaked, clusters), crew))

    def joining(self, ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> set[int]:
        """The clusters of newcomers that have made an earlier held-out document leak."""
        if not (threatened := self.leaked & self.inherited).any():
            return set()
        index = self.search.weigh(partial(_publish_copied, threatened), crew)
        found = crew.map("Finding repeats", partial(_repeating, ruling, index), dockets)
        return set().union(*found)


def settle_sides(ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> tuple[Ruling, int]:
    """Also counts the documents that left the holdout."""
    leaked, documents = frozenset[int](), 0
    for _ in range(_TRIES):
        tallies = crew.map("Counting the holdout", partial(ruling.tally, leaked), dockets)
        if not any(tallies):
            break
        ruling = ruling.moving(holdout.clusters_to_move(tallies))
        held = _Holdout.check(ruling, dockets, crew)
        if joining := held.joining(ruling, dockets, crew):
            joined = _Holdout.check(ruling.moving(joining), dockets, crew)
            if any(joined.search.documents):  # some must be left to train on
                ruling, held = ruling.moving(joining), joined
        clusters = frozenset(held.clusters[held.leaked].tolist())
        ruling, leaked = ruling.moving(clusters), leaked | clusters
        documents += int(held.leaked.sum())
        if not held.leaked.all() or not 0 < len(held.leaked) < _HOPELESS:
            break
    return ruling, documents


def _leaked(clusters: np.ndarray, search: Search) -> np.ndarray:
    """Also flags the documents that would leak once the others have gone to training."""
    text, sharers, gone = search.held_out(), search.sharers(), np.zeros(len(clusters), bool)
    while (more := text.leaked(sharers + text.as_training(gone)) & ~gone).any():
        gone |= np.isin(clusters, clusters[more])
    return gone


def _publish_copied(documents: np.ndarray, search: Search) -> Store:
    store = search.store / "copied"
    publish(store, search.held_out().copied_runs(search.sharers(), documents))
    return store


def _repeating(ruling: Ruling, index: Store, docket: Docket) -> set[int]:
    documents = _documents(ruling, docket, held=False)
    # A cluster is named after its first member, so it is new only if they all are.
    is_new = np.isin(tier_of(values(documents["cluster"])), [Tier.NEW, Tier.NEW_CAPPED])
    newcomers = documents.filter(is_new & ~values(documents["inherited"]))
    if not len(newcomers):
        return set()
    runs = word_runs(docket.chunk.read("text")["text"].take(newcomers["row"]))
    _, repeated = fetch(index).find(runs)
    return set(newcomers["cluster"].filter(repeated > _LEAST_REPEATED * runs.counts).to_pylist())


def _held_out(ruling: Ruling, docket: Docket) -> tuple[np.ndarray, np.ndarray]:
    documents = _documents(ruling, docket, held=True)
    return values(documents["cluster"]), values(documents["inherited"])


def _texts(ruling: Ruling, docket: Docket, held: bool) -> Texts:
    return docket.chunk.read("text")["text"].take(_documents(ruling, docket, held)["row"])


def _documents(ruling: Ruling, docket: Docket, held: bool) -> pa.Table:
    fates = ruling.fates(docket)
    chosen = pc.and_(fates["reason"].is_null(), pc.equal(fates["held"], held))
    placed = with_columns(fates, row=np.arange(len(fates)), cluster=holdout.clusters_of(fates))
    return placed.filter(chosen)
