"""Searches dense groups: documents so alike that pairing them would cost their number squared.

Each is compared, in order, only with those that were kept, and only until the first that is
similar. The kept ones are in an inverted index, by the tokens of their prefixes. A common token's
list would hold much of the group, so all such tokens share one list, which is scanned with bitmaps
of who has each token.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.text.compiling import compiled
from danlu.text.word_hashes import distinct
from tasks.corpus.columns import values
from tasks.engines.mapreduce import Shuffle

_COMMON = 1 / 512  # of the documents. Comparing two costs about as much as scanning that many
_BITMAPS_A_TOKEN = 32  # of a usual document, so that they weigh no more than its tokens do
_BLOCKED, _SIDES = 2, 3  # the other sides are training, 0, and the holdout, 1
_LISTS_A_TOKEN = 2 * _SIDES  # by side, and by whether it is in the short prefix
_FIRST_TILE, _LARGEST_TILE = 1024, 32768  # documents scanned at once; most match early


@dataclass(frozen=True)
class DenseGroups:
    """All the dense groups of one partition."""

    rows: pa.Table
    tokens: np.ndarray  # of one row after another, numbered from the rarest
    weights: np.ndarray  # of each number

    @classmethod
    def receive(cls, dense: Shuffle, partition: int) -> Self | None:
        """Reads the partition twice, so as to hold only four bytes for a document's token."""
        known = [distinct(_flat(piece["tokens"])) for piece in dense.stream(partition)]
        if not known:
            return None
        vocabulary = pa.array(distinct(np.concatenate(known)))
        rows, tokens, weights = [], [], np.zeros(len(vocabulary), np.int32)
        for piece in dense.stream(partition):
            tokens.append(values(pc.index_in(_flat(piece["tokens"]), vocabulary)))
            weights[tokens[-1]] = _flat(piece["weights"])
            own = piece.append_column("length", pc.list_value_length(piece["tokens"]))
            # A copy, which lets go of the piece.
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
        """Returns new links, each from a winner to one that it beats, and their similarities.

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

        documents = _Documents(
            self.tokens,
            starts=spread(starts),
            short_prefix_ends=spread(starts + short),
            prefix_ends=spread(starts + np.minimum(prefix, rare + 1)),
            common_starts=spread(starts + rare),
            ends=spread(starts + length),
            sizes=spread(size),
            sides=np.where(blocked, _BLOCKED, held),
            exact_only=exact_only,
        )
        common = length - rare
        usual = (common**2).sum() / max(common.sum(), 1)  # long documents count for more
        bitmaps = min(len(counts) - first_common, int(_BITMAPS_A_TOKEN * usual))
        index = _empty_index(documents, first_common, bitmaps)

        winners, similarities = np.arange(len(held)), np.zeros(len(held))
        earlier, later = links
        firsts = np.searchsorted(later, np.arange(len(held) + 1))
        _find_winners(
            documents, self.weights, index, earlier, firsts, threshold, winners, similarities
        )
        beaten = np.flatnonzero(similarities)
        return winners[beaten], beaten, similarities[beaten]


def _flat(lists: pa.ChunkedArray) -> np.ndarray:
    return values(pc.list_flatten(lists))


# The index of kept documents


class _Documents(NamedTuple):
    """Documents by their number in the order of judging. One in no dense group has no tokens."""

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
    kept: np.ndarray  # list after list, each in the order of judging
    starts: np.ndarray
    ends: np.ndarray
    smallest: np.ndarray  # size in each list
    bitmaps: np.ndarray  # a bit for each place in the common lists. Tokens may share a row


class _Query(NamedTuple):
    size: int
    threshold: float
    weights: np.ndarray  # of every token, and 0 for one that it lacks


def _empty_index(documents: _Documents, first_common: int, bitmaps: int) -> _Index:
    """Makes an index with room for every document to be kept."""
    room = np.zeros((first_common + 1) * _LISTS_A_TOKEN, np.int64)
    _count_room(documents, first_common, room)
    room[-_LISTS_A_TOKEN:] += -room[-_LISTS_A_TOKEN:] % 64  # whole words of the bitmaps
    starts = room.cumsum() - room
    return _Index(
        first_common,
        kept=np.empty(room.sum(), np.uint32),
        starts=starts,
        ends=starts.copy(),
        smallest=np.full(len(room), documents.sizes.max()),
        bitmaps=np.zeros((bitmaps, room[-_LISTS_A_TOKEN:].sum() // 64), np.uint64),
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
def _add(documents: _Documents, index: _Index, own: int) -> None:
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        listed = _list_of(documents, index.first_common, own, at)
        index.kept[index.ends[listed]] = own
        index.smallest[listed] = min(index.smallest[listed], documents.sizes[own])
        if at == documents.common_starts[own]:
            word, bit = divmod(index.ends[listed] - index.starts[-_LISTS_A_TOKEN], 64)
            for token in documents.tokens[at : documents.ends[own]]:
                index.bitmaps[token % len(index.bitmaps), word] |= np.uint64(1 << bit)
        index.ends[listed] += 1


# The search through it


@compiled
def _find_winners(
    documents: _Documents,
    weights: np.ndarray,
    index: _Index,
    linked: np.ndarray,
    first_links: np.ndarray,
    threshold: float,
    winners: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """Fills `winners`, in which each starts as its own, and stays so if it is kept.

    Document n is known to be similar to `linked[first_links[n]:first_links[n + 1]]`. Only a winner
    that is found in the index is given a similarity.
    """
    own_weights = np.zeros_like(weights)
    for own in range(len(winners)):
        for other in linked[first_links[own] : first_links[own + 1]]:
            if winners[other] == other:
                winners[own] = other
                break
        tokens = documents.tokens[documents.starts[own] : documents.ends[own]]
        for token in tokens:
            own_weights[token] = weights[token]
        if documents.sides[own] != _BLOCKED:
            query = _Query(documents.sizes[own], threshold, own_weights)
            winners[own], similarities[own] = _first_similar(
                documents, index, query, own, winners[own]
            )
        for token in tokens:
            own_weights[token] = 0
        if winners[own] == own:
            _add(documents, index, own)


@compiled
def _first_similar(
    documents: _Documents, index: _Index, query: _Query, own: int, winner: int
) -> tuple[int, float]:
    """Finds the first kept document before `winner` that beats this one, and their similarity."""
    found = 0.0
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        first_list = min(documents.tokens[at], index.first_common) * _LISTS_A_TOKEN
        for kind in range(_LISTS_A_TOKEN if at < documents.short_prefix_ends[own] else _SIDES):
            listed = first_list + kind
            both_stay = documents.exact_only[own] and kind % _SIDES == documents.sides[own]
            if both_stay or index.starts[listed] == index.ends[listed]:
                continue
            if at < documents.common_starts[own]:
                candidates = index.kept[index.starts[listed] : index.ends[listed]]
                winner, found = _compare(documents, query, candidates, winner, found)
            else:
                common = documents.tokens[at : documents.ends[own]]
                winner, found = _scan_common(documents, index, query, common, listed, winner, found)
    return winner, found


@compiled
def _compare(
    documents: _Documents, query: _Query, candidates: np.ndarray, winner: int, found: float
) -> tuple[int, float]:
    """Returns the first candidate before `winner` that is similar enough, or what was given."""
    for other in candidates:
        if other >= winner:
            break
        shared = 0
        for token in documents.tokens[documents.starts[other] : documents.ends[other]]:
            shared += query.weights[token]
        similarity = shared / (query.size + documents.sizes[other] - shared)
        if similarity >= query.threshold:
            return int(other), similarity
    return winner, found


@compiled
def _scan_common(
    documents: _Documents,
    index: _Index,
    query: _Query,
    common: np.ndarray,
    listed: int,
    winner: int,
    found: float,
) -> tuple[int, float]:
    """Compares with a common list. Those that share a rare token too are in that one's list."""
    most = _most_lacking(query, common, index.smallest[listed])
    start, tile = index.starts[listed], _FIRST_TILE
    while most >= 0 and start < index.ends[listed] and index.kept[start] < winner:
        candidates = index.kept[start : min(start + tile, index.ends[listed])]
        word = (start - index.starts[-_LISTS_A_TOKEN]) // 64
        places = _lacking_at_most(most, common, index.bitmaps, word, len(candidates))
        winner, found = _compare(documents, query, candidates[places], winner, found)
        start, tile = start + tile, min(4 * tile, _LARGEST_TILE)
    return winner, found


@compiled
def _most_lacking(query: _Query, common: np.ndarray, smallest: int) -> int:
    """Counts how many of these tokens a similar document of at least this size can lack."""
    weights = np.sort(query.weights[common])
    needed = (query.size + smallest) * query.threshold / (1 + query.threshold)
    spare = weights.sum() - needed + 1e-6
    for count, weight in enumerate(weights):
        if spare < 0:
            return count - 1
        spare -= weight
    return len(weights) - 1


@compiled
def _lacking_at_most(
    most: int, tokens: np.ndarray, bitmaps: np.ndarray, first: int, count: int
) -> np.ndarray:
    """Finds, among `count` bits from the word `first` on, those that lack at most so many tokens.

    Each place has a binary counter, with a digit in each row of `digits`, so that one operation
    serves 64 or more. The counters start so high that one token too many overflows them.
    """
    words, width = (count + 63) // 64, 0
    while most >> width:
        width += 1
    digits = np.empty((width, words), np.uint64)
    for digit in range(width):
        for word in range(words):
            digits[digit, word] = (most >> digit & 1) - 1  # the complement, in every bit
    carry, overflow = np.empty(words, np.uint64), np.zeros(words, np.uint64)
    for token in tokens:
        has = bitmaps[token % len(bitmaps)][first : first + words]
        for word in range(words):
            carry[word] = ~has[word]
        for digit in range(width):
            row = digits[digit]
            for word in range(words):
                row[word], carry[word] = row[word] ^ carry[word], row[word] & carry[word]
        for word in range(words):
            overflow[word] |= carry[word]
    places, found = np.empty(count, np.int64), 0
    for word in range(words):
        if ~overflow[word]:
            for bit in range(min(64, count - 64 * word)):
                places[found] = 64 * word + bit
                found += not overflow[word] & np.uint64(1 << bit)
    return places[:found]
