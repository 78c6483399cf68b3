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

from danlu.text.leaks import HeldOutText, Sharers
from danlu.text.overlap import word_runs
from danlu.text.word_hashes import Hashes, Texts
from danlu.workspace import Store
from tasks.corpus import holdout
from tasks.corpus.columns import values, with_columns
from tasks.corpus.dockets import Docket
from tasks.corpus.ranks import Tier, tier_of
from tasks.corpus.writing import Ruling
from tasks.crew import Crew
from tasks.leaks import Search, fetch, publish

_TRIES = 3  # at finding a cluster to fill an empty holdout; each reads the corpus
_LEAST_REPEATED = 0.1  # of a newcomer, for it to join: a book does not follow one of its pages


@dataclass(frozen=True)
class _Holdout:
    text: HeldOutText
    sharers: Sharers
    clusters: np.ndarray  # of each document
    inherited: np.ndarray

    @classmethod
    def check(cls, ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> Self:
        parts = crew.map("Reading the holdout", partial(_held_out, ruling), dockets)
        runs, clusters, inherited = zip(*parts, strict=True)
        text = HeldOutText.of(list(runs))
        search = Search.run(text, [partial(_training, ruling, each) for each in dockets], crew)
        return cls(text, search.sharers(), np.concatenate(clusters), np.concatenate(inherited))

    def leaked(self) -> np.ndarray:
        """Also the documents that would leak once those have gone to training."""
        gone = np.zeros(len(self.clusters), bool)
        while (more := self.text.leaked(self.sharers + self.text.as_training(gone)) & ~gone).any():
            gone |= np.isin(self.clusters, self.clusters[more])
        return gone


def settle_sides(ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> tuple[Ruling, int]:
    """Also counts the documents that left the holdout."""
    leaked, documents = frozenset[int](), 0
    for _ in range(_TRIES):
        tallies = crew.map("Counting the holdout", partial(ruling.tally, leaked), dockets)
        if not any(tallies):
            break
        ruling = ruling.moving(holdout.clusters_to_move(tallies))
        held = _Holdout.check(ruling, dockets, crew)
        if (gone := held.leaked()).any() and (joining := _joining(held, ruling, dockets, crew)):
            ruling = ruling.moving(joining)
            held = _Holdout.check(ruling, dockets, crew)
            gone = held.leaked()
        clusters = frozenset(held.clusters[gone].tolist())
        ruling, leaked = ruling.moving(clusters), leaked | clusters
        documents += int(gone.sum())
        if not clusters or not gone.all():
            break
    return ruling, documents


def _joining(held: _Holdout, ruling: Ruling, dockets: Sequence[Docket], crew: Crew) -> set[int]:
    """The clusters of newcomers that have made an earlier held-out document leak."""
    if not (threatened := held.text.leaked(held.sharers) & held.inherited).any():
        return set()
    index = publish(held.text.copied_runs(held.sharers, threatened), crew)
    return set().union(*crew.map("Finding repeats", partial(_repeating, ruling, index), dockets))


def _repeating(ruling: Ruling, index: Store, docket: Docket) -> set[int]:
    documents = _documents(ruling, docket, held=False)
    # A cluster is named after its first member, so it is new only if they all are.
    is_new = np.isin(tier_of(values(documents["cluster"])), [Tier.NEW, Tier.NEW_CAPPED])
    newcomers = documents.filter(is_new & ~values(documents["inherited"]))
    runs = word_runs(newcomers["text"])
    repeated = np.bincount(fetch(index).find(runs)[0], minlength=len(runs))
    return set(newcomers["cluster"].filter(repeated > _LEAST_REPEATED * runs.counts).to_pylist())


def _held_out(ruling: Ruling, docket: Docket) -> tuple[Hashes, np.ndarray, np.ndarray]:
    documents = _documents(ruling, docket, held=True)
    clusters, inherited = (values(documents[name]).copy() for name in ("cluster", "inherited"))
    return word_runs(documents["text"]), clusters, inherited


def _training(ruling: Ruling, docket: Docket) -> Texts:
    return _documents(ruling, docket, held=False)["text"]


def _documents(ruling: Ruling, docket: Docket, held: bool) -> pa.Table:
    fates = ruling.fates(docket)
    chosen = pc.and_(fates["reason"].is_null(), pc.equal(fates["held"], held))
    texts, clusters = docket.chunk.read("text"), holdout.clusters_of(fates)
    return with_columns(texts, cluster=clusters, inherited=fates["inherited"]).filter(chosen)
