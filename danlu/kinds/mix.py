"""A mix: tokens whose training shards are divided into new and old text, for a continued model.

It reads as any tokens do, but a shard holds only some rows of its corpus shard.
"""

from typing import Literal

from danlu.io.store import Store
from danlu.kinds.tokens import Tokens

Part = Literal["new", "old"]


class Mix(Tokens):
    """Its `sources` are named by `part_source`."""


def part_source(part: Part, source: str) -> str:
    """The `source` of a shard. No source's own name has a slash."""
    return f"{part}/{source}"


def origin_path(shard_path: str) -> str:
    return f"{shard_path}.json"


def read_origin(mix: Store, shard_path: str) -> tuple[str, list[int]]:
    """The path of a shard's corpus shard, and the row there of each of its documents."""
    origin = mix.read_json(origin_path(shard_path))
    return origin["shard"], origin["rows"]
