"""What a stage measured of its artifact: small tables, most with one row a shard.

They are stored with the artifact, so that new thresholds need no cluster to judge it again.
"""

from typing import Any, Self

from danlu.io.store import Store
from danlu.storage.records import Example, Record

PATH = "measurements.json"
MAX_EXAMPLES = 3
_EXCERPT_LENGTH = 160

Row = dict[str, Any]


class Measurements(Record):
    """A number that is not finite is stored as null, which fails any check on it."""

    tables: dict[str, list[Row]]  # the first is the one that a user's suite sees by default
    examples: dict[str, list[Example]] = {}  # by the name of the check that they would explain
    metrics: dict[str, Any] = {}  # figures worth a place among the artifact's own

    @classmethod
    def read(cls, artifact: Store) -> Self:
        return cls.model_validate_json(artifact.read(PATH))


def example(document_id: str, text: str = "") -> Example:
    excerpt = " ".join(text[: 4 * _EXCERPT_LENGTH].split())
    if len(excerpt) > _EXCERPT_LENGTH:
        excerpt = excerpt[: _EXCERPT_LENGTH - 1] + "…"
    return Example(id=document_id, text=excerpt)
