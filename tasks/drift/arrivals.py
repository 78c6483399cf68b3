"""The corpus that new text is compared with, and the files that have come since."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from danlu.storage import Artifact, SourceFile
from danlu.workspace import Workspace

File = tuple[str, str]  # a source, and a name within it


def find_baseline(
    workspace: Workspace, corpus: Artifact, seen: Iterable[Artifact], passed: dict[str, bool]
) -> Artifact | None:
    """The nearest forebear that has passed the drift gate or that the champion has had.

    One that no retrain has judged, as after a crash, serves only if there is no such forebear.
    """
    trusted = {each.manifest.fingerprint: True for each in seen} | passed
    forebears = list(_forebears(workspace, corpus))
    found = (each for each in forebears if trusted.get(each.manifest.fingerprint))
    return next(found, forebears[0] if forebears else None)


def _forebears(workspace: Workspace, corpus: Artifact) -> Iterator[Artifact]:
    while corpus.manifest.parent:
        corpus = workspace.get(corpus.manifest.parent.ref)
        yield corpus


def files_since(
    earlier: Mapping[str, list[SourceFile]], sources: Mapping[str, list[SourceFile]]
) -> dict[File, SourceFile]:
    """Those that were added or have changed."""
    known = {(source, f.name, f.sha256) for source, files in earlier.items() for f in files}
    return {
        (source, file.name): file
        for source, files in sources.items()
        for file in files
        if (source, file.name, file.sha256) not in known
    }


def group_arrivals(baseline: Artifact, versions: Sequence[Artifact]) -> dict[File, int]:
    """For each new file of the last of the versions, the index of the first that held it.

    Files that were refused once are thus judged apart, and cannot hide behind later, sound ones.
    """
    sources, arrivals = versions[-1].manifest.sources, dict[File, int]()
    awaited = files_since(baseline.manifest.sources, sources).keys()
    for number, version in enumerate(versions):
        held = awaited - files_since(version.manifest.sources, sources).keys()
        arrivals = dict.fromkeys(held, number) | arrivals
    return arrivals


def name_files(files: Iterable[File], most: int = 3) -> str:
    names = [f"{source}: {name}" for source, name in sorted(files)]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
