"""Decides, within whole clusters, who stays and on which side of the holdout.

A document goes only for one that stays and is itself similar enough. So of a chain A ~ B ~ C, in
which A and C differ too much, both ends stay; they still share a split, unless they are in a dense
group, where C is never compared with B.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.text.compiling import compiled
from tasks.corpus.columns import Column, group_any, group_first, values
from tasks.corpus.dedup.components import lowest_linked
from tasks.corpus.dedup.dense import DenseGroups
from tasks.corpus.dedup.shuffles import PAIR, Graph, field, numbered
from tasks.corpus.ranks import Tier, chunk_of, is_new, tier_of, with_tier
from tasks.corpus.records import Reason
from tasks.engines.mapreduce import Shuffle

_MAX_HELD_CLUSTER = 16  # distinct texts; a larger cluster could swamp the holdout


def settle(graph: Graph, threshold: float, duplicates: Shuffle, partition: int) -> None:
    """Judges every cluster of one partition, and sends each member's fate to its block."""
    links, dense = graph.links.receive(partition), DenseGroups.receive(graph.dense, partition)
    if not len(links) and not dense:
        return
    in_group = dense.rows["member"].chunks if dense else []
    mentions = pa.concat_arrays([*links["earlier"].chunks, *links["later"].chunks, *in_group])
    members, numbers = _number(mentions)
    ends = numbers[: 2 * len(links)].reshape(2, -1)
    clusters = _Clusters(
        members,
        earlier=ends.min(axis=0),
        later=ends.max(axis=0),
        exact=values(links["exact"]),
        similarity=values(links["similarity"]),
        roots=lowest_linked(ends[0], ends[1], len(members)),
    )
    if dense:
        whole = _tied_roots(clusters, graph.ties.receive(partition))
        # The search passes over near-copies that both stay, so they must share a side beforehand.
        clusters = clusters.joining(group_any(whole, clusters.exact_only), whole)
        clusters = _search(clusters, dense, numbers[2 * len(links) :], threshold)
        # It stops at a document's first link, which would leave one template in many clusters.
        clusters = clusters.joining(clusters.linked, whole)
    judged = _judge(clusters).filter(clusters.linked)
    duplicates.send(partition, chunk_of(values(judged["rank"])), judged)


@dataclass(frozen=True)
class _Clusters:
    """Documents numbered in the order of judging, and the links between those numbers."""

    members: Column
    roots: np.ndarray  # the first of each one's cluster
    earlier: np.ndarray
    later: np.ndarray
    exact: np.ndarray
    similarity: np.ndarray

    @cached_property
    def ranks(self) -> np.ndarray:
        return field(self.members, "rank")

    @cached_property
    def blocked(self) -> np.ndarray:
        return np.asarray(tier_of(self.ranks) == Tier.BLOCKED)

    @cached_property
    def exact_only(self) -> np.ndarray:
        return field(self.members, "exact_only")

    @cached_property
    def linked(self) -> np.ndarray:
        return np.asarray(np.bincount(self.roots)[self.roots] > 1)

    @cached_property
    def held(self) -> np.ndarray:
        """Flags those that are held out: as in the parent version, or else as their leader is."""
        held, inherited = field(self.members, "held"), field(self.members, "inherited")
        texts = np.bincount(np.delete(self.roots, self.later[self.exact]), minlength=len(held))
        leaders = group_first(self.roots, np.argsort(~inherited, stable=True))
        follows = held[leaders] & (inherited[leaders] | (texts[self.roots] <= _MAX_HELD_CLUSTER))
        return np.where(inherited, held, follows)

    def decisive_links(self) -> np.ndarray:
        """Returns the links that can make a document go, by later and then by earlier end."""
        earlier, later, blocked = self.earlier, self.later, self.blocked
        # Near-copies in an exact-only source both stay, unless they would part across the holdout.
        tolerated = self.exact_only[later] & ~self.exact & ~blocked[earlier]
        tolerated &= self.held[earlier] == self.held[later]
        decisive = np.flatnonzero(~tolerated & ~blocked[later])
        return decisive[np.argsort(later[decisive] << 32 | earlier[decisive])]

    def roots_with(self, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Returns the roots that there would be if these were linked to those, pair by pair."""
        count = len(self.roots)
        return lowest_linked(self.roots[ones], self.roots[others], count)[self.roots]

    def joining(self, chosen: np.ndarray, group: np.ndarray) -> Self:
        """Makes one cluster of the chosen documents of each group, which are whole clusters."""
        firsts = group_first(group, np.argsort(~chosen, stable=True))
        return replace(self, roots=np.where(chosen, firsts, self.roots))


def _number(mentions: Column) -> tuple[Column, np.ndarray]:
    """Returns the distinct members in the order of judging, and the number of each mention.

    The order is that of rank, except that the parent's training documents precede its held-out
    ones. If it kept twins on both sides, a model has seen their text: the held-out one must go.
    """
    ranks = field(mentions, "rank")
    was_held = (
        (tier_of(ranks) == Tier.KEPT) & field(mentions, "inherited") & field(mentions, "held")
    )
    order, numbers = numbered(with_tier(ranks, 2 * tier_of(ranks) + was_held))
    mention = np.empty(len(order), np.int64)
    mention[numbers] = np.arange(len(numbers))
    return mentions.take(mention), numbers


def _tied_roots(clusters: _Clusters, ties: pa.Table) -> np.ndarray:
    order = np.argsort(clusters.ranks)
    ones, others = (
        order[np.searchsorted(clusters.ranks[order], values(ties[end]))] for end in PAIR.names
    )
    return clusters.roots_with(ones, others)


def _search(
    clusters: _Clusters, dense: DenseGroups, numbers: np.ndarray, threshold: float
) -> _Clusters:
    decisive = clusters.decisive_links()
    known = clusters.earlier[decisive], clusters.later[decisive]
    earlier, later, similarity = dense.search(
        numbers, clusters.held, clusters.blocked, clusters.exact_only, known, threshold
    )
    return _Clusters(
        clusters.members,
        clusters.roots_with(earlier, later),
        np.concatenate([clusters.earlier, earlier]),
        np.concatenate([clusters.later, later]),
        np.concatenate([clusters.exact, np.zeros(len(later), bool)]),
        np.concatenate([clusters.similarity, similarity]),
    )


def _judge(clusters: _Clusters) -> pa.Table:
    ranks, held, causes = clusters.ranks, clusters.held, np.full(len(clusters.ranks), -1)
    _find_causes(
        clusters.decisive_links(), clusters.earlier, clusters.later, clusters.exact, causes
    )
    stays = causes < 0
    # The cause of one that stays is -1, which picks the value appended here.
    earlier, later, exact, similarity = (
        np.append(each, np.zeros(1, each.dtype))[causes]
        for each in (clusters.earlier, clusters.later, clusters.exact, clusters.similarity)
    )
    winners = np.where(stays, np.arange(len(ranks)), earlier)
    why = {
        Reason.BLOCKED_COPY: clusters.blocked[winners],
        Reason.EXACT_DUPLICATE: exact,
        Reason.ACROSS_HOLDOUT: clusters.exact_only[later],
        Reason.NEAR_DUPLICATE: ~stays,
    }
    first_that_holds = np.argmax(list(why.values()), axis=0)
    ids = pc.struct_field(clusters.members, "id")
    # Earlier documents on two sides stay two clusters, whoever links them.
    roots, halves = clusters.roots, numbered(2 * clusters.roots + held[winners])[1]
    cluster, component = _names(clusters, halves), _names(clusters, roots)
    return pa.table(
        {
            "rank": ranks,
            "cluster": cluster,
            "component": pa.array(component, mask=component == cluster),
            "is_new": ~group_any(halves, ~is_new(ranks)),
            "tangled": np.bincount(roots, stays)[roots] > 1,
            "held": held[winners],
            "reason": pa.array(why.keys()).take(pa.array(first_that_holds, mask=stays)),
            "duplicate_of": ids.take(pa.array(winners, mask=stays)),
            "similarity": pa.array(similarity, mask=stays),
        }
    )


def _names(clusters: _Clusters, group: np.ndarray) -> np.ndarray:
    """Names each group after its oldest text, so that a newcomer changes no earlier ledger."""
    keys, since = field(clusters.members, "key"), field(clusters.members, "since")
    return np.asarray(keys[group_first(group, np.lexsort([keys, since, clusters.blocked]))])


@compiled
def _find_causes(
    order: np.ndarray, earlier: np.ndarray, later: np.ndarray, exact: np.ndarray, causes: np.ndarray
) -> None:
    """Gives each document that goes the link to its winner. Links come by their later end."""
    for link in order:
        if causes[later[link]] >= 0:
            continue
        if causes[earlier[link]] < 0:
            causes[later[link]] = link
        elif exact[link]:  # a copy shares its original's fate
            causes[later[link]] = causes[earlier[link]]
