"""Finds exact and near-duplicates in partitions, so that no process sees the whole corpus.

lsh         links identical texts, pairs the rest by MinHash bands, and verifies each pair
prefixes    pairs the documents of oversized buckets by their rarest shingles instead
dense       searches the groups that are too alike even for that
components  brings each connected component to one partition
clusters    drops, in order of rank, each document that is linked to one that stayed
"""

from collections.abc import Sequence
from functools import partial

from tasks.corpus.dedup import clusters, components, lsh, prefixes
from tasks.corpus.dedup.shuffles import Block, Shuffles
from tasks.engines.mapreduce import Executor, Shuffle


def find_duplicates(blocks: Sequence[Block], threshold: float, executor: Executor) -> Shuffle:
    """Returns, by block, the cluster and the fate of each document that is linked to another."""
    shuffles, run = Shuffles.create(executor, blocks, threshold), executor.map
    run("Listing texts", partial(lsh.send_digests, shuffles), blocks)
    run("Finding copies", partial(lsh.link_copies, shuffles), shuffles.texts.numbers)

    run("Banding signatures", partial(lsh.send_bands, shuffles), blocks)
    pairs = shuffles.candidates
    if any(run("Finding candidates", partial(lsh.pair_up, shuffles), shuffles.bands.numbers)):
        pairs = prefixes.pair_oversized(shuffles, blocks, executor)
    run("Gathering candidates", partial(lsh.supply_shingles, shuffles, pairs), blocks)
    run("Verifying candidates", partial(lsh.link_near_copies, shuffles), blocks)

    graph = components.bring_together(shuffles.graph, executor)
    settle = partial(clusters.settle, graph, threshold, shuffles.duplicates)
    run("Settling clusters", settle, graph.links.numbers)
    return shuffles.duplicates
