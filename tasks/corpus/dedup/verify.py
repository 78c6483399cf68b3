"""Measures each candidate pair's similarity exactly, in the block of its later document."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.text.minhash import jaccard
from danlu.text.word_hashes import Hashes
from tasks.corpus.columns import values
from tasks.corpus.dedup.routes import (
    Block,
    Routes,
    distinct,
    distinct_pairs,
    field,
    numbered,
    send_pairs,
)
from tasks.corpus.ranks import chunk_of, row_of
from tasks.exchange import Exchange

_SHINGLES_A_PART = 4_000_000


def supply_shingles(routes: Routes, candidates: Exchange, block: Block) -> None:
    """Passes each pair on to its later document's block, with the earlier one's shingles."""
    pairs = candidates.receive(block.number)
    if not len(pairs):
        return
    pairs = distinct_pairs(values(pairs["earlier"]), values(pairs["later"]))
    send_pairs(routes.pairs, block.number, pairs, to="later")
    ranks, wanted = numbered(values(pairs["earlier"]))
    shingles = block.shingles(row_of(ranks)).as_sets().to_arrow()
    rows = pa.table({"member": routes.members_of(block, ranks), "shingles": shingles})
    askers, wanted = np.divmod(distinct(chunk_of(values(pairs["later"])) << 32 | wanted), 1 << 32)
    # In parts, since many blocks may want the same document.
    sent = np.cumsum(values(pc.list_value_length(rows["shingles"]))[wanted]) // _SHINGLES_A_PART
    for part in distinct(sent).tolist():
        start, stop = np.searchsorted(sent, [part, part + 1])
        routes.shingles.send(
            f"{block.number}-{part}", askers[start:stop], rows.take(wanted[start:stop])
        )


def link_near_copies(routes: Routes, block: Block) -> None:
    pairs = routes.pairs.receive(block.number)
    if not len(pairs):
        return
    own_ranks, later = numbered(values(pairs["later"]))
    their_ranks, earlier = numbered(values(pairs["earlier"]))
    own = block.shingles(row_of(own_ranks)).as_sets()

    found = []
    for parcel in routes.shingles.parcels(block.number):  # together they could outgrow memory
        row_in_parcel = np.full(len(their_ranks), -1)
        row_in_parcel[np.searchsorted(their_ranks, field(parcel["member"], "rank"))] = range(
            len(parcel)
        )
        served = np.flatnonzero(row_in_parcel[earlier] >= 0)
        theirs, ours = row_in_parcel[earlier[served]], later[served]
        similarity = jaccard(Hashes.from_arrow(parcel["shingles"]), theirs, own, ours)
        near = similarity >= routes.threshold
        columns = [parcel["member"].take(theirs[near]), own_ranks[ours[near]], similarity[near]]
        found.append(pa.table(columns, ["earlier", "later", "similarity"]))

    links = pa.concat_tables(found).combine_chunks()
    members = routes.members_of(block, values(links["later"]))
    similarity = values(links["similarity"])
    routes.send_links(f"near-{block.number}", links["earlier"], members, similarity, exact=False)
