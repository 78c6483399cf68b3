"""Searches crowds: documents so alike that they cannot be paired without a square's cost.

Each is compared, in order, only with those that stayed, and only until the first that is similar.
An index lists the survivors by the tokens of their prefixes, as `prefixes` defines both.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.text.compiling import compiled
from tasks.corpus.columns import values
from tasks.corpus.dedup.routes import distinct
from tasks.exchange import Exchange

_BLOCKED, _SIDES = 2, 3  # the others are training, 0, and the holdout, 1
_LISTS_A_TOKEN = 2 * _SIDES  # by side, and by whether it is in the short prefix
_SKETCH_WORDS = 4


class _Documents(NamedTuple):
    """By their number in the order of judging. One that is in no crowd has no tokens."""

    starts: np.ndarray  # in the crowd's tokens, as are the three ends
    short_prefix_ends: np.ndarray
    prefix_ends: np.ndarray
    ends: np.ndarray
    sizes: np.ndarray
    sides: np.ndarray
    exact_only: np.ndarray


class _Index(NamedTuple):
    survivors: np.ndarray  # list after list, each in the order of judging
    starts: np.ndarray
    ends: np.ndarray
    sketches: np.ndarray  # of each document: a bit for each token, shared by many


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
        vocabulary = distinct(np.concatenate(known))
        rows, tokens, weights = [], [], np.zeros(len(vocabulary), np.int64)
        for parcel in crowds.parcels(partition):
            tokens.append(np.searchsorted(vocabulary, _flat(parcel["tokens"])).astype(np.int32))
            weights[tokens[-1]] = _flat(parcel["weights"])
            own = parcel.append_column("length", pc.list_value_length(parcel["tokens"]))
            # A copy, which lets go of the parcel.
            rows.append(own.drop_columns(["tokens", "weights"]).take(np.arange(len(own))))
        return cls(pa.concat_tables(rows), np.concatenate(tokens), weights)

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

        def spread(column: np.ndarray) -> np.ndarray:
            everyone = np.zeros(len(held), np.int64)
            everyone[numbers] = column
            return everyone

        short, prefix, length, size = (
            values(self.rows[name]) for name in ("short_prefix", "prefix", "length", "size")
        )
        starts = length.cumsum() - length
        documents = _Documents._make(
            [
                *(spread(starts + offset) for offset in (0, short, prefix, length)),
                spread(size),
                np.where(blocked, _BLOCKED, held),
                np.array(exact_only),
            ]
        )
        winners, similarities = np.arange(len(held)), np.zeros(len(held))
        earlier, later = links
        firsts = np.searchsorted(later, np.arange(len(held) + 1))
        _search(
            documents, self.tokens, self.weights, earlier, firsts, threshold, winners, similarities
        )
        beaten = np.flatnonzero(similarities)
        return winners[beaten], beaten, similarities[beaten]


def _flat(lists: pa.ChunkedArray) -> np.ndarray:
    return values(pc.list_flatten(lists))


@compiled
def _search(
    documents: _Documents,
    tokens: np.ndarray,
    weights: np.ndarray,
    linked: np.ndarray,
    first_links: np.ndarray,
    threshold: float,
    winners: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """One that stays is its own winner. Only a winner found in the index has a similarity."""
    index, marked = _empty_index(documents, tokens, len(weights)), np.zeros_like(weights)
    for own in range(len(winners)):
        for rival in linked[first_links[own] : first_links[own + 1]]:
            if winners[rival] == rival:
                winners[own] = rival
                break
        own_tokens = tokens[documents.starts[own] : documents.ends[own]]
        if len(own_tokens) and documents.sides[own] != _BLOCKED:
            for token in own_tokens:
                marked[token] = weights[token]
            winners[own], similarities[own] = _first_similar(
                documents, tokens, marked, index, threshold, own, winners[own]
            )
            for token in own_tokens:
                marked[token] = 0
        if winners[own] == own:
            for at in range(documents.starts[own], documents.prefix_ends[own]):
                listed = _list_of(documents, tokens, own, at)
                index.survivors[index.ends[listed]] = own
                index.ends[listed] += 1


@compiled
def _empty_index(documents: _Documents, tokens: np.ndarray, vocabulary: int) -> _Index:
    """With room for every document to survive."""
    room = np.zeros(vocabulary * _LISTS_A_TOKEN + 1, np.int64)
    sketches = np.zeros((len(documents.starts), _SKETCH_WORDS), np.uint64)
    for own in range(len(documents.starts)):
        for at in range(documents.starts[own], documents.prefix_ends[own]):
            room[_list_of(documents, tokens, own, at) + 1] += 1
        for token in tokens[documents.starts[own] : documents.ends[own]]:
            sketches[own, token // 64 % _SKETCH_WORDS] |= np.uint64(1) << np.uint64(token % 64)
    starts = room.cumsum()
    return _Index(np.empty(starts[-1], np.uint32), starts, starts.copy(), sketches)


@compiled
def _list_of(documents: _Documents, tokens: np.ndarray, own: int, at: int) -> int:
    is_past_short = at >= documents.short_prefix_ends[own]
    return int(tokens[at] * _LISTS_A_TOKEN + is_past_short * _SIDES + documents.sides[own])


@compiled
def _first_similar(
    documents: _Documents,
    tokens: np.ndarray,
    marked: np.ndarray,
    index: _Index,
    threshold: float,
    own: int,
    winner: int,
) -> tuple[int, float]:
    """The first survivor before `winner` that beats this document, whose weights are marked."""
    sizes, sketches, found = documents.sizes, index.sketches, 0.0
    lightest = np.sort(marked[tokens[documents.starts[own] : documents.ends[own]]])
    # The largest document that can be similar though it lacks 0, 1, 2... of these tokens.
    largest, rest = np.empty(len(lightest) + 1, np.int64), lightest.sum()
    for lacking in range(len(largest)):
        largest[lacking] = rest + rest / threshold - sizes[own] + 1
        rest -= lightest[lacking % len(lightest)]
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        for kind in range(_LISTS_A_TOKEN if at < documents.short_prefix_ends[own] else _SIDES):
            if documents.exact_only[own] and kind % _SIDES == documents.sides[own]:
                continue  # such near-copies both stay
            listed = tokens[at] * _LISTS_A_TOKEN + kind
            for rival in index.survivors[index.starts[listed] : index.ends[listed]]:
                if rival >= winner:
                    break
                lacking = 0
                for word in range(_SKETCH_WORDS):
                    lacking += _count_ones(sketches[own, word] & ~sketches[rival, word])
                if sizes[rival] > largest[lacking]:
                    continue
                shared = 0
                for place in range(documents.starts[rival], documents.ends[rival]):
                    shared += marked[tokens[place]]
                similarity = shared / (sizes[own] + sizes[rival] - shared)
                if similarity >= threshold:
                    winner, found = rival, similarity
    return winner, found


@compiled
def _count_ones(word: np.uint64) -> int:
    count = 0
    while word:  # the compiler makes this one instruction
        word &= word - np.uint64(1)
        count += 1
    return count
