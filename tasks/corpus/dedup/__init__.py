"""Finds exact and near-duplicates in partitions, so that no process sees the whole corpus.

exact       documents with one digest are linked to the first of them
candidates  the others are paired where their MinHash bands agree, unless the bucket is crowded
prefixes    those of crowded buckets are paired by their rarest shingles, or else tied into crowds
verify      pairs become links where their exact Jaccard similarity reaches the threshold
components  each cluster of links and ties is brought to one partition
crowds      a member of a crowd is linked to the first similar one that stayed
clusters    in order of rank, a document goes if it is linked to one that stayed
"""

from collections.abc import Sequence
from functools import partial

from tasks.corpus.dedup import candidates, clusters, components, exact, prefixes, verify
from tasks.corpus.dedup.routes import Block, Routes
from tasks.crew import Crew
from tasks.exchange import Exchange


def find_duplicates(blocks: Sequence[Block], threshold: float, crew: Crew) -> Exchange:
    """For each block, a verdict on each of its documents that is linked to another."""
    routes = Routes.lay(crew, blocks, threshold)
    crew.map("Listing texts", partial(exact.enter, routes), blocks)
    crew.map("Finding copies", partial(exact.link_copies, routes), routes.texts.numbers)
    crew.map("Banding signatures", partial(candidates.send_bands, routes), blocks)
    crowded = crew.map(
        "Finding candidates", partial(candidates.pair_up, routes), routes.bands.numbers
    )
    pairs = prefixes.pair_crowded(routes, blocks, crew) if any(crowded) else routes.candidates
    crew.map("Gathering candidates", partial(verify.supply_shingles, routes, pairs), blocks)
    crew.map("Verifying candidates", partial(verify.link_near_copies, routes), blocks)
    graph = components.bring_together(routes.graph, crew)
    settle = partial(clusters.settle, graph, threshold, routes.verdicts)
    crew.map("Settling clusters", settle, graph.links.numbers)
    return routes.verdicts
