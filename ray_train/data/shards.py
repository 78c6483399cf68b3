"""Opening token shards and their packing indexes, which are fetched only when first needed."""

import io
from collections.abc import Iterable

import numpy as np

from danlu.formats.tokens import TokenArrays, token_shards
from danlu.io.store import Store
from danlu.storage import Artifact
from danlu.storage.node_cache import local_file
from ray_train.data.batch import Ids
from ray_train.data.packing import Packer
from ray_train.launcher import Emit, Json
from ray_train.pretrain.job import PackingIndex, Shard, Text

_INDEX_VERSION = 2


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
    return TokenArrays.map(local_file(Store(text.url), shard.path, shard.checksum))


def packer_of(text: Text) -> Packer:
    return Packer(text.packing, text.sequence_length, text.vocabulary)


def open_index(store: Store, index: PackingIndex) -> Ids:
    return np.asarray(np.load(local_file(store, index.path, index.checksum), mmap_mode="r"))


def index_shard(text: Text, shard: Shard, store: Store) -> PackingIndex:
    """Kept by the shard's content, so that a later model on the same tokens finds it."""
    stem = f"{shard.checksum.sha256}-{text.packing}-{text.sequence_length}-v{_INDEX_VERSION}"
    if store.exists(f"{stem}.json") and store.exists(f"{stem}.npy"):
        return PackingIndex.model_validate_json(store.read(f"{stem}.json"))
    packer, arrays, file = packer_of(text), open_shard(text, shard), io.BytesIO()
    np.save(file, starts := packer.cut(arrays))
    index = PackingIndex(
        path=f"{stem}.npy",
        checksum=store.write(f"{stem}.npy", file.getvalue()),
        sequences=len(starts) - 1,
        tokens=packer.count_tokens(arrays, starts),
    )
    store.write(f"{stem}.json", index.encode())
    return index


def index_shards(payload: Json, _emit: Emit) -> Json:
    """A Ray task."""
    text, store = Text(**payload["text"]), Store(payload["index_url"])
    return {"indexes": [index_shard(text, shard, store).model_dump() for shard in text.shards]}
