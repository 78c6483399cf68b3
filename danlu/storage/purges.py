"""The record of each take-down: enough to know a text again, and nothing to read it from."""

from datetime import datetime

from pydantic import Field

from danlu.storage import layout
from danlu.storage.records import Record, now
from danlu.storage.registry import Registry


class Trace(Record):
    """The hashes of a text that a take-down named."""

    digest: str  # in hexadecimal, as are the others here
    shingles: str  # its sorted 64-bit hashes of word 5-grams, little-endian, in base 64


class Purge(Record):
    """One take-down, with every text, id and URL that it covers."""

    query: str
    threshold: float  # the share of its 5-grams that makes another text a copy
    traces: list[Trace]
    digests: list[str]  # of every text that is erased, copies included
    ids: list[str]
    urls: list[str]  # canonical
    created: datetime = Field(default_factory=now)


def purges(registry: Registry) -> list[Purge]:
    folder = registry.store / layout.PURGES
    records = folder.each(lambda number: folder.read(f"{number}.json"), folder.numbers())
    return [Purge.model_validate_json(record) for record in records]


def purged_digests(registry: Registry) -> set[bytes]:
    return {bytes.fromhex(digest) for purge in purges(registry) for digest in purge.digests}
