"""Artifacts that share files with earlier ones.

A file stays in the folder of the artifact that wrote it. One that has it too lists it in its
manifest as any other, and says in `shared.json` where it lies, relative to its own folder.
"""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from danlu.io.store import Checksum, Store

SHARED = "shared.json"


class StoredFile(NamedTuple):
    """A file of an artifact, which a later one may share."""

    location: str
    checksum: Checksum

    @property
    def store(self) -> Store:
        """A store in which the empty path is this file."""
        return Store(self.location)

    def seems_whole(self) -> bool:
        """Whether it is there at its size. To read it all would cost what sharing it saves."""
        return self.store.size("") == self.checksum.size


@dataclass(frozen=True)
class SharingStore(Store):
    """An artifact's folder, or one within it, in which shared files read as if they were there."""

    within: str = ""  # its path from the artifact's folder, with a closing slash

    def __truediv__(self, folder: str) -> "SharingStore":
        return SharingStore(f"{self.url}/{folder}", f"{self.within}{folder}/") if folder else self

    def locate(self, path: str) -> str:
        if link := _links(self._top).get(self.within + path):
            return follow(self._top, link)
        return super().locate(path)

    def names(self, folder: str = "") -> list[str]:
        shared = {path.partition("/")[0] for path in (self / folder).shared_paths()}
        return sorted({*super().names(folder), *shared})

    def walk(self) -> list[str]:
        return sorted({*super().walk(), *self.shared_paths()})

    def shared_paths(self) -> list[str]:
        skip = len(self.within)
        return [path[skip:] for path in _links(self._top) if path.startswith(self.within)]

    @property
    def _top(self) -> str:
        return self.url[: len(self.url) - len(self.within)]


def share(output: Store, files: Mapping[str, StoredFile]) -> Store:
    """Notes where a new artifact's shared files are. Returns its folder with them in it."""
    if not files:
        return output
    here = _absolute(output.url)
    links = {path: posixpath.relpath(_absolute(files[path].location), here) for path in files}
    output.write_json(SHARED, dict(sorted(links.items())))
    return SharingStore(output.url)


def follow(folder: str, link: str) -> str:
    """Resolves a link's leading `../`, which S3 would take for a name."""
    while link.startswith("../"):
        folder, link = folder.rpartition("/")[0], link[3:]
    return f"{folder}/{link}"


def _absolute(url: str) -> str:
    return f"/{url.removeprefix('/')}"


@lru_cache(maxsize=64)
def _links(url: str) -> dict[str, str]:
    """Safe to keep, since they are written once, before any `SharingStore` reads them."""
    try:
        return dict(Store(url).read_json(SHARED))
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError):
        return {}  # if that is damage, the shared files are missing, and `verify` says so
