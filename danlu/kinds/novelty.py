"""Novelty: for each document of a corpus, whether a champion has met it. One byte a document."""

from enum import IntEnum
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from danlu.display.blocks import Blocks, Section, Table
from danlu.io.store import Store
from danlu.kinds import Kind
from danlu.storage import Artifact, Registry
from danlu.wording import counted, size

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from danlu.formats.corpus import CorpusShard

FOLDER = "ages"


class Age(IntEnum):
    NEW = 0
    OLD = 1
    SPOILT = 2  # held out, but the champion, the challenger or an ancestor has trained on its text


class Novelty(Kind):
    new_documents: int = 0
    new_bytes: int = 0
    new_held_out_documents: int = 0
    new_held_out_bytes: int = 0
    old_documents: int = 0
    old_bytes: int = 0
    old_held_out_documents: int = 0
    old_held_out_bytes: int = 0

    key_figure = "new_documents", "{} new documents"

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        def amount(documents: int, length: int) -> str:
            return f"{counted(documents, 'document')}, {size(length)}"

        new = amount(self.new_held_out_documents, self.new_held_out_bytes)
        old = amount(self.old_held_out_documents, self.old_held_out_bytes)
        rows = [
            ("new", amount(self.new_documents, self.new_bytes), new),
            ("old", amount(self.old_documents, self.old_bytes), old),
        ]
        yield Section("New to the champion", [Table(rows, ("", "for training", "held out"))])

    def details(self, artifact: Artifact) -> Blocks:
        return ()


def ages_path(shard: "CorpusShard") -> str:
    return f"{FOLDER}/{PurePosixPath(shard.path).stem}.bin"


def read_ages(novelty: Store, shard: "CorpusShard") -> "NDArray[np.uint8]":
    import numpy as np

    return np.frombuffer(novelty.read(ages_path(shard)), np.uint8)
