"""Searches crowds: documents so alike that they cannot be paired without a square's cost.

Each is compared, in order, only with those that stayed, and only until the first that is similar.
An index lists the survivors by the tokens of their prefixes, as `prefixes` defines both.

A common token's list would hold much of the crowd, so all such tokens share one, which is sifted
by sketches: a bit for each common token. A bit that a survivor lacks is a token that it lacks.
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
_COMMON = 1 / 256  # of the documents. Comparing two costs about as much as sifting 256
_SKETCH_BITS_A_TOKEN = 8
_TILE = 512  # sketches sifted at once


class _Documents(NamedTuple):
    """By their number in the order of judging. One that is in no crowd has no tokens."""

    tokens: np.ndarray
    starts: np.ndarray  # in `tokens`, as are the next four
    short_prefix_ends: np.ndarray
    prefix_ends: np.ndarray  # after the first common token, at the latest
    common_starts: np.ndarray
    ends: np.ndarray
    sizes: np.ndarray
    sides: np.ndarray
    exact_only: np.ndarray


class _Index(NamedTuple):
    first_common: int  # this token's lists serve it and all after it
    survivors: np.ndarray  # list after list, each in the order of judging
    starts: np.ndarray
    ends: np.ndarray
    smallest: np.ndarray  # size in each list
    sketches: np.ndarray  # a column for each place in the common lists


class _Query(NamedTuple):
    size: int
    threshold: float
    weights: np.ndarray  # of every token, and 0 for one that it lacks
    sketch: np.ndarray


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
        places = np.zeros((6, len(held)), np.int64)
        places[:5, numbers] = starts + np.stack(
            [0 * rare, short, np.minimum(prefix, rare + 1), rare, length]
        )
        places[5, numbers] = size
        sides = np.where(blocked, _BLOCKED, held)
        documents = _Documents._make([self.tokens, *places, sides, np.array(exact_only)])

        common = length - rare
        usual = (common**2).sum() / max(common.sum(), 1)  # long documents count for more
        bits = min(len(counts) - first_common, _SKETCH_BITS_A_TOKEN * usual)
        index = _empty_index(documents, first_common, words=int(bits // 64) + 1)

        winners, similarities = np.arange(len(held)), np.zeros(len(held))
        earlier, later = links
        firsts = np.searchsorted(later, np.arange(len(held) + 1))
        _search(documents, self.weights, index, earlier, firsts, threshold, winners, similarities)
        beaten = np.flatnonzero(similarities)
        return winners[beaten], beaten, similarities[beaten]


def _flat(lists: pa.ChunkedArray) -> np.ndarray:
    return values(pc.list_flatten(lists))


def _empty_index(documents: _Documents, first_common: int, words: int) -> _Index:
    """With room for every document to survive."""
    room = np.zeros((first_common + 1) * _LISTS_A_TOKEN, np.int64)
    _count_room(documents, first_common, room)
    starts = room.cumsum() - room
    return _Index(
        first_common,
        survivors=np.empty(room.sum(), np.uint32),
        starts=starts,
        ends=starts.copy(),
        smallest=np.full(len(room), documents.sizes.max()),
        sketches=np.empty((words, room[-_LISTS_A_TOKEN:].sum()), np.uint64),
    )


@compiled
def _count_room(documents: _Documents, first_common: int, room: np.ndarray) -> None:
    for own in range(len(documents.starts)):
        for at in range(documents.starts[own], documents.prefix_ends[own]):
            room[_list_of(documents, first_common, own, at)] += 1


@compiled
def _list_of(documents: _Documents, first_common: int, own: int, at: int) -> int:
    kind = documents.sides[own] + _SIDES * (at >= documents.short_prefix_ends[own])
    return int(min(documents.tokens[at], first_common) * _LISTS_A_TOKEN + kind)


@compiled
def _search(
    documents: _Documents,
    weights: np.ndarray,
    index: _Index,
    linked: np.ndarray,
    first_links: np.ndarray,
    threshold: float,
    winners: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """One that stays is its own winner. Only a winner found in the index has a similarity."""
    own_weights, words = np.zeros_like(weights), len(index.sketches)
    for own in range(len(winners)):
        for rival in linked[first_links[own] : first_links[own + 1]]:
            if winners[rival] == rival:
                winners[own] = rival
                break
        tokens = documents.tokens[documents.starts[own] : documents.ends[own]]
        sketch = np.zeros(words, np.uint64)
        for token in tokens:
            own_weights[token] = weights[token]
            if token >= index.first_common:
                sketch[token // 64 % words] |= np.uint64(1) << np.uint64(token % 64)
        if documents.sides[own] != _BLOCKED:
            query = _Query(documents.sizes[own], threshold, own_weights, sketch)
            winners[own], similarities[own] = _first_similar(
                documents, index, query, own, winners[own]
            )
        for token in tokens:
            own_weights[token] = 0
        if winners[own] == own:
            _add(documents, index, own, sketch)


@compiled
def _add(documents: _Documents, index: _Index, own: int, sketch: np.ndarray) -> None:
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        listed = _list_of(documents, index.first_common, own, at)
        index.survivors[index.ends[listed]] = own
        index.smallest[listed] = min(index.smallest[listed], documents.sizes[own])
        if at == documents.common_starts[own]:
            for word in range(len(sketch)):
                index.sketches[word, index.ends[listed] - index.starts[-_LISTS_A_TOKEN]] = sketch[
                    word
                ]
        index.ends[listed] += 1


@compiled
def _first_similar(
    documents: _Documents, index: _Index, query: _Query, own: int, winner: int
) -> tuple[int, float]:
    """The first survivor before `winner` that beats this document, and their similarity."""
    found = 0.0
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        first_list = min(documents.tokens[at], index.first_common) * _LISTS_A_TOKEN
        for kind in range(_LISTS_A_TOKEN if at < documents.short_prefix_ends[own] else _SIDES):
            listed = first_list + kind
            both_stay = documents.exact_only[own] and kind % _SIDES == documents.sides[own]
            if both_stay or index.starts[listed] == index.ends[listed]:
                continue
            if at < documents.common_starts[own]:
                rivals = index.survivors[index.starts[listed] : index.ends[listed]]
                winner, found = _compare(documents, query, rivals, winner, found)
            else:
                common = documents.tokens[at : documents.ends[own]]
                winner, found = _sift(documents, index, query, common, listed, winner, found)
    return winner, found


@compiled
def _compare(
    documents: _Documents, query: _Query, rivals: np.ndarray, winner: int, found: float
) -> tuple[int, float]:
    """The first rival before `winner` that is similar enough, or else what was given."""
    for rival in rivals:
        if rival >= winner:
            break
        shared = 0
        for token in documents.tokens[documents.starts[rival] : documents.ends[rival]]:
            shared += query.weights[token]
        similarity = shared / (query.size + documents.sizes[rival] - shared)
        if similarity >= query.threshold:
            return int(rival), similarity
    return winner, found


@compiled
def _sift(
    documents: _Documents,
    index: _Index,
    query: _Query,
    common: np.ndarray,
    listed: int,
    winner: int,
    found: float,
) -> tuple[int, float]:
    """`_compare` for a common list. Those that share a rare token too are in that one's list."""
    # The largest document that can be similar though it lacks 0, 1, 2... of the common tokens.
    lightest = np.sort(query.weights[common])
    largest, rest, most = np.zeros(len(common) + 1, np.int64), lightest.sum(), -1
    for count in range(len(common)):
        largest[count] = rest + rest / query.threshold - query.size + 1
        most += largest[count] >= index.smallest[listed]
        rest -= lightest[count]
    lacking, passed = np.empty(_TILE, np.int64), np.empty(_TILE, np.uint32)
    for start in range(index.starts[listed], index.ends[listed], _TILE):
        rivals = index.survivors[start : min(start + _TILE, index.ends[listed])]
        if rivals[0] >= winner or most < 0:
            break
        column = start - index.starts[-_LISTS_A_TOKEN]
        if _count_lacking(query.sketch, index.sketches, column, lacking[: len(rivals)]) <= most:
            count = 0
            for at, rival in enumerate(rivals):
                if lacking[at] <= most and documents.sizes[rival] <= largest[lacking[at]]:
                    passed[count] = rival
                    count += 1
            winner, found = _compare(documents, query, passed[:count], winner, found)
    return winner, found


@compiled
def _count_lacking(sketch: np.ndarray, others: np.ndarray, first: int, lacking: np.ndarray) -> int:
    """How many of the sketch's bits each column lacks, from `first` on. Returns the fewest."""
    lacking[:] = 0
    for word in range(len(sketch)):
        own, theirs = sketch[word], others[word, first : first + len(lacking)]
        for at in range(len(lacking)):
            bits, count = own & ~theirs[at], 0
            while bits:  # the compiler makes this one instruction, for several columns at once
                bits &= bits - np.uint64(1)
                count += 1
            lacking[at] += count
    fewest = lacking[0]
    for at in range(len(lacking)):
        fewest = min(fewest, lacking[at])
    return int(fewest)
