"""Connected components of the links and ties, found across partitions.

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
from tasks.corpus.dedup.routes import PAIR, Graph, field, numbered
from tasks.crew import Crew
from tasks.exchange import Exchange


def bring_together(graph: Graph, crew: Crew) -> Graph:
    """The same graph, with all of a component in one partition."""
    partitions, numbers = graph.links.partitions, graph.links.numbers
    if partitions == 1:
        return graph
    edges = crew.exchange("dedup/edges-0", PAIR, partitions)
    crew.map("Joining clusters", partial(_start, graph, edges), numbers)
    for round_number in count(1):
        stars = crew.exchange(f"dedup/edges-{round_number}", PAIR, partitions)
        if all(crew.map("Joining clusters", partial(_contract, edges, stars), numbers)):
            break
        edges = stars
    together = Graph._make(
        crew.exchange(f"dedup/components/{name}", part.schema, partitions)
        for name, part in graph._asdict().items()
    )
    crew.map("Joining clusters", partial(_forward, graph, edges, together), numbers)
    return together


def lowest_linked(earlier: np.ndarray, later: np.ndarray, documents: int) -> np.ndarray:
    """For documents numbered from 0, the lowest number in each one's component."""
    roots = np.arange(documents)
    _join(earlier, later, roots)
    return roots


def stars_of(earlier: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same components as spokes: from the lowest rank of each, its hub, to every other."""
    ranks, ends = numbered(np.concatenate([earlier, later]))
    lower, upper = np.split(ends, 2)
    roots = ranks[lowest_linked(lower, upper, len(ranks))]
    return roots[roots != ranks], ranks[roots != ranks]


def _start(graph: Graph, edges: Exchange, partition: int) -> None:
    links, ties = graph.links.receive(partition), graph.ties.receive(partition)
    earlier, later = (
        np.concatenate([field(links[end], "rank"), values(ties[end])]) for end in PAIR.names
    )
    _send_stars(earlier, later, edges, partition)


def _contract(edges: Exchange, stars: Exchange, partition: int) -> bool:
    held = edges.receive(partition)
    return _send_stars(values(held["earlier"]), values(held["later"]), stars, partition)


def _send_stars(earlier: np.ndarray, later: np.ndarray, stars: Exchange, sender: int) -> bool:
    """Returns whether the edges were stars already."""
    hubs, tips = stars_of(earlier, later)
    spokes = pa.table({"earlier": np.tile(hubs, 2), "later": np.tile(tips, 2)})
    stars.scatter(sender, np.concatenate([hubs, tips]), spokes)
    return bool((hubs[np.searchsorted(tips, later)] == earlier).all())


def _forward(graph: Graph, stars: Exchange, together: Graph, partition: int) -> None:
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
    for number, parcel in enumerate(graph.crowds.parcels(partition)):
        ranks = field(parcel["member"], "rank")
        together.crowds.scatter(f"{partition}-{number}", roots_of(ranks), parcel)


@compiled
def _join(earlier: np.ndarray, later: np.ndarray, roots: np.ndarray) -> None:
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
