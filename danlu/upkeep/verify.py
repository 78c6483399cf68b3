"""Reading everything back: each record, what it refers to, and each file against its checksum."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, TypedDict

from pydantic import ValidationError

from danlu import progress
from danlu.errors import DanluError
from danlu.storage import Artifact, Judgement, Manifest, Ref, Registry, layout, purges
from danlu.storage.champions import Move, champion_names, moves
from danlu.storage.records import Amendment, Claim, Record
from danlu.storage.registry import each_once
from danlu.storage.sharing import StoredFile
from danlu.storage.shipments import Shipment, every_shipment

_RECORDS: dict[str, type[Record]] = {
    layout.NAMES: Claim,
    layout.MANIFESTS: Manifest,
    layout.JUDGEMENTS: Judgement,
    layout.AMENDMENTS: Amendment,
    layout.CHAMPIONS: Move,
    layout.SHIPMENTS: Shipment,
    layout.PURGES: purges.Purge,
}
_READERS = 8


class Problem(TypedDict):
    ref: str | None
    path: str  # within the workspace
    problem: str


class Verified(TypedDict):
    """How much `verify` read, and what it found."""

    status: Literal["ok", "damaged"]
    artifacts: int
    files: int
    size: int
    problems: list[Problem]


def verify(registry: Registry, only: Artifact | None) -> Verified:
    if only:
        loaded, problems = [only], list[Problem]()
    else:
        problems = [each for top in _RECORDS for each in _records(registry, top)]
        found = registry.store.each(lambda each: _load(registry, each), registry.refs())
        loaded = [each for each in found if isinstance(each, Artifact)]
        problems += [each for each in found if not isinstance(each, Artifact)]
        problems += _links(registry, loaded, {each["ref"] for each in problems})
    distinct = each_once(loaded)
    stored = {a.stored(path) for a in distinct for path in a.manifest.files}
    problems += _files(registry, distinct, stored)
    return {
        "status": "damaged" if problems else "ok",
        "artifacts": len(loaded),
        "files": len(stored),
        "size": sum(each.checksum.size for each in stored),
        "problems": problems,
    }


def _records(registry: Registry, top: str) -> Iterator[Problem]:
    folder = registry.store / top

    def check(path: str) -> Problem | None:
        try:
            _RECORDS[top].model_validate_json(folder.read(path))
        except ValidationError as error:
            why = error.errors()[0]["msg"]
            return _problem(None, f"{top}/{path}", f"the record is not valid: {why}")
        return None

    paths = [path for path in folder.walk() if path.endswith(".json")]
    yield from filter(None, folder.each(check, paths))
    numbers = defaultdict(set)
    for parent, number in filter(None, (layout.numbered(f"{top}/{path}") for path in paths)):
        numbers[parent].add(number)
    for parent, present in numbers.items() if top != layout.MANIFESTS else ():
        if gap := next((n for n in range(1, len(present) + 1) if n not in present), None):
            yield _problem(None, f"{parent}/{gap}.json", "the record is missing")


def _load(registry: Registry, ref: Ref) -> Artifact | Problem:
    claim = f"{layout.claims(ref.kind, ref.name)}/{ref.number}.json"
    try:
        (artifact,) = registry.load_all([ref])
    except DanluError:
        return _problem(str(ref), claim, "a record of it is missing or not valid")
    fingerprint = registry.store.read_json(claim)["fingerprint"]
    if (artifact.manifest.kind, artifact.manifest.fingerprint) != (ref.kind, fingerprint):
        path = layout.manifest(ref.kind, fingerprint)
        return _problem(str(ref), path, "the manifest is another artifact's")
    return artifact


def _links(registry: Registry, loaded: list[Artifact], broken: set[str | None]) -> list[Problem]:
    """Checks that every input, parent and champion is there, and is what it was."""
    known, problems = {str(each.ref): each for each in loaded}, []
    for ref, artifact in known.items():
        manifest = artifact.manifest
        path = layout.manifest(manifest.kind, manifest.fingerprint)
        for given in filter(None, [*manifest.inputs.values(), manifest.parent]):
            if given.ref not in broken and (
                given.ref not in known or known[given.ref].as_input() != given
            ):
                told = f"it was made from {given.ref}, which is missing or no longer the same"
                problems.append(_problem(ref, path, told))
    for name in champion_names(registry):
        try:
            made = moves(registry, name)
        except ValidationError:  # told of with the records
            continue
        for move in made:
            if move.model not in known and move.model not in broken:
                path = f"{layout.CHAMPIONS}/{name}/{move.number}.json"
                problems.append(_problem(move.model, path, "this champion is missing"))
    with suppress(ValidationError):
        for name, own in every_shipment(registry).items():
            for ref in sorted({each.finetuned for each in own} - known.keys() - broken):
                problems.append(
                    _problem(ref, f"{layout.SHIPMENTS}/{name}", "what ships is missing")
                )
    return problems


def _files(registry: Registry, artifacts: list[Artifact], stored: set[StoredFile]) -> list[Problem]:
    """A shared file is read once, and its damage is told of every artifact that has it."""
    files, faults = list(stored), {}
    total = sum(each.checksum.size for each in files)
    with progress.track("Checking bytes", total) as bar, ThreadPoolExecutor(_READERS) as pool:
        for file, fault in zip(files, pool.map(_fault_of, files), strict=True):
            faults[file] = fault
            bar.advance(file.checksum.size)
    problems = [
        _problem(str(artifact.ref), file.location.removeprefix(f"{registry.store.url}/"), fault)
        for artifact in artifacts
        for file in map(artifact.stored, artifact.manifest.files)
        if (fault := faults[file])
    ]
    return problems + [each for own in registry.store.each(_strays, artifacts) for each in own]


def _fault_of(file: StoredFile) -> str | None:
    try:
        found = file.store.checksum("")
    except (FileNotFoundError, IsADirectoryError):
        return "the file is missing"
    except OSError as error:
        return f"the file cannot be read: {error}"
    if found.size != file.checksum.size:
        return f"the file has {found.size:,} bytes, not {file.checksum.size:,}"
    return None if found == file.checksum else "the file does not match its checksum"


def _strays(artifact: Artifact) -> list[Problem]:
    """Finds unlisted files, which a reader of the folder would take for part of the artifact."""
    listed = {*artifact.manifest.files, *(p for each in artifact.amendments for p in each.files)}
    paths = (path for path in artifact.store.walk() if not f"/{path}".count("/."))
    strays = (f"{artifact.manifest.folder}/{path}" for path in paths if path not in listed)
    return [_problem(str(artifact.ref), path, "the manifest does not list it") for path in strays]


def _problem(ref: str | None, path: str, problem: str) -> Problem:
    return Problem(ref=ref, path=path, problem=problem)
