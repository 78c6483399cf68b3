"""Finds the connected components of the links and ties, across partitions.

Each round, a partition joins the edges that it holds into stars, and sends every spoke to the
partitions of both its ends. Chains shorten by half or more a round, until every document points
at the lowest rank of its component.
"""

from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa

from danlu.text.compiling import compiled
from tasks.corpus.columns import values
from tasks.corpus.dedup.shuffles import PAIR, Graph, field, numbered
from tasks.engines.mapreduce import Executor, Shuffle


def bring_together(graph: Graph, executor: Executor) -> Graph:
    """Returns the same graph, with all of a component in one partition."""
    partitions, numbers = graph.links.partitions, graph.links.numbers
    if partitions == 1:
        return graph
    edges = executor.shuffle("dedup/edges-0", PAIR, partitions)
    executor.map("Joining clusters", partial(_start, graph, edges), numbers)
    for round_number in count(1):
        stars = executor.shuffle(f"dedup/edges-{round_number}", PAIR, partitions)
        if all(executor.map("Joining clusters", partial(_contract, edges, stars), numbers)):
            break
        edges = stars
    together = Graph._make(
        executor.shuffle(f"dedup/components/{name}", part.schema, partitions)
        for name, part in graph._asdict().items()
    )
    executor.map("Joining clusters", partial(_forward, graph, edges, together), numbers)
    return together


def lowest_linked(earlier: np.ndarray, later: np.ndarray, documents: int) -> np.ndarray:
    """Returns, for documents numbered from 0, the lowest number in each one's component."""
    roots = np.arange(documents)
    _union_find(earlier, later, roots)
    return roots


def stars_of(earlier: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Redraws each component as spokes from its lowest rank, the hub, to every other."""
    ranks, ends = numbered(np.concatenate([earlier, later]))
    lower, upper = np.split(ends, 2)
    roots = ranks[lowest_linked(lower, upper, len(ranks))]
    return roots[roots != ranks], ranks[roots != ranks]


def _start(graph: Graph, edges: Shuffle, partition: int) -> None:
    links, ties = graph.links.receive(partition), graph.ties.receive(partition)
    earlier, later = (
        np.concatenate([field(links[end], "rank"), values(ties[end])]) for end in PAIR.names
    )
    _send_stars(earlier, later, edges, partition)


def _contract(edges: Shuffle, stars: Shuffle, partition: int) -> bool:
    held = edges.receive(partition)
    return _send_stars(values(held["earlier"]), values(held["later"]), stars, partition)


def _send_stars(earlier: np.ndarray, later: np.ndarray, stars: Shuffle, sender: int) -> bool:
    """Sends the edges on as spokes, and returns whether they were stars already."""
    hubs, tips = stars_of(earlier, later)
    spokes = pa.table({"earlier": np.tile(hubs, 2), "later": np.tile(tips, 2)})
    stars.scatter(sender, np.concatenate([hubs, tips]), spokes)
    return bool((hubs[np.searchsorted(tips, later)] == earlier).all())


def _forward(graph: Graph, stars: Shuffle, together: Graph, partition: int) -> None:
    # A row and the spokes of its document were all scattered by that document's rank.
    spokes = stars.receive(partition)
    hubs, tips = values(spokes["earlier"]), values(spokes["later"])
    documents, roots = np.concatenate([hubs, tips]), np.tile(hubs, 2)
    order = np.argsort(documents)

    def roots_of(ranks: np.ndarray) -> np.ndarray:
        return np.asarray(roots[order[np.searchsorted(documents, ranks, sorter=order)]])

    links, ties = graph.links.receive(partition), graph.ties.receive(partition)
    together.links.scatter(partition, roots_of(field(links["later"], "rank")), links)
    together.ties.scatter(partition, roots_of(values(ties["later"])), ties)
    for number, piece in enumerate(graph.dense.stream(partition)):
        ranks = field(piece["member"], "rank")
        together.dense.scatter(f"{partition}-{number}", roots_of(ranks), piece)


@compiled
def _union_find(earlier: np.ndarray, later: np.ndarray, roots: np.ndarray) -> None:
    for edge in range(len(earlier)):
        one, other = earlier[edge], later[edge]
        while roots[one] != one:
            roots[one] = roots[roots[one]]
            one = roots[one]
        while roots[other] != other:
            roots[other] = roots[roots[other]]
            other = roots[other]
        roots[max(one, other)] = min(one, other)
    for document in range(len(roots)):
        roots[document] = roots[roots[document]]
