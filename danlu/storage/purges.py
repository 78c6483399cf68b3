"""The record of each take-down: enough to know a text again, and nothing to read it from."""

from datetime import datetime

from pydantic import Field

from danlu.storage import layout
from danlu.storage.records import Record, now
from danlu.storage.registry import Registry

FOLDER = layout.PURGES


class Trace(Record):
    """Of a text that was asked for by name."""

    digest: str  # in hexadecimal, as are the others here
    shingles: str  # its sorted 64-bit hashes of word 5-grams, little-endian, in base 64


class Purge(Record):
    query: str
    threshold: float  # the share of its 5-grams that makes another text a copy
    traces: list[Trace]
    digests: list[str]  # of every text that is erased, copies included
    ids: list[str]
    urls: list[str]  # canonical
    created: datetime = Field(default_factory=now)


def purges(workspace: Registry) -> list[Purge]:
    folder = workspace.store / FOLDER
    records = folder.each(lambda number: folder.read(f"{number}.json"), folder.numbers())
    return [Purge.model_validate_json(record) for record in records]


def purged_digests(workspace: Registry) -> set[bytes]:
    return {bytes.fromhex(digest) for purge in purges(workspace) for digest in purge.digests}
