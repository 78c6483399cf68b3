"""A text as shards of tokens with packing indexes, which a node fetches when it needs them."""

import io
from collections.abc import Iterable

import numpy as np

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays, token_shards
from danlu.io.store import Checksum, Store
from danlu.storage import Artifact
from danlu.storage.node_cache import local_file
from danlu.storage.records import Record
from danlu.storage.sharing import SharingStore
from ray_train.data.batch import Ids
from ray_train.data.packing import Packer

_INDEX_VERSION = 2


class Shard(Record):
    path: str
    checksum: Checksum
    source: str
    tokens: int


class Text(Record):
    """Shards of tokens, and how they become sequences."""

    url: str
    shards: list[Shard]
    vocabulary: Vocabulary
    packing: str
    sequence_length: int
    seed: int

    @property
    def packer(self) -> Packer:
        return Packer(self.packing, self.sequence_length, self.vocabulary)


class Sample(Text):
    """A fixed draw from a text, with masks that never change."""

    max_tokens: int


class PackingIndex(Record):
    """The file that says where each sequence of a shard starts."""

    path: str
    checksum: Checksum
    sequences: int
    tokens: int  # of text, in them all


class TrainingText(Text):
    """A text whose sequences are counted, so that they can be shuffled."""

    index_url: str
    indexes: list[PackingIndex]  # one a shard
    shares: dict[str, float] | None  # of the tokens, by source; None counts each by its size


def list_shards(tokens: Artifact, split: str) -> list[Shard]:
    files = tokens.manifest.files
    return [
        Shard(path=each.path, checksum=files[each.path], source=each.source, tokens=each.tokens)
        for each in token_shards(tokens.store)
        if each.split == split and each.tokens
    ]


def count_tokens(shards: Iterable[Shard]) -> int:
    return sum(shard.tokens for shard in shards)


def open_shard(text: Text, shard: Shard) -> TokenArrays:
    return TokenArrays.map(local_file(SharingStore(text.url), shard.path, shard.checksum))


def open_index(store: Store, index: PackingIndex) -> Ids:
    return np.asarray(np.load(local_file(store, index.path, index.checksum), mmap_mode="r"))


def index_shard(text: Text, shard: Shard, store: Store) -> PackingIndex:
    """The index is kept by the shard's content, so a later model on the same tokens finds it."""
    stem = f"{shard.checksum.sha256}-{text.packing}-{text.sequence_length}-v{_INDEX_VERSION}"
    if store.exists(f"{stem}.json") and store.exists(f"{stem}.npy"):
        return PackingIndex.model_validate_json(store.read(f"{stem}.json"))
    packer, arrays, file = text.packer, open_shard(text, shard), io.BytesIO()
    np.save(file, starts := packer.cut(arrays))
    index = PackingIndex(
        path=f"{stem}.npy",
        checksum=store.write(f"{stem}.npy", file.getvalue()),
        sequences=len(starts) - 1,
        tokens=packer.count_tokens(arrays, starts),
    )
    store.write(f"{stem}.json", index.encode())
    return index
