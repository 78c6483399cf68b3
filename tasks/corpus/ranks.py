"""A rank is one integer that says where a record is, and whom it beats: the lower rank wins.

From the top, its bits hold the record's tier, its chunk and its row there. Chunks follow the
order of the sources and their files, so within a tier the record that comes first wins.
"""

from enum import IntEnum

import numpy as np

_ROW_BITS, _TIER_SHIFT = 24, 56
_PLACE = (1 << _TIER_SHIFT) - 1


class Tier(IntEnum):
    BLOCKED = 0  # never kept, but it beats its copies
    KEPT = 1  # in the parent version
    SUCCESSOR = 2  # a text kept in the parent under another id, or the new text of a kept id
    KNOWN = 3  # dropped from the parent, with a split to inherit
    NEW = 4
    # A cap may yet remove these, so they must not cost an uncapped source its copy.
    KNOWN_CAPPED = 5
    NEW_CAPPED = 6


def ranks_of(tiers: np.ndarray | int, chunk: int, rows: np.ndarray) -> np.ndarray:
    return with_tier(chunk << _ROW_BITS | rows.astype(np.int64), tiers)


def with_tier(ranks: np.ndarray, tiers: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.asarray(tiers, np.int64) << _TIER_SHIFT | ranks & _PLACE)


def tier_of(ranks: np.ndarray) -> np.ndarray:
    return ranks >> _TIER_SHIFT


def is_new(ranks: np.ndarray) -> np.ndarray:
    return np.isin(tier_of(ranks), [Tier.NEW, Tier.NEW_CAPPED])


def chunk_of(ranks: np.ndarray) -> np.ndarray:
    return (ranks & _PLACE) >> _ROW_BITS


def row_of(ranks: np.ndarray) -> np.ndarray:
    return ranks & ((1 << _ROW_BITS) - 1)
