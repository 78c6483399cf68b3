"""Local copies of a remote workspace's files, shared by a node's processes and bounded in size."""

import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from danlu.errors import DanluError
from danlu.io.store import Checksum, Store, writing_in
from danlu.storage import layout
from danlu.storage.records import digest_of

_DEFAULT_GIGABYTES = 20
_AFTER_EVICTION = 0.9  # of the limit, so that one scan of the copies makes room for many
# Another process may be about to open what it has just fetched.
_PROTECTED_SECONDS = 5
_RECHECK_SECONDS = 1  # files that are opened together share one look for purges

_last_checked: dict[Store, float] = {}


def cache_folder() -> Path:
    """Where this node keeps what can be fetched or made again."""
    if chosen := os.environ.get("DANLU_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "danlu"


def local_file(store: Store, path: str, checksum: Checksum) -> Path:
    """Returns a local path to a file, fetched if need be. Open it before it can be evicted."""
    if store.is_local:
        return Path(store.locate(path))
    workspace = _workspace_of(store)
    if time.monotonic() >= _last_checked.get(workspace, -_RECHECK_SECONDS) + _RECHECK_SECONDS:
        drop_if_purged(workspace)
        _last_checked[workspace] = time.monotonic()
    copy = _folder("files") / f"{checksum.sha256}.{digest_of(workspace.url)}"
    if not _touch(copy):
        with _download_folder(checksum.sha256[:2]) as private:
            if not _touch(copy):  # unless whoever held the lock has fetched it
                _fetch(store, path, checksum, private / "file", copy)
    return copy


@contextmanager
def local_folder(store: Store, files: Mapping[str, Checksum], folder: str) -> Iterator[Path]:
    """Presents one folder of an artifact as a local one, for libraries that want a path."""
    wanted = {path: file for path, file in files.items() if path.startswith(f"{folder}/")}
    if store.is_local and all(store.locate(path) == f"{store.url}/{path}" for path in wanted):
        yield Path(store.locate(folder))
        return
    with tempfile.TemporaryDirectory(dir=_folder("")) as private:
        for path, checksum in wanted.items():
            link, file = Path(private, path), local_file(store, path, checksum)
            link.parent.mkdir(parents=True, exist_ok=True)
            # A copy must outlast its eviction. A local workspace may be on another disk.
            link.symlink_to(file) if store.is_local else link.hardlink_to(file)
        yield Path(private, folder)


def drop_if_purged(workspace: Store) -> None:
    """Drops every copy from a workspace that has had a purge since this node last looked.

    Every one, since a copy may be of a shard that `gc` removed before the purge could edit it.
    """
    _last_checked.pop(workspace, None)
    key, purges = digest_of(workspace.url), " ".join(workspace.names(layout.PURGES))
    with _locked(f"purges-{key}") as seen:
        if seen.read_text() == purges:
            return
        for abandoned in list(_folder("downloads").iterdir()):
            with _download_folder(abandoned.name):
                pass
        for entry in list(_folder("files").iterdir()):
            if entry.suffix in (f".{key}", ""):  # release 0.1 did not say whose a copy is
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)
        seen.write_text(purges)


@cache
def _workspace_of(store: Store) -> Store:
    """The workspace that a folder lies in, or else the folder."""
    for top in reversed(list(re.finditer("(?<!/)/(?=(data|cache|work)/)", f"{store.url}/"))):
        with suppress(PermissionError):
            if (above := Store(store.url[: top.start()])).exists(layout.MARKER):
                return above
    return store


def _touch(copy: Path) -> bool:
    """Marks a copy as used, if it is there."""
    try:
        os.utime(copy)
    except FileNotFoundError:
        return False
    return True


def _fetch(store: Store, path: str, checksum: Checksum, download: Path, copy: Path) -> None:
    with _locked("bytes") as tally:
        _make_room(tally, checksum.size)
    store.download(path, download)
    if Store(str(download.parent)).checksum(download.name) != checksum:
        raise DanluError("a file does not match its checksum", store.locate(path))
    with _locked("bytes") as tally:
        tally.write_text(str(_make_room(tally, checksum.size) + checksum.size))
        download.replace(copy)
    _touch(copy)


def _make_room(tally: Path, size: int) -> int:
    """Returns the bytes that are held. The tally may be too high, which only hastens a scan."""
    limit = float(os.environ.get("DANLU_CACHE_GB", _DEFAULT_GIGABYTES)) * 1e9
    if (held := tally.read_text()).isdecimal() and int(held) + size <= limit:
        return int(held)
    tally.write_text(str(remaining := _evict(limit * _AFTER_EVICTION - size)))
    return remaining


def _evict(room: float) -> int:
    """Removes the least recently used copies until the rest fit. Open maps stay readable."""
    copies = []
    for copy in _folder("files").iterdir():
        with suppress(FileNotFoundError):
            if copy.is_file():
                copies.append((copy.stat().st_mtime, copy.stat().st_size, copy))
    held = sum(size for _, size, _ in copies)
    for used, size, copy in sorted(copies):
        if held <= room or time.time() - used < _PROTECTED_SECONDS:
            break
        copy.unlink(missing_ok=True)
        held -= size
    return held


@contextmanager
def _download_folder(name: str) -> Iterator[Path]:
    """Holds a folder for one process at a time, and clears what a killed one left in it."""
    with _locked(name):
        folder = _folder(f"downloads/{name}")
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(name: str) -> Iterator[Path]:
    """Locks a small file against other processes and threads. A crash unlocks it."""
    path = cache_folder() / "locks" / name
    with writing_in(path.parent), path.open("a") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield path


def _folder(name: str) -> Path:
    with writing_in(folder := cache_folder() / name):
        return folder
