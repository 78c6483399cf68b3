"""Artifacts, and the registry that finds, commits and numbers them.

Each change is one create-only write.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import ValidationError

from danlu.errors import DanluError, InputError, suggest
from danlu.io.locations import fail_fast, is_url
from danlu.io.store import Checksum, Store
from danlu.storage import layout
from danlu.storage.records import (
    FORMAT_VERSION,
    Amendment,
    Claim,
    Input,
    Judgement,
    Manifest,
    Record,
)
from danlu.storage.refs import KINDS, Ref
from danlu.storage.sharing import SHARED, SharingStore, StoredFile, follow

_R = TypeVar("_R", bound=Record)

Status = Literal["accepted", "refused", "unjudged"]

Altered = Literal["collected", "purged"]

_MARKER = json.dumps({"format_version": FORMAT_VERSION}).encode()


class Summary(TypedDict):
    """What every listing says of an artifact."""

    ref: str
    kind: str
    status: Status
    altered: Altered | None
    created: str
    size: int
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Artifact:
    """The immutable result of one stage, and the gate's latest word on it."""

    ref: Ref
    manifest: Manifest  # with its files as they are after any amendments
    store: Store  # the folder of its data
    judgement: Judgement | None = None
    amendments: tuple[Amendment, ...] = ()

    @property
    def metrics(self) -> dict[str, Any]:
        return self.manifest.metrics

    @property
    def status(self) -> Status:
        if self.judgement is None:
            return "unjudged"
        return "accepted" if self.judgement.passed else "refused"

    @property
    def size(self) -> int:
        return sum(file.size for file in self.manifest.files.values())

    @property
    def altered(self) -> Altered | None:
        """How `gc` or a purge has changed it since it was built. A run then builds another."""
        return altered_by(each.how for each in self.amendments)

    def amended(self, amendment: Amendment) -> "Artifact":
        files = self.manifest.files | amendment.files
        remaining = {path: file for path, file in files.items() if file}
        manifest = self.manifest.model_copy(update={"files": remaining})
        return replace(self, manifest=manifest, amendments=(*self.amendments, amendment))

    def stored(self, path: str) -> StoredFile:
        return StoredFile(self.store.locate(path), self.manifest.files[path])

    @property
    def shared(self) -> dict[str, str]:
        """The location of each of its files that lies in another artifact's folder."""
        located = ((path, self.store.locate(path)) for path in self.manifest.files)
        return {path: at for path, at in located if at != f"{self.store.url}/{path}"}

    @cached_property
    def places(self) -> dict[str, str]:
        """Where in the workspace each of its files lies. What deletes or erases goes by this."""
        files, links = self.manifest.files, {}
        if SHARED in files:
            listing = self.store.read(SHARED) if self.store.exists(SHARED) else b""
            if Checksum.of(listing) != files[SHARED]:
                cause = f"the list of the files that {self.ref} shares is missing or damaged"
                raise DanluError(cause, self.store.locate(SHARED), "put it back from a backup")
            links = json.loads(listing)
        return {path: follow(self.manifest.folder, links.get(path, path)) for path in files}

    def require_files(self) -> None:
        if self.altered == "collected":
            fix = "choose another version from `danlu ls`, or run its recipe to build it again"
            raise InputError(f"`danlu gc` has removed the files of {self.ref}", fix=fix)

    def summary(self) -> Summary:
        return {
            "ref": str(self.ref),
            "kind": self.ref.kind,
            "status": self.status,
            "altered": self.altered,
            "created": self.manifest.created.isoformat(timespec="seconds"),
            "size": self.size,
            "metrics": self.metrics,
        }

    def as_input(self) -> Input:
        manifest = self.manifest
        return Input(ref=str(self.ref), fingerprint=manifest.fingerprint, content=manifest.content)


def each_once(artifacts: Iterable[Artifact]) -> list[Artifact]:
    """Keeps the first ref of each, since several names may have one artifact."""
    firsts: dict[str, Artifact] = {}
    for artifact in artifacts:
        firsts.setdefault(artifact.manifest.folder, artifact)
    return list(firsts.values())


def altered_by(alterations: Iterable[str]) -> Altered | None:
    made = set(alterations)
    return "collected" if "collected" in made else "purged" if "purged" in made else None


class Registry:
    """The artifacts in a local folder or under an `s3://` prefix.

    Nothing is written there before `initialise`.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        url = os.fspath(location)
        self.store = Store(
            url.rstrip("/") if is_url(url) else str(Path(url).expanduser().resolve())
        )
        version = self._format_version()
        self.exists = version is not None
        if version is not None and version > FORMAT_VERSION:
            raise InputError(
                f"this workspace has format {version}; this Danlu reads up to {FORMAT_VERSION}",
                self.store.url,
                "upgrade Danlu",
            )

    def _format_version(self) -> int | None:
        try:
            with fail_fast():
                return int(self.store.read_json(layout.MARKER)["format_version"])
        except FileNotFoundError:
            return None
        except Exception as error:  # botocore's errors share no base with OSError
            raise self._unusable("read", error) from error

    def initialise(self) -> None:
        try:
            self.store.require_create_only()
            if not self.exists:
                self.store.create(layout.MARKER, _MARKER)
        except OSError as error:
            raise self._unusable("write to", error) from error
        self.exists = True

    def allow_sharing(self) -> None:
        """Makes format 1 into 2, in one write. Release 0.1's `gc` would delete shared files."""
        if (self._format_version() or 0) < FORMAT_VERSION:
            self.store.write(layout.MARKER, _MARKER)

    def _unusable(self, verb: str, error: Exception) -> InputError:
        fix = (
            "set `workspace` to a folder that you can write to"
            if self.store.is_local
            else "check that the bucket exists, the AWS credentials, and AWS_ENDPOINT_URL"
        )
        return InputError(f"cannot {verb} the workspace: {error}", self.store.url, fix)

    def get(self, ref: Ref | str) -> Artifact:
        """Loads the artifact that a ref with a number, or with `@latest`, names."""
        ref = Ref.of(ref)
        numbers = self._require_numbers(ref)
        assert ref.number or ref.latest, f"only a Workspace can tell what {ref} means"
        return self._load(Ref(ref.kind, ref.name, ref.number or numbers[-1]))

    def _require_numbers(self, ref: Ref) -> list[int]:
        """The numbers that a ref's name has. Its own, if it gives one, must be among them."""
        numbers = self.store.numbers(layout.claims(ref.kind, ref.name))
        if not numbers or (ref.number is not None and ref.number not in numbers):
            fix = (
                f"the latest is {Ref(ref.kind, ref.name, numbers[-1])}"
                if numbers
                else suggest(ref.name, self.store.names(f"{layout.NAMES}/{ref.kind}"))
            )
            raise InputError(f"there is no {ref}", self.store.url, fix or "see `danlu ls`")
        return numbers

    def artifacts(self, kind: str | None = None) -> list[Artifact]:
        """Loads every artifact, in the order of the line, then by name and number."""
        return self.load_all(ref for ref in self.refs() if kind in (None, ref.kind))

    def refs(self) -> list[Ref]:
        """Lists the ref of every artifact, in the order of the line, then by name and number."""
        places = {kind: place for place, kind in enumerate(KINDS)}
        numbered = (layout.numbered(path) for path in (self.store / layout.NAMES).walk())
        claims = ((folder.partition("/"), number) for folder, number in filter(None, numbered))
        known = [
            (places[kind], name, number) for (kind, _, name), number in claims if kind in places
        ]
        return [Ref(KINDS[place], name, number) for place, name, number in sorted(known)]

    def load_all(self, refs: Iterable[Ref | str]) -> list[Artifact]:
        """Loads artifacts that are known to exist, by refs with numbers."""
        return self.store.each(lambda ref: self._load(Ref.of(ref)), refs)

    def history(self, kind: str, name: str) -> Iterator[Artifact]:
        """Yields the versions of a name, newest first."""
        for number in reversed(self.store.numbers(layout.claims(kind, name))):
            yield self._load(Ref(kind, name, number))

    def find(self, kind: str, name: str, fingerprint: str) -> Artifact | None:
        """Finds what was made with a fingerprint. Its ref has no number until it is claimed."""
        if not self.store.exists(layout.manifest(kind, fingerprint)):
            return None
        numbers = self.store.numbers(layout.claims(kind, name))
        return self._load(self._claimed(kind, name, fingerprint, numbers), fingerprint)

    def commit(self, manifest: Manifest, name: str) -> Artifact:
        """Makes the artifact exist. Whoever loses a race gets the winner's instead."""
        self.store.create(layout.manifest(manifest.kind, manifest.fingerprint), manifest.encode())
        return self.claim(manifest.kind, name, manifest.fingerprint)

    def claim(self, kind: str, name: str, fingerprint: str) -> Artifact:
        """Gives a committed artifact the next number of a name, unless it has one."""
        folder = layout.claims(kind, name)
        while True:
            numbers = self.store.numbers(folder)
            ref = self._claimed(kind, name, fingerprint, numbers)
            if ref.number is not None:
                return self._load(ref, fingerprint)
            following = max(numbers, default=0) + 1
            self.store.create(f"{folder}/{following}.json", Claim(fingerprint=fingerprint).encode())

    def record_judgement(self, artifact: Artifact, judgement: Judgement) -> Artifact:
        folder = layout.judgements(artifact.ref, artifact.manifest.fingerprint)
        self.append(folder, judgement)
        return replace(artifact, judgement=judgement)

    def amend(self, artifact: Artifact, amendment: Amendment) -> Artifact:
        self.append(layout.amendments(artifact.ref.kind, artifact.manifest.fingerprint), amendment)
        return artifact.amended(amendment)

    def append(self, folder: str, record: Record) -> int:
        """Gives a record the next number of a folder."""
        number = max(self.store.numbers(folder), default=0) + 1
        while not self.store.create(f"{folder}/{number}.json", record.encode()):
            number += 1
        return number

    def records(self, folder: str, kind: type[_R]) -> list[_R]:
        """Reads a folder's numbered records, oldest first."""
        store = self.store / folder
        return [kind.model_validate_json(store.read(f"{n}.json")) for n in store.numbers()]

    def records_by_name(self, folder: str, kind: type[_R]) -> dict[str, list[_R]]:
        """Does so for every folder inside one, with a single listing."""
        store, found = self.store / folder, defaultdict(list)
        places = sorted(filter(None, map(layout.numbered, store.walk())))
        records = store.each(store.read, [f"{name}/{number}.json" for name, number in places])
        for (name, _), record in zip(places, records, strict=True):
            found[name].append(kind.model_validate_json(record))
        return dict(found)

    def _claimed(self, kind: str, name: str, fingerprint: str, numbers: list[int]) -> Ref:
        refs = (Ref(kind, name, number) for number in reversed(numbers))
        return next((ref for ref in refs if self._fingerprint(ref) == fingerprint), Ref(kind, name))

    def _fingerprint(self, ref: Ref) -> str:
        path = f"{layout.claims(ref.kind, ref.name)}/{ref.number}.json"
        return Claim.model_validate_json(self.store.read(path)).fingerprint

    def _load(self, ref: Ref, fingerprint: str | None = None) -> Artifact:
        try:
            return self._read(ref, fingerprint)
        except (FileNotFoundError, ValidationError) as error:
            raise self.damaged(ref) from error

    def damaged(self, ref: Ref) -> DanluError:
        cause = f"a record of {ref} is missing or damaged"
        return DanluError(cause, self.store.url, "`danlu verify` names it")

    def _read(self, ref: Ref, fingerprint: str | None) -> Artifact:
        fingerprint = fingerprint or self._fingerprint(ref)
        manifest = Manifest.model_validate_json(
            self.store.read(layout.manifest(ref.kind, fingerprint))
        )
        folder, judgement = layout.judgements(ref, fingerprint), None
        if numbers := self.store.numbers(folder):
            latest = self.store.read(f"{folder}/{numbers[-1]}.json")
            judgement = Judgement.model_validate_json(latest)
        open_folder = SharingStore if SHARED in manifest.files else Store
        store = open_folder(self.store.locate(manifest.folder))
        artifact = Artifact(ref, manifest, store, judgement)
        folder = layout.amendments(ref.kind, fingerprint)
        for number in self.store.numbers(folder):
            amendment = self.store.read(f"{folder}/{number}.json")
            artifact = artifact.amended(Amendment.model_validate_json(amendment))
        return artifact
