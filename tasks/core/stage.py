"""What a stage declares, and what it is given to build with."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from danlu.io.store import Checksum, Store
from danlu.recipe import Recipe
from danlu.storage import Artifact, SourceFile
from danlu.storage.sharing import StoredFile
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from tasks.engines import Engine, Engines
from tasks.engines.memo import Memo

if TYPE_CHECKING:
    from tasks.engines.mapreduce import Executor

Inputs = Mapping[str, Artifact]  # by kind, or by the part that each plays
Sources = dict[str, list[SourceFile]]  # by the name that the recipe gives them
Settings = dict[str, Any]  # JSON values


@dataclass(frozen=True)
class Job:
    """What one attempt at a build reads, writes to and runs on."""

    inputs: Inputs
    sources: Sources
    settings: Settings
    parent: Artifact | None  # for a stage that grows: the latest accepted version
    output: Store  # empty and private to this attempt; it becomes the artifact
    work: Store  # survives a crash for the next attempt at this fingerprint; removed on commit
    cache: Store  # shared by every artifact of this kind, for results keyed by content
    engines: Engines
    donor: Artifact | None = None  # as the stage chose it
    memo: Memo | None = None

    def executor(self) -> "Executor":
        """With a folder of its own, since what a crashed attempt exchanged may differ."""
        from tasks.engines.mapreduce import Executor

        scratch = self.work / f"scratch-{uuid.uuid4().hex[:8]}"
        return Executor(self.engines.map, scratch, kept=self.memo)


@dataclass(frozen=True)
class Built:
    """What a build reports, for the manifest."""

    metrics: dict[str, Any]
    # Of files that workers wrote. The runner reads any others to checksum them.
    checksums: dict[str, Checksum] = field(default_factory=dict)
    # Files that it did not write, since an input, its parent or its donor has them.
    shared: dict[str, StoredFile] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, Checksum]:
        return self.checksums | {path: file.checksum for path, file in self.shared.items()}


class Stage(ABC):
    """One step of the line. Its module must be cheap to import: `plan` loads every stage."""

    kind: ClassVar[str]
    version: ClassVar[int]  # raise it when the same inputs would give another result
    payload: ClassVar[tuple[str, ...]]  # prefixes of the files that later stages depend on
    engines: ClassVar[tuple[Engine, ...]] = ()  # those that a build uses, to be started ahead
    grows: ClassVar[bool] = False  # whether it builds on its own latest accepted version
    # Settings that came after a release, by dotted path (`*` is any name), each with the value that
    # behaves as before. At that value a setting is left out, so that no fingerprint changes.
    added_settings: ClassVar[Settings] = {}

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        self.recipe, self.workspace = recipe, workspace

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def role(self) -> str:
        """What a run calls it: its kind, unless the run has several of that."""
        return self.kind

    @property
    def needs(self) -> tuple[str, ...]:
        """The kinds of artifact that it reads from earlier in the line."""
        return ()

    def named_inputs(self) -> dict[str, Artifact]:
        """Artifacts that it reads because the recipe names them by ref."""
        return {}

    def prepare(self, memo: ChecksumMemo) -> Sources:
        """Finds the outside files that it reads, and refuses bad input. No engine is up yet."""
        return {}

    @abstractmethod
    def settings(self, inputs: Inputs) -> Settings:
        """All that affects the result besides inputs and sources, with defaults resolved."""

    def stand_in(self, inputs: Inputs) -> Artifact | None:
        """An accepted artifact that serves in place of a build, which would only copy it."""
        return None

    def donor(self, inputs: Inputs) -> Artifact | None:
        """An earlier artifact, other than its inputs and parent, whose files a build may share."""
        return None

    @abstractmethod
    def build(self, job: Job) -> Built:
        """Writes the artifact's files to `job.output`."""

    @abstractmethod
    def measure(self, job: Job, built: Built) -> Measurements:
        """Reads back what was written, for the gate."""

    @abstractmethod
    def checks(self) -> list[Check]:
        """The built-in suite, with the recipe's thresholds."""

    def how_read(self) -> list[str]:
        """What `plan` can say of how its sources are read, and what was guessed."""
        return []

    def outlook(self, inputs: Inputs) -> str:
        """What `plan` can say of a build's size or length, once its inputs exist."""
        return ""
