"""Pairs the documents of oversized buckets by their rarest shingles, missing no similar pair.

This is prefix filtering, as in AllPairs and PPJoin. List every document's shingles in one order,
the rarest first. Two similar documents share so many that the first they share comes early in
both lists: in the prefix of each, and in the short prefix of the smaller. A template's shingles
come last, so pages that share nothing else never meet.

Shingles that occur in just the same documents act as one token, whose weight is their number. So
a footer is one token, and so is each value of a form's field.

Where even a token's bucket is oversized, its documents are tied into a group for `dense`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from danlu.storage import digest_of
from danlu.text.word_hashes import Hashes, distinct
from tasks.corpus.columns import Column, group_max, groups, values
from tasks.corpus.dedup.components import stars_of
from tasks.corpus.dedup.lsh import MAX_BUCKET, pairs_in_buckets
from tasks.corpus.dedup.shuffles import (
    PAIR,
    Block,
    Shuffles,
    distinct_pairs,
    field,
    send_pairs,
)
from tasks.corpus.ranks import row_of
from tasks.engines.mapreduce import Executor, Shuffle

# `holders` is the sum of a hash of each document that has the shingle.
_COUNT = pa.schema(
    {"shingle": pa.uint64(), "count": pa.uint32(), "holders": pa.uint64(), "block": pa.int32()}
)
_TOKEN = pa.schema({"shingle": pa.uint64(), "token": pa.uint64()})
# `largest` is the size of the largest document that is similar if it has the rest of the tokens.
_POSTING = pa.schema(
    {"token": pa.uint64(), "rank": pa.int64(), "size": pa.int32(), "largest": pa.int32()}
)
_UNSHARED = 0  # the token of a shingle that only one document has
_ROUNDING = 1e-6


def pair_oversized(shuffles: Shuffles, blocks: Sequence[Block], executor: Executor) -> Shuffle:
    """Returns the pairs to verify, in place of `shuffles.candidates`."""

    def shuffle(name: str, schema: pa.Schema) -> Shuffle:
        return executor.shuffle(f"dedup/prefixes/{name}", schema, len(blocks))

    join = _PrefixJoin(
        shuffles,
        counts=shuffle("counts", _COUNT),
        postings=shuffle("postings", _POSTING),
        tokens=shuffle("tokens", _TOKEN),
        documents=shuffle("documents", shuffles.graph.dense.schema),
        half_oversized=shuffle("half-oversized", PAIR),
        ties=shuffle("ties", PAIR),
        candidates=shuffle("candidates", PAIR),
        half_tied=shuffle("half-tied", PAIR),
        pairs=shuffle("pairs", PAIR),
    )
    executor.map("Counting shingles", join.count_shingles, blocks)
    executor.map("Ordering shingles", join.make_tokens, join.counts.numbers)
    executor.map("Listing rare shingles", join.post_prefixes, blocks)
    executor.map("Finding candidates in templates", join.pair_up, join.postings.numbers)
    executor.map("Gathering dense groups", join.send_dense, blocks)
    executor.map("Joining dense groups", join.tie_pairs, blocks)
    return join.pairs


@dataclass(frozen=True)
class _PrefixJoin:
    """The steps of the join, and the shuffles between them."""

    shuffles: Shuffles
    # By hash:
    counts: Shuffle
    postings: Shuffle
    # By block:
    tokens: Shuffle
    documents: Shuffle
    half_oversized: Shuffle
    ties: Shuffle
    candidates: Shuffle
    half_tied: Shuffle
    pairs: Shuffle

    def count_shingles(self, block: Block) -> None:
        ranks = self._oversized(block)
        # MinHash's pairs are needless if both ends are paired here. Each end's block has its say.
        pairs = self._keep(self.shuffles.candidates, "earlier", ranks, block)
        send_pairs(self.half_oversized, block.number, pairs, to="later")
        if not len(ranks):
            return
        sets = block.shingles(row_of(ranks)).as_sets()
        hashes = np.array([xxh3_64_intdigest(sets[n].data) for n in range(len(sets))], np.uint64)
        known = pc.dictionary_encode(sets.values)
        numbers, shingles = values(known.indices), values(known.dictionary)
        rows = {
            "shingle": shingles,
            "count": np.bincount(numbers),
            "holders": _sums(numbers, np.repeat(hashes, sets.counts)),
            "block": np.full(len(shingles), block.number),
        }
        self.counts.scatter(block.number, shingles, pa.table(rows))

    def make_tokens(self, partition: int) -> None:
        """Makes tokens. The top byte grows with the count, and the rest tells who has one."""
        rows = self.counts.receive(partition)
        same = groups(rows, "shingle")
        counts, holders = (_sums(same, values(rows[name]))[same] for name in ("count", "holders"))
        tokens = (8 * np.log2(counts)).astype(np.uint64) << 56 | holders >> 8
        shared = rows.append_column("token", [tokens]).filter(counts > 1)
        self.tokens.send(partition, values(shared["block"]), shared)

    def post_prefixes(self, block: Block) -> None:
        ranks = self._oversized(block)
        self._keep(self.half_oversized, "later", ranks, block)
        if not len(ranks):
            return
        sets, known = block.shingles(row_of(ranks)).as_sets(), self.tokens.receive(block.number)
        found = known["token"].take(pc.index_in(sets.values, known["shingle"]))
        members = self.shuffles.members_of(block, ranks)
        documents, postings = _prefixes(
            members,
            Hashes(values(found.fill_null(_UNSHARED)), sets.starts),
            self.shuffles.threshold,
        )
        self.documents.put(block.number, block.number, documents)
        self.postings.scatter(block.number, values(postings["token"]), postings)

    def pair_up(self, partition: int) -> None:
        postings = self.postings.receive(partition)
        buckets = groups(postings, "token")
        ranks, sizes, largest = (values(postings[name]) for name in ("rank", "size", "largest"))
        in_short_prefix = largest >= sizes
        smallest = -group_max(buckets, -np.where(in_short_prefix, sizes, np.iinfo(np.int32).max))
        may_match = (largest >= smallest) & (sizes <= group_max(buckets, largest))
        is_oversized = np.bincount(buckets, may_match)[buckets] > MAX_BUCKET

        earlier, later = pairs_in_buckets(buckets, ranks, np.flatnonzero(may_match & ~is_oversized))
        fit = (sizes[earlier] <= largest[later]) & (sizes[later] <= largest[earlier])
        pairs = distinct_pairs(ranks[earlier[fit]], ranks[later[fit]])
        send_pairs(self.candidates, partition, pairs, to="earlier")

        tied = may_match & is_oversized
        heads = -group_max(buckets, -np.where(tied, ranks, np.iinfo(np.int64).max))
        hubs, tips = stars_of(heads[tied], ranks[tied])
        hubs, tips = (np.concatenate([each, distinct(hubs)]) for each in (hubs, tips))
        send_pairs(self.ties, partition, pa.table([hubs, tips], schema=PAIR), to="later")

    def send_dense(self, block: Block) -> None:
        ties, graph = self.ties.receive(block.number), self.shuffles.graph
        pairs = self._keep(self.candidates, "earlier", values(ties["later"]), block)
        send_pairs(self.half_tied, block.number, pairs, to="later")
        if not len(ties):
            return
        hubs, tips = stars_of(values(ties["earlier"]), values(ties["later"]))
        graph.ties.scatter(block.number, tips, pa.table([hubs, tips], schema=PAIR))
        documents = self.documents.receive(block.number)
        ranks = field(documents["member"], "rank")
        tied = np.isin(ranks, values(ties["later"]))
        graph.dense.scatter(block.number, ranks[tied], documents.filter(tied))

    def tie_pairs(self, block: Block) -> None:
        """Leaves a pair within dense groups to their search, which needs no shingles sent."""
        tied = values(self.ties.receive(block.number)["later"])
        pairs = self._keep(self.half_tied, "later", tied, block)
        self.shuffles.graph.ties.scatter(f"pairs-{block.number}", values(pairs["later"]), pairs)

    def _keep(self, source: Shuffle, end: str, ranks: np.ndarray, block: Block) -> pa.Table:
        """Returns the block's pairs whose `end` is among the ranks. The rest go to be verified."""
        pairs = source.receive(block.number)
        is_among = np.isin(values(pairs[end]), ranks)
        sender = f"{digest_of(source.store.url)}-{block.number}"
        send_pairs(self.pairs, sender, pairs.filter(~is_among), to="earlier")
        return pairs.filter(is_among)

    def _oversized(self, block: Block) -> np.ndarray:
        return distinct(values(self.shuffles.oversized.receive(block.number)["rank"]))


def _prefixes(members: Column, tokens: Hashes, threshold: float) -> tuple[pa.Table, pa.Table]:
    """Turns the token of each shingle into a row for each document and for each prefix token."""
    sizes = tokens.counts
    sets, weights = tokens.as_multisets()
    owners = np.repeat(np.arange(len(sets)), sets.counts)
    rest = tokens.starts[owners + 1] - (weights.cumsum() - weights)  # from each token on
    largest = (rest + rest / threshold - sizes[owners] + _ROUNDING).astype(np.int64)
    shared = sets.values != _UNSHARED
    in_prefix = shared & (largest + _ROUNDING >= threshold * sizes[owners])

    def count(flags: np.ndarray) -> np.ndarray:
        return np.bincount(owners[flags], minlength=len(sets))

    starts = np.concatenate([[0], count(shared).cumsum()])
    documents = {
        "member": members,
        "size": sizes,
        "tokens": pa.LargeListArray.from_arrays(starts, sets.values[shared]),
        "weights": pa.LargeListArray.from_arrays(starts, weights[shared]),
        "prefix": count(in_prefix),
        "short_prefix": count(shared & (largest >= sizes[owners])),
    }
    postings = {
        "token": sets.values[in_prefix],
        "rank": field(members, "rank")[owners[in_prefix]],
        "size": sizes[owners[in_prefix]],
        "largest": np.minimum(largest[in_prefix], np.iinfo(np.int32).max - 1),
    }
    return pa.table(documents), pa.table(postings)


def _sums(numbers: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Adds up the terms of each number, modulo 2**64."""
    sums = np.zeros(numbers.max(initial=-1) + 1, np.uint64)
    np.add.at(sums, numbers, terms.astype(np.uint64))
    return sums
