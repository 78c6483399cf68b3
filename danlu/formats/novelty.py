"""Novelty: for each document of a corpus, whether a champion has met it. One byte a document."""

from enum import IntEnum
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from danlu.formats.corpus import CorpusShard
from danlu.io.store import Store

FOLDER = "ages"


class Age(IntEnum):
    NEW = 0
    OLD = 1
    SPOILT = 2  # held out, but the champion, the challenger or an ancestor has trained on its text


def ages_path(shard: CorpusShard) -> str:
    return f"{FOLDER}/{PurePosixPath(shard.path).stem}.bin"


def read_ages(novelty: Store, shard: CorpusShard) -> NDArray[np.uint8]:
    return np.frombuffer(novelty.read(ages_path(shard)), np.uint8)
