"""Reuse, judge again or build, and why. Deciding only reads the workspace."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from danlu.errors import InputError
from danlu.kinds.drift import drift_passed
from danlu.storage import Artifact, Manifest, digest_of
from data_quality import measurements
from tasks.core.reasons import why_build
from tasks.core.stage import Inputs, Settings, Sources, Stage

Action = Literal["reuse", "judge", "build"]

_ALTERED = {"collected": "gc removed the files of", "purged": "a document was purged from"}


@dataclass(frozen=True)
class Order:
    """Everything that decides an artifact."""

    kind: str
    version: int
    settings: Settings
    inputs: dict[str, str]  # the content of each, by kind
    sources: Sources
    parent: str | None = None
    replaces: str | None = None  # an artifact of the same order, whose files gc has altered

    @classmethod
    def behind(cls, manifest: Manifest) -> "Order":
        """The order that an artifact filled, leaving its parent aside."""
        inputs = {kind: given.content for kind, given in manifest.inputs.items()}
        return cls(
            manifest.kind, manifest.stage_version, manifest.settings, inputs, manifest.sources
        )

    @property
    def fingerprint(self) -> str:
        files = {
            source: {file.name: file.sha256 for file in own} for source, own in self.sources.items()
        }
        parts = (self.kind, self.version, self.settings, self.inputs, files, self.parent)
        return digest_of(*parts, *filter(None, [self.replaces]))

    def only_upgrades(self, manifest: Manifest) -> bool:
        """Whether another release built that corpus from the same files and recipe."""
        now, then = replace(self, parent=None, replaces=None), Order.behind(manifest)
        is_same = now._as_asked().fingerprint == then._as_asked().fingerprint
        return is_same and now.fingerprint != then.fingerprint

    def _as_asked(self) -> "Order":
        """The order without what the release decides: the versions of its code, and its guesses."""
        sources = {name: _unversioned(own) for name, own in self.settings["sources"].items()}
        return replace(self, version=0, settings={**self.settings, "sources": sources})


def _unversioned(settings: Settings) -> Settings:
    return {
        key: _unversioned(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in ("version", "guessed")
    }


@dataclass(frozen=True)
class Decision:
    """What to do about an order, and why."""

    action: Action
    reason: str
    order: Order
    artifact: Artifact | None = None  # unless it is to be built
    parent: Artifact | None = None


def decide(stage: Stage, inputs: Inputs, sources: Sources, suite_key: str) -> Decision:
    workspace = stage.workspace
    contents = {kind: artifact.manifest.content for kind, artifact in inputs.items()}
    settings = _without_old_values(stage.settings(inputs), stage.added_settings)
    order = Order(stage.kind, stage.version, settings, contents, sources)
    parent = latest_accepted(stage) if stage.grows else None
    altered = None
    if parent and Order.behind(parent.manifest).fingerprint == order.fingerprint:
        if not parent.altered:
            return _for_existing(parent, order, suite_key)
        altered = parent
    if parent:
        order = replace(order, parent=parent.manifest.fingerprint)
    while found := workspace.find(stage.kind, stage.name, order.fingerprint):
        if not found.altered:
            return _for_existing(found, order, suite_key)
        altered, order = found, replace(order, replaces=found.manifest.fingerprint)
    if same := stage.stand_in(inputs):
        return Decision("reuse", f"it would be a copy of {same.ref}", order, same)
    if altered and altered.altered:
        return Decision("build", f"{_ALTERED[altered.altered]} {altered.ref}", order, parent=parent)
    previous = parent or next(workspace.history(stage.kind, stage.name), None)
    reason = why_build(stage, settings, inputs, sources, previous)
    return Decision("build", reason, order, parent=parent)


def _without_old_values(settings: Settings, added: Settings, prefix: str = "") -> Settings:
    """The settings as they were written before any of those that were added existed."""
    return {
        key: _without_old_values(value, added, f"{path}.") if isinstance(value, dict) else value
        for key, value in settings.items()
        for path in [f"{prefix}{key}"]
        if not any(fnmatchcase(path, pattern) and value == old for pattern, old in added.items())
    }


def latest_accepted(stage: Stage) -> Artifact | None:
    """The newest version that passed its own gate, and the drift gate if that has judged it."""
    passed = drift_passed(stage.workspace, stage.name)
    for artifact in stage.workspace.history(stage.kind, stage.name):
        if artifact.status == "accepted" and passed.get(artifact.manifest.fingerprint, True):
            return artifact
    return None


def _for_existing(artifact: Artifact, order: Order, suite_key: str) -> Decision:
    if not artifact.store.exists(measurements.PATH):
        fix = "put its folder back, or choose another workspace: artifacts are never rebuilt"
        raise InputError(f"the files of {artifact.ref} are gone", artifact.store.url, fix)
    if artifact.judgement is None:
        return Decision("judge", "it was built, but not yet judged", order, artifact)
    if artifact.judgement.key != suite_key:
        return Decision("judge", "its gate has changed", order, artifact)
    reason = "nothing has changed" if artifact.judgement.passed else "its gate has refused it"
    return Decision("reuse", reason, order, artifact)
