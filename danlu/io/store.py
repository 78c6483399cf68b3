"""A folder of files, on a local disk or under an S3 prefix. Every write is all or nothing."""

import errno
import hashlib
import io
import json
import mmap
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from danlu.errors import DanluError, InputError
from danlu.io.locations import is_foreign, is_url, open_url

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Item = TypeVar("Item")
Result = TypeVar("Result")

_PARTIAL = ".partial"
_CONNECTIONS = 32


class Checksum(BaseModel):
    """The size and SHA-256 of a file."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    size: int
    sha256: str

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(size=len(data), sha256=hashlib.sha256(data).hexdigest())

    @classmethod
    def of_stream(cls, stream: IO[bytes]) -> Self:
        size, digest = 0, hashlib.sha256()
        while block := stream.read(1 << 22):
            size += len(block)
            digest.update(block)
        return cls(size=size, sha256=digest.hexdigest())


def filesystem(location: str) -> "AbstractFileSystem":
    if is_foreign(location):
        cause = f"{location.partition('://')[0]}:// is not supported here"
        raise InputError(cause, fix="use a local path or s3://")
    if is_url(location):
        from danlu.io.s3 import RetryingS3

        return RetryingS3(_CONNECTIONS)
    import fsspec  # a look-up in a local workspace does without it

    return fsspec.filesystem("file")


def open_location(location: str, seekable: bool = True) -> IO[bytes]:
    """Opens a local path or a URL for reading. To be seekable, a web server's file is copied."""
    if is_foreign(location):
        return open_url(location, seekable)
    stream: IO[bytes] = filesystem(location).open(location, "rb")
    return stream


@dataclass(frozen=True)
class Store:
    """A folder. Only its URL travels to workers, which find their own credentials."""

    url: str  # an absolute path, or s3://bucket/prefix

    def __truediv__(self, folder: str) -> "Store":
        return Store(self.locate(folder))

    @property
    def is_local(self) -> bool:
        return not is_url(self.url)

    @property
    def _fs(self) -> "AbstractFileSystem":
        return filesystem(self.url)

    def locate(self, path: str) -> str:
        return f"{self.url}/{path}" if path else self.url

    def exists(self, path: str) -> bool:
        return bool(self._fs.exists(self.locate(path)))

    def size(self, path: str) -> int | None:
        """Gives a file's size, or None if it is not there."""
        with suppress(FileNotFoundError):
            return int(self._fs.size(self.locate(path)))
        return None

    def names(self, folder: str = "") -> list[str]:
        """Lists the files and folders directly inside a folder, which need not exist."""
        try:
            location = self.locate(folder)
            paths = _listed(location) if self.is_local else self._fs.ls(location, detail=False)
        except FileNotFoundError:
            return []
        return sorted(
            path.rstrip("/").rpartition("/")[2] for path in paths if not path.endswith(_PARTIAL)
        )

    def numbers(self, folder: str = "") -> list[int]:
        """Lists the numbers of a folder's `1.json`, `2.json` and so on, ascending."""
        stems = (name.removesuffix(".json") for name in self.names(folder))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def walk(self) -> list[str]:
        """Lists every file at any depth, by its path from here."""
        paths = _local_files(self.url) if self.is_local else self._remote_files()
        return sorted(path for path in paths if not path.endswith(_PARTIAL))

    def sizes(self) -> dict[str, int]:
        """Gives the size of every file at any depth, even those that a crash left half written."""
        if not self.is_local:
            return self._remote_files()
        sizes = {}
        for path in _local_files(self.url):
            with suppress(FileNotFoundError):
                sizes[path] = Path(self.locate(path)).lstat().st_size
        return sizes

    def _remote_files(self) -> dict[str, int]:
        skip = len(self._fs._strip_protocol(self.url)) + 1
        found = self._fs.find(self.url, detail=True).items()
        # Some S3 servers list a folder that has been emptied as if it were a file.
        return {key[skip:]: info["size"] for key, info in found if key[skip:] and key[-1] != "/"}

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Maps small reads or writes over items: many at once where each waits for a server."""
        if self.is_local:
            return [function(item) for item in items]
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(function, items))

    def open(self, path: str) -> IO[bytes]:
        return open_location(self.locate(path))

    def open_sparsely(self, path: str) -> IO[bytes]:
        """Opens a large file of which a few parts will be read, so nothing is fetched ahead."""
        location = self.locate(path)
        if self.is_local:
            return Path(location).open("rb")
        stream: IO[bytes] = self._fs.open(location, "rb", cache_type="none")
        return stream

    def read(self, path: str) -> bytes:
        if self.is_local:
            with io.FileIO(self.locate(path)) as stream:  # a tenth of fsspec's cost for a record
                return stream.readall()
        return bytes(self._fs.cat_file(self.locate(path), max_concurrency=1))  # in one request

    def view(self, path: str) -> memoryview:
        """Reads a file, or maps it if it is local, so that only what is looked at is read."""
        if not self.is_local:
            return memoryview(self.read(path))
        with io.FileIO(self.locate(path)) as stream:
            return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Reads parts of files, each given as a path, a start and a stop; on S3, side by side."""
        if not ranges:
            return []
        paths, starts, stops = map(list, zip(*ranges, strict=True))
        return list(
            self._fs.cat_ranges([*map(self.locate, paths)], starts, stops, on_error="raise")
        )

    def read_json(self, path: str) -> Any:
        return json.loads(self.read(path))

    def checksum(self, path: str) -> Checksum:
        with self.open(path) as stream:
            return Checksum.of_stream(stream)

    def download(self, path: str, target: Path) -> None:
        with _staged(target) as partial:
            self._fs.get_file(self.locate(path), str(partial))
            partial.replace(target)

    def write(self, path: str, data: bytes) -> Checksum:
        if self.is_local:
            with _staged(Path(self.locate(path))) as partial:
                partial.write_bytes(data)
                partial.replace(self.locate(path))
        else:
            self._fs.pipe_file(self.locate(path), data)
        return Checksum.of(data)

    def write_json(self, path: str, value: Any) -> Checksum:
        return self.write(path, json.dumps(value, indent=1, ensure_ascii=False).encode())

    def upload(self, source: Path, path: str) -> Checksum:
        if self.is_local:
            Store(str(source.parent)).download(source.name, Path(self.locate(path)))
        else:
            self._fs.put_file(str(source), self.locate(path))
        with source.open("rb") as stream:
            return Checksum.of_stream(stream)

    def upload_folder(self, source: Path, folder: str = "") -> dict[str, Checksum]:
        prefix = f"{folder}/" if folder else ""
        names = Store(str(source)).walk()
        return {prefix + name: self.upload(source / name, prefix + name) for name in names}

    def copy_to(self, other: "Store") -> None:
        """Copies every file within one workspace. S3 does it without sending them here."""
        for path in self.walk():
            if self.is_local:
                self.download(path, Path(other.locate(path)))
            else:
                self._fs.cp_file(self.locate(path), other.locate(path))

    def create(self, path: str, data: bytes) -> bool:
        """Writes a file unless it exists. Of any number of racers, exactly one gets True."""
        assert data, "S3 servers let an empty body overwrite an object"
        if self.is_local:
            return _create_local(Path(self.locate(path)), data)
        self.require_create_only()
        return bool(self._fs.create(self.locate(path), data))

    def require_create_only(self) -> None:
        """Refuses a server on which `create` would overwrite. A process asks a bucket once."""
        if not self.is_local:
            self._fs.require_create_only(self.locate(uuid.uuid4().hex + _PARTIAL))

    def flush(self) -> None:
        """Makes every file outlast a power cut, as one written to S3 does already."""
        for path in self.walk() if self.is_local else ():
            with Path(self.locate(path)).open("rb") as stream:
                os.fsync(stream.fileno())

    def remove(self, path: str = "") -> None:
        """Removes a file or a whole folder, if it is there."""
        location = self.locate(path)
        with suppress(FileNotFoundError):
            if not self.is_local:
                # By exact key: `rm` would read brackets in a name as a pattern.
                self.each(self._fs.rm_file, self._fs.find(location))
            elif Path(location).is_dir():
                shutil.rmtree(location)
            else:
                Path(location).unlink()


def _listed(location: str) -> list[str]:
    try:
        with os.scandir(location) as entries:
            return [entry.name for entry in entries]
    except NotADirectoryError:
        return []


def _local_files(folder: str, prefix: str = "") -> Iterator[str]:
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _local_files(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Makes a local folder, and explains it if its disk turns out to be full."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        fix = "make room there (`danlu gc` frees a workspace's), then run again to go on"
        raise DanluError(f"the disk is full on {os.uname().nodename}", str(folder), fix) from error


@contextmanager
def _staged(target: Path) -> Iterator[Path]:
    partial = target.with_name(uuid.uuid4().hex + _PARTIAL)
    try:
        with writing_in(target.parent):
            yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


def _create_local(target: Path, data: bytes) -> bool:
    # A hard link appears whole or not at all; `open("x")` would show an empty file first.
    with _staged(target) as partial:
        with partial.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        try:
            os.link(partial, target)
        except FileExistsError:  # which NFS also says of a link that it made and then repeated
            return partial.stat().st_nlink > 1
    return True
