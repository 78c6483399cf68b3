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

from danlu.io.store import Store
from danlu.recipe.corpus import Holdout
from danlu.storage.sharing import StoredFile
from tasks.corpus.columns import draws, values
from tasks.corpus.fates import HoldoutDraw
from tasks.corpus.judged import Carried, Decisions, Judged, rows_of
from tasks.engines.mapreduce import Executor
from tasks.overlap.leaks import LeakSearch, TextPart, load_index, save_index
from tasks.overlap.run_index import leak_runs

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
    decisions: Decisions, chunks: Sequence[Judged], executor: Executor
) -> tuple[Decisions, int]:
    """Moves clusters until neither side is empty and none leaks. Counts the leaked documents."""
    leaked, documents = frozenset[int](), 0
    for _ in range(_TRIES):
        listed = _list(decisions, chunks, executor)
        if not any(each.training for each in listed) or not any(each.held for each in listed):
            summarise = partial(_summarise, decisions, leaked)
            if not any(summaries := executor.map_light("Filling a side", summarise, chunks)):
                break
            decisions = decisions.moving(_clusters_to_move(summaries))
            listed = _list(decisions, chunks, executor)
        held = _Holdout.check(listed, executor)
        if joining := held.joining(decisions, chunks, executor):
            moved = _list(decisions.moving(joining), chunks, executor)
            if any(each.training for each in moved):  # some must be left to train on
                decisions, held = decisions.moving(joining), _Holdout.check(moved, executor)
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


def _summarise(decisions: Decisions, leaked: Set[int], chunk: Judged) -> _Summary | None:
    """Returns None if the chunk keeps nothing. `leaked` are clusters that left the holdout."""
    fates, draw = decisions.fates(chunk), chunk.draw
    kept = fates.filter(fates["reason"].is_null())
    if not len(kept):
        return None
    clusters, sizes = values(kept["cluster"]), values(kept["bytes"])
    objections = [
        np.isin(clusters, list(leaked)),
        values(kept["inherited"]),
        values(kept["linked"]),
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
class _Listed:
    """One chunk's texts on each side, and the cluster of each held-out one."""

    held: TextPart | None
    training: TextPart | None
    clusters: np.ndarray
    inherited: np.ndarray


def _list(decisions: Decisions, chunks: Sequence[Judged], executor: Executor) -> list[_Listed]:
    listed = executor.map_light("Listing the holdout", partial(_list_chunk, decisions), chunks)

    def part(chunk: Judged, split: str, found: StoredFile | int) -> TextPart | None:
        if isinstance(found, StoredFile):
            return TextPart.of(found)
        return TextPart(partial(_texts, decisions, chunk, split)) if found else None

    return [
        _Listed(part(chunk, "holdout", held), part(chunk, "train", training), clusters, inherited)
        for chunk, (held, training, clusters, inherited) in zip(chunks, listed, strict=True)
    ]


def _list_chunk(
    decisions: Decisions, chunk: Judged
) -> tuple[StoredFile | int, StoredFile | int, np.ndarray, np.ndarray]:
    """Gives each side as the parent's shard, if that has it, and otherwise as a count."""
    fates = decisions.fates(chunk)

    def side(split: str) -> StoredFile | int:
        shard = chunk.unchanged_shard(fates, split) if isinstance(chunk, Carried) else None
        return shard or len(rows_of(fates, split))

    held = fates.select(["cluster", "inherited"]).take(rows_of(fates, "holdout"))
    return side("holdout"), side("train"), values(held["cluster"]), values(held["inherited"])


@dataclass(frozen=True)
class _Holdout:
    """The held-out documents, with the cluster of each and whether it has leaked."""

    search: LeakSearch
    clusters: np.ndarray
    inherited: np.ndarray
    leaked: np.ndarray

    @classmethod
    def check(cls, listed: Sequence[_Listed], executor: Executor) -> Self:
        clusters = np.concatenate([each.clusters for each in listed])
        inherited = np.concatenate([each.inherited for each in listed])
        held = [each.held for each in listed if each.held]
        search = LeakSearch.run(held, [each.training for each in listed if each.training], executor)
        return cls(
            search, clusters, inherited, search.analyse(partial(_leaked, clusters), executor)
        )

    def joining(
        self, decisions: Decisions, chunks: Sequence[Judged], executor: Executor
    ) -> set[int]:
        """Finds the clusters of newcomers that have made an earlier held-out document leak."""
        if not (threatened := self.leaked & self.inherited).any():
            return set()
        index = self.search.analyse(partial(_index_copied, threatened), executor)
        judged = [each for each in chunks if not isinstance(each, Carried) or each.revisions]
        found = executor.map("Finding repeats", partial(_repeating, decisions, index), judged)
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


def _repeating(decisions: Decisions, index: Store, chunk: Judged) -> set[int]:
    fates = decisions.fates(chunk)
    rows = rows_of(fates, "train")
    rows = rows[(values(fates["is_new"]) & ~values(fates["inherited"]))[rows]]
    if not len(rows):
        return set()
    runs = leak_runs(chunk.chunk.only(rows).read("text")["text"])
    _, repeated = load_index(index).find(runs)
    return set(fates["cluster"].take(rows[repeated > _LEAST_REPEATED * runs.counts]).to_pylist())


def _texts(decisions: Decisions, chunk: Judged, split: str) -> pa.ChunkedArray:
    return chunk.chunk.only(rows_of(decisions.fates(chunk), split)).read("text")["text"]
