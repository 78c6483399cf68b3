"""A mix: tokens whose training shards are divided into new and old text, for a continued model.

It reads as any tokens do, but a shard holds only some rows of its corpus shard.
"""

import json
from collections.abc import Sequence
from typing import Literal

from danlu.io.store import Store
from danlu.kinds.tokens import Tokens

Part = Literal["new", "old"]


class Mix(Tokens):
    """Its `sources` are named by `part_source`."""


def part_source(part: Part, source: str) -> str:
    """The `source` of a shard. No source's own name has a slash."""
    return f"{part}/{source}"


def write_origin(mix: Store, shard_path: str, origin: str, rows: list[int]) -> None:
    told = {"first_rows": len(rows)} if rows[-1] == len(rows) - 1 else {"rows": rows}
    mix.write(f"{shard_path}.json", json.dumps({"shard": origin} | told).encode())


def read_origin(mix: Store, shard_path: str) -> tuple[str, Sequence[int]]:
    """The path of a shard's corpus shard, and the row there of each of its documents."""
    origin = mix.read_json(f"{shard_path}.json")
    return origin["shard"], origin.get("rows") or range(origin["first_rows"])
