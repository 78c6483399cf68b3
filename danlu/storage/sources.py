"""Files from outside the workspace: finding them, and knowing their content."""

import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from danlu.errors import DanluError, InputError, suggest
from danlu.io.locations import (
    Url,
    explaining,
    forget_listings,
    is_foreign,
    is_url,
    path_of,
    resolve,
)
from danlu.io.store import Checksum, filesystem, open_location
from danlu.storage.layout import MARKER
from danlu.storage.records import SourceFile, digest_of
from danlu.storage.registry import Registry

_GLOB = re.compile(r"[*?\[]")
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
# A file written this recently could change again without its times showing it.
_SETTLING_SECONDS = 2
_CLOCK_SKEW_SECONDS = 60
_AT_ONCE = 500  # files in the pool's queue, where each takes kilobytes
_CONTENT_TAGS = ("ETag", "etag", "blob_id", "sha", "md5Hash", "CRC")  # in each store's own word
_SHA256 = "sha256:"
_OWN_LINK = re.compile(r"(?:\./)?([^/?#:]+)/?")

Info = dict[str, Any]  # as fsspec describes a file


@dataclass(frozen=True, slots=True)
class FoundFile:
    """A file that a source's path names, before it is checksummed."""

    name: str
    location: str
    size: int
    stamp: str | None  # changes whenever the content may have


def find_files(path: str, place: str) -> list[FoundFile]:
    """Lists the files that an absolute file, folder or glob names. `place` is its recipe key."""
    forget_listings()
    with explaining(path, place):
        if not (files := _search(Url.of(path))):
            raise _nothing_found(Url.of(path), place)
    return files


def _search(url: Url) -> list[FoundFile]:
    if (info := _info(location := url.at(url.path))) and info["type"] != "directory":
        return [_found(path_of(location).rpartition("/")[2], location, info)]
    root, pattern = _split_at_existing_folder(url)
    if (pattern and not _GLOB.search(pattern)) or not (pattern or info):
        return []
    parts = pattern.split("/") if pattern else []
    return sorted(_walk(root, "", parts, {os.path.realpath(root.path)}), key=lambda f: f.name)


def _walk(folder: Url, prefix: str, parts: list[str], above: set[str]) -> Iterator[FoundFile]:
    """The files that match the pattern's parts, and all that is in the folders that do."""
    entries = _listing(folder)
    if prefix and MARKER in entries:  # a workspace inside a source is not part of it
        return
    for spelling, info in entries.items():
        name = unquote(spelling) if folder.is_http else spelling
        if name.startswith((".", "~$")) or name in _LITTER:
            continue
        path = folder.path + "/" * (not folder.path.endswith("/")) + spelling
        rests = _rests_after(parts, name)
        is_folder = info["type"] == "directory" or (info.get("islink") and Path(path).is_dir())
        if not is_folder:
            # A recipe beside its text must not make the corpus change with every edit.
            if [] in rests and (parts or not name.endswith((".yaml", ".yml"))):
                yield _found(prefix + name, folder.at(path), None if folder.is_http else info)
        elif rests and (real := os.path.realpath(path)) not in above:  # not a link to itself
            inner = folder._replace(path=path)
            found = (f for r in rests for f in _walk(inner, f"{prefix}{name}/", r, above | {real}))
            yield from dict.fromkeys(found)


def _reach(location: str) -> tuple[Any, str]:
    return resolve(location) if is_foreign(location) else (filesystem(location), location)


def _info(location: str) -> Info | None:
    fs, path = _reach(location)
    try:
        info: Info = fs.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        # For the web, fsspec says this of any failure.
        if Url.of(location).is_http and getattr(error.__cause__, "status", None) != 404:
            raise
        return None
    is_index = info.get("mimetype") == "text/html" and urlsplit(info["url"]).path[-1:] in "/"
    return info | {"type": "directory"} if is_index else info


def _listing(folder: Url) -> dict[str, Info]:
    fs, path = _reach(folder.at(folder.path + "/" * folder.is_http))
    entries = fs.ls(path, detail=True)
    if folder.is_http:  # the links of its index page, of which only some are to its own files
        links = ((_OWN_LINK.fullmatch(each["name"].removeprefix(path)), each) for each in entries)
        return {link[1]: info for link, info in links if link}
    return {
        info["name"].rstrip("/").rpartition("/")[2]: info
        for info in entries
        if info["type"] != "file" or not info["name"].endswith("/")
    }


def _rests_after(parts: list[str], name: str) -> list[list[str]]:
    """What is left of a pattern once a name has matched its start; `**` can match in two ways."""
    if not parts:
        return [[]]
    if parts[0] == "**":
        return [parts, *_rests_after(parts[1:], name)] if parts[1:] else [[]]
    return [parts[1:]] if fnmatchcase(name, parts[0]) else []


def _split_at_existing_folder(url: Url) -> tuple[Url, str]:
    # What exists is taken literally, so a folder called `[2024] news` is not read as a pattern.
    top = "".join(url.path.partition("://")[:2]) if is_url(url.path) else "/"
    whole = root = url.path.removeprefix(top)
    while root and (_info(url.at(top + root)) or {}).get("type") != "directory":
        if is_url(top) and not _GLOB.search(root) and (is_foreign(top) or "/" not in root):
            break  # what lies above a bucket or a repository may not be listed
        root = root.rpartition("/")[0]
    return url._replace(path=top + root), whole[len(root) :].removeprefix("/")


def _found(name: str, location: str, info: Info | None = None) -> FoundFile:
    if is_url(location):
        if not (info := info or _info(location)):
            raise InputError("this file is listed, but is not there", location, "restore it")
        return FoundFile(name, location, info["size"] or 0, _remote_stamp(location, info))
    if not Path(location).exists():
        raise InputError("this link points to nothing", location, "remove it, or restore its file")
    status = Path(location).stat()
    settled = time.time() - status.st_ctime > _SETTLING_SECONDS
    # ctime too, since an editor or `touch` can put mtime back.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}" if settled else None
    return FoundFile("/".join(map(_readable, name.split("/"))), location, status.st_size, stamp)


def _remote_stamp(location: str, info: Info) -> str | None:
    """Returns None where nothing that the store says would surely change with the content."""
    if not is_foreign(location):
        return info.get("ETag")
    if lfs := info.get("lfs"):  # the Hub's large files, which then need no download to be known
        return _SHA256 + str(lfs["sha256"])
    modified = None if "::" in location else info.get("Last-Modified") or info.get("mtime")
    if modified and "Last-Modified" in info:
        modified = parsedate_to_datetime(modified)
    modified = modified.timestamp() if isinstance(modified, datetime) else modified
    if not isinstance(modified, int | float):
        modified = None
    elif time.time() - modified < _SETTLING_SECONDS + _CLOCK_SKEW_SECONDS:
        return None  # many servers make their ETags of the time, too
    tags = [info[key] for key in _CONTENT_TAGS if info.get(key) and str(info[key])[:2] != "W/"]
    return str([info["size"], modified, *tags]) if info["size"] and (tags or modified) else None


def _readable(name: str) -> str:
    """Decodes a file's name. A zip made on Chinese Windows unpacks to names that are not UTF-8."""
    try:
        return os.fsencode(name).decode()
    except UnicodeDecodeError:
        return os.fsencode(name).decode("gb18030", errors="backslashreplace")


def _nothing_found(url: Url, place: str) -> InputError:
    (folder, rest), path = _split_at_existing_folder(url), url.at(url.path)
    if not _info(root := folder.at(folder.path)):
        return InputError(f"{root} does not exist", place, "check it, and your right to read it")
    if not rest:
        return InputError(f"the folder {path} holds no files", place, "point it at your text")
    present = sorted(_listing(folder))
    if _GLOB.search(rest):
        listing = ", ".join(present[:6]) + (", …" if len(present) > 6 else "")
        return InputError(f"no file matches {path}", place, f"{root} holds {listing or 'nothing'}")
    near = suggest(rest.partition("/")[0], present)
    fix = near if near.endswith("?") else "relative paths start at the recipe's folder"
    return InputError(f"{path} does not exist", place, fix)


def require_unchanged(file: SourceFile) -> None:
    """Refuses a file that has changed. Call it after reading, and before storing the results."""
    with explaining(file.location):
        is_same = file.stamp and _found(file.name, file.location).stamp == file.stamp
    if not is_same and _checksum(file.location).sha256 != file.sha256:
        fix = "run again once it is no longer being written"
        raise DanluError("a file changed during the run", file.location, fix)


def _checksum(location: str, place: str = "") -> Checksum:
    with explaining(location, place), open_location(location, seekable=False) as stream:
        return Checksum.of_stream(stream)


class ChecksumMemo:
    """Checksums of source files, remembered so that an unchanged file is not read again."""

    def __init__(self, registry: Registry, name: str) -> None:
        self._store, self._path = registry.store, f"cache/checksums/{name}.json"
        try:
            self._known: dict[str, list[str]] = self._store.read_json(self._path)
        except (FileNotFoundError, ValueError):
            self._known = {}
        self._changed = False

    def source_files(
        self, path: str, place: str, choose: Callable[[list[str]], list[str]] = list
    ) -> list[SourceFile]:
        """Finds and checksums a source's files. Of the names found, `choose` picks those wanted."""
        found = {file.name: file for file in find_files(path, place)}
        chosen = [found[name] for name in choose([*found])]
        files: list[SourceFile] = []
        with ThreadPoolExecutor(8) as pool:
            for start in range(0, len(chosen), _AT_ONCE):
                some = chosen[start : start + _AT_ONCE]
                # Threads only slow down what neither waits for a server nor hashes for long.
                is_light = not is_url(path) and sum(file.size for file in some) < 1 << 24
                files += (map if is_light else pool.map)(partial(self._identify, place=place), some)
        return files

    def _identify(self, file: FoundFile, place: str) -> SourceFile:
        key = digest_of(file.location)
        size, (stamp, sha256) = file.size, self._known.get(key, (None, ""))
        if file.stamp and file.stamp.startswith(_SHA256):
            sha256 = file.stamp.removeprefix(_SHA256)
        elif file.stamp is None or stamp != file.stamp:
            found = _checksum(file.location, place)
            size, sha256 = found.size, found.sha256
            if file.stamp is not None:
                self._known[key], self._changed = [file.stamp, sha256], True
        return SourceFile(
            name=file.name, location=file.location, size=size, stamp=file.stamp, sha256=sha256
        )

    def save(self) -> None:
        if self._changed:
            self._store.write(self._path, orjson.dumps(self._known))
            self._changed = False
