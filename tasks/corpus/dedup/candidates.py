"""Pairs of documents whose signatures agree on a band: they fall into one bucket."""

import numpy as np
import pyarrow as pa

from danlu.text.minhash import has_shingles
from tasks.corpus.columns import groups, values
from tasks.corpus.dedup.routes import Block, Routes, distinct, distinct_pairs, field, send_pairs
from tasks.corpus.ranks import chunk_of, row_of

# A bucket of more documents is crowded: comparing all its pairs would cost the square of its size.
MAX_BUCKET = 9


def send_bands(routes: Routes, block: Block) -> None:
    ranks = field(routes.members.receive(block.number)["member"], "rank")
    copies = values(routes.copies.receive(block.number)["rank"])
    ranks = np.delete(ranks, np.searchsorted(ranks, copies))
    signatures = block.signatures(row_of(ranks))
    usable = has_shingles(signatures)
    keys = routes.banding.keys(signatures)[usable].ravel()
    rows = pa.table({"key": keys, "rank": np.repeat(ranks[usable], routes.banding.bands)})
    routes.bands.scatter(block.number, keys, rows)


def pair_up(routes: Routes, partition: int) -> bool:
    """Returns whether any bucket is crowded."""
    bands = routes.bands.receive(partition)
    bands = bands.take(_maybe_repeated(values(bands["key"])))
    buckets, ranks = groups(bands, "key"), values(bands["rank"])
    is_crowded = np.bincount(buckets)[buckets] > MAX_BUCKET
    earlier, later = pairs_in_buckets(buckets, ranks, np.flatnonzero(~is_crowded))
    pairs = distinct_pairs(ranks[earlier], ranks[later])
    send_pairs(routes.candidates, partition, pairs, to="earlier")
    crowded = distinct(ranks[is_crowded])
    routes.crowded.send(partition, chunk_of(crowded), pa.table({"rank": crowded}))
    return bool(len(crowded))


def _maybe_repeated(keys: np.ndarray) -> np.ndarray:
    """The rows of every repeated key, and a few more. Most keys are alone in their bucket."""
    ordered, slots = np.sort(keys), np.uint64((1 << 22) - 1)
    sieve = np.zeros(slots + 1, bool)
    sieve[ordered[1:][ordered[1:] == ordered[:-1]] & slots] = True
    return np.flatnonzero(sieve[(keys & slots).view(np.int64)])


def pairs_in_buckets(
    buckets: np.ndarray, ranks: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every two of these rows that share a bucket, the lower rank first. None is crowded."""
    rows = rows[np.lexsort([ranks[rows], buckets[rows]])]
    buckets, earlier, later = buckets[rows], [], []
    for gap in range(1, MAX_BUCKET):
        places = np.flatnonzero(buckets[:-gap] == buckets[gap:])
        earlier.append(rows[places])
        later.append(rows[places + gap])
    return np.concatenate(earlier), np.concatenate(later)
