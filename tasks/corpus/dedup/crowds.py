"""Searches crowds: documents so alike that they cannot be paired without a square's cost.

Each is compared, in order, only with those that stayed, and only until the first that is similar.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tasks.corpus.columns import values
from tasks.corpus.dedup.routes import distinct
from tasks.corpus.dedup.survivors import BLOCKED, Documents, empty_index, find_winners
from tasks.exchange import Exchange

_COMMON = 1 / 512  # of the documents. Comparing two costs about as much as sifting that many
_BITMAPS_A_TOKEN = 32  # of a usual document, so that they weigh no more than its tokens do


@dataclass(frozen=True)
class Crowd:
    """All the crowds of one partition."""

    rows: pa.Table
    tokens: np.ndarray  # of one row after another, numbered from the rarest
    weights: np.ndarray  # of each number

    @classmethod
    def receive(cls, crowds: Exchange, partition: int) -> Self | None:
        """Reads the parcels twice, so as to hold only four bytes for a document's token."""
        known = [distinct(_flat(parcel["tokens"])) for parcel in crowds.parcels(partition)]
        if not known:
            return None
        vocabulary = pa.array(distinct(np.concatenate(known)))
        rows, tokens, weights = [], [], np.zeros(len(vocabulary), np.int32)
        for parcel in crowds.parcels(partition):
            tokens.append(values(pc.index_in(_flat(parcel["tokens"]), vocabulary)))
            weights[tokens[-1]] = _flat(parcel["weights"])
            own = parcel.append_column("length", pc.list_value_length(parcel["tokens"]))
            # A copy, which lets go of the parcel.
            rows.append(own.drop_columns(["tokens", "weights"]).take(np.arange(len(own))))
        return cls(pa.concat_tables(rows), np.concatenate(tokens).view(np.uint32), weights)

    def search(
        self,
        numbers: np.ndarray,
        held: np.ndarray,
        blocked: np.ndarray,
        exact_only: np.ndarray,
        links: tuple[np.ndarray, np.ndarray],
        threshold: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """New links, each from a winner to one that it beats, and their similarities.

        `numbers` places the rows among all the documents. `links` are those that can already make
        a document go, in order of their later and then their earlier end.
        """
        short, prefix, length, size = (
            values(self.rows[name]) for name in ("short_prefix", "prefix", "length", "size")
        )
        starts, counts = length.cumsum() - length, np.bincount(self.tokens)
        first_common = int(np.argmax(np.append(counts >= _COMMON * len(starts), True)))
        rare = np.add.reduceat(self.tokens < first_common, starts, dtype=np.int64)

        def spread(column: np.ndarray) -> np.ndarray:
            everyone = np.zeros(len(held), np.int64)
            everyone[numbers] = column
            return everyone

        documents = Documents(
            self.tokens,
            starts=spread(starts),
            short_prefix_ends=spread(starts + short),
            prefix_ends=spread(starts + np.minimum(prefix, rare + 1)),
            common_starts=spread(starts + rare),
            ends=spread(starts + length),
            sizes=spread(size),
            sides=np.where(blocked, BLOCKED, held),
            exact_only=exact_only,
        )
        common = length - rare
        usual = (common**2).sum() / max(common.sum(), 1)  # long documents count for more
        bitmaps = min(len(counts) - first_common, int(_BITMAPS_A_TOKEN * usual))
        index = empty_index(documents, first_common, bitmaps)

        winners, similarities = np.arange(len(held)), np.zeros(len(held))
        earlier, later = links
        firsts = np.searchsorted(later, np.arange(len(held) + 1))
        find_winners(
            documents, self.weights, index, earlier, firsts, threshold, winners, similarities
        )
        beaten = np.flatnonzero(similarities)
        return winners[beaten], beaten, similarities[beaten]


def _flat(lists: pa.ChunkedArray) -> np.ndarray:
    return values(pc.list_flatten(lists))
