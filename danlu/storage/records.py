"""The JSON records of a workspace. A field added later needs a default: old records must load."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from danlu.io.store import Checksum

FORMAT_VERSION = 2  # format 1 is the same, except that no artifact shares a file


def digest_of(*values: Any) -> str:
    """Names JSON values with 128 bits, whatever the order of their keys."""
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def now() -> datetime:
    return datetime.now(UTC)


class Record(BaseModel):
    """A frozen model that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1).encode()


def _as_unicode(location: str) -> str:
    return location.encode(errors="surrogateescape").decode(errors="backslashreplace")


class SourceFileJson(TypedDict):
    size: int
    sha256: str
    name: str
    location: str


@dataclass(frozen=True, slots=True)  # a third of a Record's memory, and there may be millions
class SourceFile:
    """A file from outside the workspace. Its name and content count; its location does not."""

    size: int
    sha256: str
    name: str  # relative to the folder that the recipe's path starts from
    location: Annotated[str, PlainSerializer(_as_unicode)]
    stamp: Annotated[str | None, Field(exclude=True)] = None  # its times or ETag when checksummed

    def as_json(self) -> SourceFileJson:
        location = _as_unicode(self.location)
        return {"size": self.size, "sha256": self.sha256, "name": self.name, "location": location}


class Input(Record):
    """An artifact that another was made from."""

    ref: str
    fingerprint: str
    content: str


class Manifest(Record):
    """All that is known of an artifact, which exists once this is written, after its data."""

    format_version: int = FORMAT_VERSION
    kind: str
    stage_version: int
    fingerprint: str  # of all that went in
    content: str  # of what came out
    inputs: dict[str, Input] = {}
    parent: Input | None = None  # the earlier version that this one grew from
    rival: str | None = None  # the champion, if a retrain built this on the way to a challenger
    sources: dict[str, list[SourceFile]] = {}
    settings: dict[str, Any] = {}
    folder: str  # of the data, within the workspace
    files: dict[str, Checksum] = {}
    metrics: dict[str, Any] = {}
    reason: str = ""
    seconds: float = 0
    created: datetime = Field(default_factory=now)
    versions: dict[str, str] = {}
    flow_run: str | None = None


# What `gc` did to an artifact: removed its bulk, erased a document from it, or only blanked
# a quotation of one among its measurements.
Alteration = Literal["collected", "purged", "redacted"]


class Amendment(Record):
    """A change to an artifact's files, which never change otherwise. The manifest stays."""

    how: Alteration
    files: dict[str, Checksum | None]  # None for a file that is removed
    created: datetime = Field(default_factory=now)


class Claim(Record):
    """The record that gives a fingerprint its number under a name."""

    fingerprint: str


class Example(Record):
    """A document, or another item, that shows why a check failed."""

    id: str
    text: str = ""


class Finding(Record):
    """The outcome of one expectation."""

    check: str
    expectation: str  # its type in Great Expectations
    passed: bool
    expected: str
    observed: str
    setting: str | None = None  # the recipe key that moves the threshold
    advice: str = ""
    examples: list[Example] = []
    problem: str = ""  # what is wrong, if it failed. Own suites and release 0.1.0 store none

    @property
    def complaint(self) -> str:
        """What is wrong. The name of a check says what should be true, so it cannot stand alone."""
        return self.problem or f"it fails the check “{self.check}”"


class Judgement(Record):
    """A gate's findings about an artifact."""

    key: str  # a digest of the suite and its thresholds
    findings: list[Finding]
    created: datetime = Field(default_factory=now)
    data_docs: str | None = None  # within the workspace

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]

    @property
    def passed(self) -> bool:
        return not self.failures
