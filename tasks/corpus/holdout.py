"""Which documents are held out. Each draws for itself, and a cluster follows its first member."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.recipe.corpus import Holdout
from tasks.corpus.columns import Column, draws, values

_NEVER_TOO_LONG = 100_000  # bytes


@dataclass(frozen=True)
class Draw:
    seed: int
    share: float
    longest: float  # in bytes: one book must not outweigh all that its source should give

    def holds(self, digests: Column, sizes: np.ndarray) -> np.ndarray:
        return (draws(digests, self.seed, "holdout") < self.share) & (sizes <= self.longest)


def plan_draws(holdout: Holdout, seed: int, sizes: Mapping[str, float]) -> dict[str, Draw]:
    """`sizes` are the bytes that each source is expected to give."""
    share = min(holdout.share, holdout.max_bytes / max(sum(sizes.values()), 1))
    return {
        source: Draw(seed, share, max(share * size, _NEVER_TOO_LONG))
        for source, size in sizes.items()
    }


@dataclass(frozen=True)
class Tally:
    """What one chunk keeps."""

    sides: set[bool]  # of `held`
    clusters: set[int]  # up to two of them
    volunteer: tuple[float, ...]  # the cluster that is best moved, last; the lowest tuple wins


def clusters_of(fates: pa.Table) -> Column:
    """A document that is linked to no other is a cluster of its own."""
    return pc.coalesce(fates["cluster"], fates["rank"])


def tally(fates: pa.Table, draw: Draw, leaked: Set[int]) -> Tally | None:
    """`leaked` are clusters that the holdout has had to give up."""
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
    return Tally(
        sides=set(kept["held"].unique().to_pylist()),
        clusters={int(clusters.min()), int(clusters.max())},
        volunteer=tuple(objection[best].item() for objection in objections),
    )


def clusters_to_move(tallies: Sequence[Tally | None]) -> set[int]:
    """If the draw left training or the holdout empty, the one that changes sides."""
    counted = [each for each in tallies if each]
    sides = {side for each in counted for side in each.sides}
    clusters = {cluster for each in counted for cluster in each.clusters}
    if len(sides) == 2 or (len(clusters) < 2 and True not in sides):
        return set()  # a lone cluster is for training
    return {int(min(each.volunteer for each in counted)[-1])}
