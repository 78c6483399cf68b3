"""MinHash LSH, with every candidate pair verified by its exact Jaccard similarity.

Identical texts are linked first, and only the earliest of them goes on. Documents whose signatures
agree on a band fall into one bucket, and are candidates. Each pair is then measured in the block
of its later document.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.io.arrow import digest_keys
from danlu.text.minhash import has_shingles, jaccard
from danlu.text.word_hashes import Hashes, distinct
from tasks.corpus.columns import group_first, groups, lone_clusters, values
from tasks.corpus.dedup.shuffles import (
    MEMBER,
    Block,
    Shuffles,
    distinct_pairs,
    field,
    numbered,
    send_pairs,
)
from tasks.corpus.ranks import chunk_of, row_of
from tasks.engines.mapreduce import Shuffle

# A bucket of more documents is oversized: its pairs would number the square of its size.
MAX_BUCKET = 9
_SHINGLES_A_PART = 4_000_000


# Identical texts


def send_digests(shuffles: Shuffles, block: Block) -> None:
    documents = block.documents().sort_by("rank")
    documents = documents.append_column("key", [lone_clusters(documents["digest"])])
    members = documents.select(MEMBER.names).to_struct_array()
    rows = pa.table({"member": members, "digest": documents["digest"]})
    shuffles.members.put(block.number, block.number, rows)
    shuffles.texts.scatter(block.number, digest_keys(rows["digest"]), rows)


def link_copies(shuffles: Shuffles, partition: int) -> None:
    documents = shuffles.texts.receive(partition)
    members = documents["member"]
    ranks = field(members, "rank")
    originals = group_first(groups(documents, "digest"), np.argsort(ranks))
    copies = np.flatnonzero(originals != np.arange(len(originals)))
    earlier, later = members.take(originals[copies]), members.take(copies)
    shuffles.send_links(f"exact-{partition}", earlier, later, np.ones(len(copies)), exact=True)
    shuffles.copies.send(partition, chunk_of(ranks[copies]), pa.table({"rank": ranks[copies]}))


# Candidate pairs


def send_bands(shuffles: Shuffles, block: Block) -> None:
    ranks = field(shuffles.members.receive(block.number)["member"], "rank")
    copies = values(shuffles.copies.receive(block.number)["rank"])
    ranks = np.delete(ranks, np.searchsorted(ranks, copies))
    signatures = block.signatures(row_of(ranks))
    usable = has_shingles(signatures)
    keys = shuffles.banding.keys(signatures)[usable].ravel()
    rows = pa.table({"key": keys, "rank": np.repeat(ranks[usable], shuffles.banding.bands)})
    shuffles.bands.scatter(block.number, keys, rows)


def pair_up(shuffles: Shuffles, partition: int) -> bool:
    """Pairs the documents of each small bucket, and returns whether any bucket is oversized."""
    bands = shuffles.bands.receive(partition)
    bands = bands.take(_maybe_repeated(values(bands["key"])))
    buckets, ranks = groups(bands, "key"), values(bands["rank"])
    is_oversized = np.bincount(buckets)[buckets] > MAX_BUCKET
    earlier, later = pairs_in_buckets(buckets, ranks, np.flatnonzero(~is_oversized))
    pairs = distinct_pairs(ranks[earlier], ranks[later])
    send_pairs(shuffles.candidates, partition, pairs, to="earlier")
    oversized = distinct(ranks[is_oversized])
    shuffles.oversized.send(partition, chunk_of(oversized), pa.table({"rank": oversized}))
    return bool(len(oversized))


def _maybe_repeated(keys: np.ndarray) -> np.ndarray:
    """Returns the rows of every repeated key, and a few more. Most are alone in their bucket."""
    ordered, slots = np.sort(keys), np.uint64((1 << 22) - 1)
    sieve = np.zeros(slots + 1, bool)
    sieve[ordered[1:][ordered[1:] == ordered[:-1]] & slots] = True
    return np.flatnonzero(sieve[(keys & slots).view(np.int64)])


def pairs_in_buckets(
    buckets: np.ndarray, ranks: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs these rows by bucket, the lower rank first. No bucket may be oversized."""
    rows = rows[np.lexsort([ranks[rows], buckets[rows]])]
    buckets, earlier, later = buckets[rows], [], []
    for gap in range(1, MAX_BUCKET):
        places = np.flatnonzero(buckets[:-gap] == buckets[gap:])
        earlier.append(rows[places])
        later.append(rows[places + gap])
    return np.concatenate(earlier), np.concatenate(later)


# Verifying them


def supply_shingles(shuffles: Shuffles, candidates: Shuffle, block: Block) -> None:
    """Passes each pair on to its later document's block, with the earlier one's shingles."""
    pairs = candidates.receive(block.number)
    if not len(pairs):
        return
    pairs = distinct_pairs(values(pairs["earlier"]), values(pairs["later"]))
    send_pairs(shuffles.pairs, block.number, pairs, to="later")
    ranks, wanted = numbered(values(pairs["earlier"]))
    shingles = block.shingles(row_of(ranks)).as_sets().to_arrow()
    rows = pa.table({"member": shuffles.members_of(block, ranks), "shingles": shingles})
    askers, wanted = np.divmod(distinct(chunk_of(values(pairs["later"])) << 32 | wanted), 1 << 32)
    # In parts, since many blocks may want the same document.
    sent = np.cumsum(values(pc.list_value_length(rows["shingles"]))[wanted]) // _SHINGLES_A_PART
    for part in distinct(sent).tolist():
        start, stop = np.searchsorted(sent, [part, part + 1])
        shuffles.shingles.send(
            f"{block.number}-{part}", askers[start:stop], rows.take(wanted[start:stop])
        )


def link_near_copies(shuffles: Shuffles, block: Block) -> None:
    pairs = shuffles.pairs.receive(block.number)
    if not len(pairs):
        return
    own_ranks, later = numbered(values(pairs["later"]))
    their_ranks, earlier = numbered(values(pairs["earlier"]))
    own = block.shingles(row_of(own_ranks)).as_sets()

    found = []
    for piece in shuffles.shingles.stream(block.number):  # together they could outgrow memory
        row_in_piece = np.full(len(their_ranks), -1)
        row_in_piece[np.searchsorted(their_ranks, field(piece["member"], "rank"))] = range(
            len(piece)
        )
        served = np.flatnonzero(row_in_piece[earlier] >= 0)
        theirs, ours = row_in_piece[earlier[served]], later[served]
        similarity = jaccard(Hashes.from_arrow(piece["shingles"]), theirs, own, ours)
        near = similarity >= shuffles.threshold
        columns = [piece["member"].take(theirs[near]), own_ranks[ours[near]], similarity[near]]
        found.append(pa.table(columns, ["earlier", "later", "similarity"]))

    links = pa.concat_tables(found).combine_chunks()
    members = shuffles.members_of(block, values(links["later"]))
    similarity = values(links["similarity"])
    shuffles.send_links(f"near-{block.number}", links["earlier"], members, similarity, exact=False)
