"""An index of a crowd's survivors, by the tokens of their prefixes, and the search through it.

A common token's list would hold much of the crowd, so all such tokens share one, which is sifted
with bitmaps of who has each token.
"""

from typing import NamedTuple

import numpy as np

from danlu.text.compiling import compiled

BLOCKED, _SIDES = 2, 3  # the other sides are training, 0, and the holdout, 1
_LISTS_A_TOKEN = 2 * _SIDES  # by side, and by whether it is in the short prefix
_FIRST_TILE, _LARGEST_TILE = 1024, 32768  # survivors sifted at once; most duplicates match early


class Documents(NamedTuple):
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


class Index(NamedTuple):
    first_common: int  # this token's lists serve it and all after it
    survivors: np.ndarray  # list after list, each in the order of judging
    starts: np.ndarray
    ends: np.ndarray
    smallest: np.ndarray  # size in each list
    bitmaps: np.ndarray  # a bit for each place in the common lists. Tokens may share a row


class _Query(NamedTuple):
    size: int
    threshold: float
    weights: np.ndarray  # of every token, and 0 for one that it lacks


def empty_index(documents: Documents, first_common: int, bitmaps: int) -> Index:
    """With room for every document to survive."""
    room = np.zeros((first_common + 1) * _LISTS_A_TOKEN, np.int64)
    _count_room(documents, first_common, room)
    room[-_LISTS_A_TOKEN:] += -room[-_LISTS_A_TOKEN:] % 64  # whole words of the bitmaps
    starts = room.cumsum() - room
    return Index(
        first_common,
        survivors=np.empty(room.sum(), np.uint32),
        starts=starts,
        ends=starts.copy(),
        smallest=np.full(len(room), documents.sizes.max()),
        bitmaps=np.zeros((bitmaps, room[-_LISTS_A_TOKEN:].sum() // 64), np.uint64),
    )


@compiled
def _count_room(documents: Documents, first_common: int, room: np.ndarray) -> None:
    for own in range(len(documents.starts)):
        for at in range(documents.starts[own], documents.prefix_ends[own]):
            room[_list_of(documents, first_common, own, at)] += 1


@compiled
def _list_of(documents: Documents, first_common: int, own: int, at: int) -> int:
    kind = documents.sides[own] + _SIDES * (at >= documents.short_prefix_ends[own])
    return int(min(documents.tokens[at], first_common) * _LISTS_A_TOKEN + kind)


@compiled
def find_winners(
    documents: Documents,
    weights: np.ndarray,
    index: Index,
    linked: np.ndarray,
    first_links: np.ndarray,
    threshold: float,
    winners: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """Fills `winners`, in which each starts as its own, and stays so if it survives.

    Document n is known to be similar to `linked[first_links[n]:first_links[n + 1]]`. Only a winner
    that is found in the index is given a similarity.
    """
    own_weights = np.zeros_like(weights)
    for own in range(len(winners)):
        for rival in linked[first_links[own] : first_links[own + 1]]:
            if winners[rival] == rival:
                winners[own] = rival
                break
        tokens = documents.tokens[documents.starts[own] : documents.ends[own]]
        for token in tokens:
            own_weights[token] = weights[token]
        if documents.sides[own] != BLOCKED:
            query = _Query(documents.sizes[own], threshold, own_weights)
            winners[own], similarities[own] = _first_similar(
                documents, index, query, own, winners[own]
            )
        for token in tokens:
            own_weights[token] = 0
        if winners[own] == own:
            _add(documents, index, own)


@compiled
def _add(documents: Documents, index: Index, own: int) -> None:
    for at in range(documents.starts[own], documents.prefix_ends[own]):
        listed = _list_of(documents, index.first_common, own, at)
        index.survivors[index.ends[listed]] = own
        index.smallest[listed] = min(index.smallest[listed], documents.sizes[own])
        if at == documents.common_starts[own]:
            word, bit = divmod(index.ends[listed] - index.starts[-_LISTS_A_TOKEN], 64)
            for token in documents.tokens[at : documents.ends[own]]:
                index.bitmaps[token % len(index.bitmaps), word] |= np.uint64(1 << bit)
        index.ends[listed] += 1


@compiled
def _first_similar(
    documents: Documents, index: Index, query: _Query, own: int, winner: int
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
    documents: Documents, query: _Query, rivals: np.ndarray, winner: int, found: float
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
    documents: Documents,
    index: Index,
    query: _Query,
    common: np.ndarray,
    listed: int,
    winner: int,
    found: float,
) -> tuple[int, float]:
    """`_compare` for a common list. Those that share a rare token too are in that one's list."""
    most = _most_lacking(query, common, index.smallest[listed])
    start, tile = index.starts[listed], _FIRST_TILE
    while most >= 0 and start < index.ends[listed] and index.survivors[start] < winner:
        rivals = index.survivors[start : min(start + tile, index.ends[listed])]
        word = (start - index.starts[-_LISTS_A_TOKEN]) // 64
        places = _lacking_at_most(most, common, index.bitmaps, word, len(rivals))
        winner, found = _compare(documents, query, rivals[places], winner, found)
        start, tile = start + tile, min(4 * tile, _LARGEST_TILE)
    return winner, found


@compiled
def _most_lacking(query: _Query, common: np.ndarray, smallest: int) -> int:
    """How many of these tokens a similar document can lack, if it is no smaller than this."""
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
    """Of `count` bits from the word `first` on, the places that lack at most so many tokens.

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
