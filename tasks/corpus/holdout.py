"""Splits the corpus, and keeps the holdout free of text that training has too.

Each document draws for itself, and a cluster of duplicates follows its first member. Then the
training text is searched for the holdout's passages, however they are cut into documents.

A leaked document goes to training, so no text is lost. But where it is newcomers that repeat an
earlier held-out document, they join it instead, and it keeps its side.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.io.store import Store
from danlu.recipe.corpus import Holdout
from danlu.text.overlap import word_runs
from danlu.text.word_hashes import Texts
from tasks.corpus.columns import draws, values, with_columns
from tasks.corpus.fates import ChunkState, Decisions, HoldoutDraw, clusters_of
from tasks.corpus.ranks import Tier, tier_of
from tasks.engines.mapreduce import Executor
from tasks.overlap.leaks import LeakSearch, load_index, save_index

_NEVER_TOO_LONG = 100_000  # bytes
_TRIES = 3  # at finding a cluster to fill an empty holdout; each reads the corpus
_HOPELESS = 20  # if so many documents are drawn and all have leaked, one more will have too
_LEAST_REPEATED = 0.1  # of a newcomer, for it to join: a book does not follow one of its pages


def plan_draws(holdout: Holdout, seed: int, sizes: Mapping[str, float]) -> dict[str, HoldoutDraw]:
    """Sets each source's draw, from the bytes that each is expected to give."""
    share = min(holdout.share, holdout.max_bytes / max(sum(sizes.values()), 1))
    return {
        source: HoldoutDraw(seed, share, max(share * size, _NEVER_TOO_LONG))
        for source, size in sizes.items()
    }


def settle_split(
    decisions: Decisions, states: Sequence[ChunkState], executor: Executor
) -> tuple[Decisions, int]:
    """Moves clusters until neither side is empty and none leaks. Counts the leaked documents."""
    leaked, documents = frozenset[int](), 0
    for _ in range(_TRIES):
        summaries = executor.map(
            "Counting the holdout", partial(_summarise, decisions, leaked), states
        )
        if not any(summaries):
            break
        decisions = decisions.moving(_clusters_to_move(summaries))
        held = _Holdout.check(decisions, states, executor)
        if joining := held.joining(decisions, states, executor):
            joined = _Holdout.check(decisions.moving(joining), states, executor)
            if any(joined.search.documents):  # some must be left to train on
                decisions, held = decisions.moving(joining), joined
        clusters = frozenset(held.clusters[held.leaked].tolist())
        decisions, leaked = decisions.moving(clusters), leaked | clusters
        documents += int(held.leaked.sum())
        if not held.leaked.all() or not 0 < len(held.leaked) < _HOPELESS:
            break
    return decisions, documents


# Filling an empty side


@dataclass(frozen=True)
class _Summary:
    """What the driver needs to know of the documents that one chunk keeps."""

    sides: set[bool]  # of `held`
    clusters: set[int]  # up to two of them
    best_to_move: tuple[float, ...]  # the cluster that is best moved, last; the lowest tuple wins


def _summarise(decisions: Decisions, leaked: Set[int], state: ChunkState) -> _Summary | None:
    """Returns None if the chunk keeps nothing. `leaked` are clusters that left the holdout."""
    fates, draw = decisions.fates(state), state.draw
    kept = fates.filter(fates["reason"].is_null())
    if not len(kept):
        return None
    clusters, sizes = values(clusters_of(kept)), values(kept["bytes"])
    objections = [
        np.isin(clusters, list(leaked)),
        values(kept["inherited"]),
        values(kept["cluster"].is_valid()),
        np.where(sizes > draw.longest, sizes, 0),
        draws(kept["digest"], draw.seed, "holdout"),
        clusters,
    ]
    best = np.lexsort(objections[::-1])[0]
    return _Summary(
        sides=set(kept["held"].unique().to_pylist()),
        clusters={int(clusters.min()), int(clusters.max())},
        best_to_move=tuple(objection[best].item() for objection in objections),
    )


def _clusters_to_move(summaries: Sequence[_Summary | None]) -> set[int]:
    """Returns the one cluster that changes sides, if the draw left either side empty."""
    present = [each for each in summaries if each]
    sides = {side for each in present for side in each.sides}
    clusters = {cluster for each in present for cluster in each.clusters}
    if len(sides) == 2 or (len(clusters) < 2 and True not in sides):
        return set()  # a lone cluster is for training
    return {int(min(each.best_to_move for each in present)[-1])}


# Finding leaks


@dataclass(frozen=True)
class _Holdout:
    """The held-out documents, with the cluster of each and whether it has leaked."""

    search: LeakSearch
    clusters: np.ndarray
    inherited: np.ndarray
    leaked: np.ndarray

    @classmethod
    def check(cls, decisions: Decisions, states: Sequence[ChunkState], executor: Executor) -> Self:
        listed = executor.map("Listing the holdout", partial(_held_out, decisions), states)
        clusters, inherited = map(np.concatenate, zip(*listed, strict=True))
        holding = [each for each, (own, _) in zip(states, listed, strict=True) if len(own)]
        held = [partial(_texts, decisions, each, held=True) for each in holding]
        training = [partial(_texts, decisions, each, held=False) for each in states]
        search = LeakSearch.run(held, training, executor)
        return cls(
            search, clusters, inherited, search.analyse(partial(_leaked, clusters), executor)
        )

    def joining(
        self, decisions: Decisions, states: Sequence[ChunkState], executor: Executor
    ) -> set[int]:
        """Finds the clusters of newcomers that have made an earlier held-out document leak."""
        if not (threatened := self.leaked & self.inherited).any():
            return set()
        index = self.search.analyse(partial(_index_copied, threatened), executor)
        found = executor.map("Finding repeats", partial(_repeating, decisions, index), states)
        return set().union(*found)


def _leaked(clusters: np.ndarray, search: LeakSearch) -> np.ndarray:
    """Flags the documents that leak, and those that would once these have gone to training."""
    text, sharers, gone = search.held_out(), search.sharers(), np.zeros(len(clusters), bool)
    while (more := text.leaked(sharers + text.as_training(gone)) & ~gone).any():
        gone |= np.isin(clusters, clusters[more])
    return gone


def _index_copied(documents: np.ndarray, search: LeakSearch) -> Store:
    store = search.store / "copied"
    save_index(store, search.held_out().copied_runs(search.sharers(), documents))
    return store


def _repeating(decisions: Decisions, index: Store, state: ChunkState) -> set[int]:
    documents = _documents(decisions, state, held=False)
    # A cluster is named after its first member, so it is new only if they all are.
    is_new = np.isin(tier_of(values(documents["cluster"])), [Tier.NEW, Tier.NEW_CAPPED])
    newcomers = documents.filter(is_new & ~values(documents["inherited"]))
    if not len(newcomers):
        return set()
    runs = word_runs(state.chunk.read("text")["text"].take(newcomers["row"]))
    _, repeated = load_index(index).find(runs)
    return set(newcomers["cluster"].filter(repeated > _LEAST_REPEATED * runs.counts).to_pylist())


def _held_out(decisions: Decisions, state: ChunkState) -> tuple[np.ndarray, np.ndarray]:
    documents = _documents(decisions, state, held=True)
    return values(documents["cluster"]), values(documents["inherited"])


def _texts(decisions: Decisions, state: ChunkState, held: bool) -> Texts:
    return state.chunk.read("text")["text"].take(_documents(decisions, state, held)["row"])


def _documents(decisions: Decisions, state: ChunkState, held: bool) -> pa.Table:
    fates = decisions.fates(state)
    chosen = pc.and_(fates["reason"].is_null(), pc.equal(fates["held"], held))
    placed = with_columns(fates, row=np.arange(len(fates)), cluster=clusters_of(fates))
    return placed.filter(chosen)
