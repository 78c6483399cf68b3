"""What dedup needs of the documents, and the shuffles through which its steps pass rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.text.minhash import Banding
from danlu.text.word_hashes import Hashes, distinct
from tasks.corpus.columns import DIGEST, Column, values
from tasks.corpus.ranks import chunk_of
from tasks.engines.mapreduce import Executor, Shuffle

# A document as a member of a cluster
MEMBER = pa.struct(
    {
        "rank": pa.int64(),
        "id": pa.string(),
        "held": pa.bool_(),  # whether, left to itself, it would be held out
        "inherited": pa.bool_(),  # whether that comes from the parent version, and so must stay
        "exact_only": pa.bool_(),
        "since": pa.int32(),
        "key": pa.int64(),  # of its digest
    }
)
_DUPLICATE = pa.schema(
    {
        "rank": pa.int64(),
        "cluster": pa.int64(),
        "component": pa.int64(),  # null, unless its cluster is the younger half of one
        "is_new": pa.bool_(),  # whether no member of its cluster was in the parent
        "tangled": pa.bool_(),  # whether several documents of its component stay
        "held": pa.bool_(),
        "reason": pa.string(),
        "duplicate_of": pa.string(),
        "similarity": pa.float64(),
    }
)
PAIR = pa.schema({"earlier": pa.int64(), "later": pa.int64()})  # of ranks
_TEXT = pa.schema({"member": MEMBER, "digest": DIGEST})
_LINK = pa.schema(
    {"earlier": MEMBER, "later": MEMBER, "similarity": pa.float64(), "exact": pa.bool_()}
)
_SHINGLES = pa.schema({"member": MEMBER, "shingles": pa.large_list(pa.uint64())})
_DENSE_MEMBER = pa.schema(
    {
        "member": MEMBER,
        "size": pa.int64(),  # in shingles
        "tokens": pa.large_list(pa.uint64()),  # as `prefixes` defines them, the rarest first
        "weights": pa.large_list(pa.int32()),
        "prefix": pa.int64(),  # in tokens
        "short_prefix": pa.int64(),
    }
)
_BAND_ROWS_A_DOCUMENT = 8  # a band's row is this much lighter than a document's


class Block(Protocol):
    """As many documents as one task can hold. Their ranks name this block and their rows in it."""

    @property
    def number(self) -> int: ...

    @property
    def records(self) -> int: ...

    def documents(self) -> pa.Table:
        """Returns `digest`, and MEMBER's fields but `key`, for each document that takes part."""

    def signatures(self, rows: np.ndarray) -> np.ndarray: ...

    def shingles(self, rows: np.ndarray) -> Hashes: ...


class Graph(NamedTuple):
    """The similarity graph. Edges are partitioned by their later end, and members by rank."""

    links: Shuffle  # between documents that are similar enough
    ties: Shuffle  # edges that hold each dense group together, whether or not they are similar
    dense: Shuffle  # the members of those groups


@dataclass(frozen=True)
class Shuffles:
    """Every shuffle of one run of dedup."""

    threshold: float
    banding: Banding
    # By hash:
    texts: Shuffle  # each document's digest
    bands: Shuffle
    graph: Graph
    # By block:
    members: Shuffle
    copies: Shuffle  # documents that are identical to an earlier one
    candidates: Shuffle  # pairs, at the earlier document
    oversized: Shuffle  # documents in a bucket too large to pair
    pairs: Shuffle  # at the later document
    shingles: Shuffle
    duplicates: Shuffle  # the result

    @classmethod
    def create(cls, executor: Executor, blocks: Sequence[Block], threshold: float) -> Self:
        def by_block(name: str, schema: pa.Schema) -> Shuffle:
            return executor.shuffle(f"dedup/{name}", schema, len(blocks))

        def by_hash(name: str, schema: pa.Schema, weight: float = 1) -> Shuffle:
            rows = weight * sum(block.records for block in blocks)
            return executor.shuffle(f"dedup/{name}", schema, executor.partitions_for(rows))

        banding, rank = Banding.for_threshold(threshold), pa.int64()
        band = pa.schema({"key": pa.uint64(), "rank": rank})
        return cls(
            threshold,
            banding,
            texts=by_hash("texts", _TEXT),
            bands=by_hash("bands", band, banding.bands / _BAND_ROWS_A_DOCUMENT),
            graph=Graph(
                by_hash("links", _LINK), by_hash("ties", PAIR), by_hash("dense", _DENSE_MEMBER)
            ),
            members=by_block("members", pa.schema({"member": MEMBER})),
            copies=by_block("copies", pa.schema({"rank": rank})),
            candidates=by_block("candidates", PAIR),
            oversized=by_block("oversized", pa.schema({"rank": rank})),
            pairs=by_block("pairs", PAIR),
            shingles=by_block("shingles", _SHINGLES),
            duplicates=by_block("duplicates", _DUPLICATE),
        )

    def members_of(self, block: Block, ranks: np.ndarray) -> Column:
        members = self.members.receive(block.number)["member"]
        return members.take(np.searchsorted(field(members, "rank"), ranks))

    def send_links(
        self, sender: str, earlier: Column, later: Column, similarity: np.ndarray, exact: bool
    ) -> None:
        columns = [earlier, later, similarity, np.full(len(similarity), exact)]
        self.graph.links.scatter(sender, field(later, "rank"), pa.table(columns, schema=_LINK))


def send_pairs(shuffle: Shuffle, sender: int | str, pairs: pa.Table, to: str) -> None:
    """Sends each pair to the block of its `earlier` or its `later` document."""
    shuffle.send(sender, chunk_of(values(pairs[to])), pairs)


def distinct_pairs(earlier: np.ndarray, later: np.ndarray) -> pa.Table:
    (firsts, first), (seconds, second) = numbered(earlier), numbered(later)
    first, second = np.divmod(distinct(first << 32 | second), 1 << 32)
    return pa.table([firsts[first], seconds[second]], schema=PAIR)


def field(members: Column, name: str) -> np.ndarray:
    return values(pc.struct_field(members, name))


def numbered(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct numbers in order, and each one's place among them."""
    known = distinct(numbers)
    return known, np.searchsorted(known, numbers)
