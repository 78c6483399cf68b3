"""Locations: local paths, and any URL that fsspec reads.

A secret in a URL is written `${NAME}`, and is filled in only to open it.
"""

import io
import os
import re
import shutil
import string
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple, cast
from urllib.parse import quote, unquote

from danlu.errors import DanluError, InputError, RetryableError, is_retryable, suggest

# A chain may have links before the one with the path (a cache), and after it (an archive's place).
_URL = re.compile(r"((?:\w+::)*)([a-zA-Z][\w+.-]*://.*?)((?<!\[)::.*)?", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LOGIN = re.compile(r"(\w+)://([^/?]*)@")
_SECRET_NAME = re.compile(r"token|key|sig|secret|pass|pwd|auth|cred|session|ticket|jwt|code", re.I)
_OPAQUE_VALUE = re.compile(r"(?=.*\d)[\w%+=~-]{16,}")
_BUSY, _LOST = (408, 429, 500, 502, 503, 504), {"TransportError", "ServerDisconnectedError"}
_FRESH_SECONDS = 10  # for which a file system's listings, or an archive's index, are believed


_outage_limit = ContextVar[float | None]("outage_limit", default=None)


class Url(NamedTuple):
    """A location in three parts, of which only `path` changes from one file of it to another."""

    before: str
    path: str  # with its protocol
    after: str  # a query, or the rest of a chain

    @classmethod
    def of(cls, location: str) -> "Url":
        """Splits a location. A local path or an `s3://` URL is all `path`."""
        if not (match := is_foreign(location) and _URL.fullmatch(location)):
            return cls("", location, "")
        before, path, after = match.groups("")
        if path.startswith(("http://", "https://")):
            path, mark, query = path.partition("#")[0].partition("?")
            after = mark + query + after
        return cls(before, path, after)

    def at(self, path: str) -> str:
        return self.before + path + self.after

    @property
    def is_http(self) -> bool:
        return self.path.startswith(("http://", "https://"))


def is_url(location: str) -> bool:
    return bool(_URL.fullmatch(location))


def is_foreign(location: str) -> bool:
    """Tells whether it is neither local nor on S3, the two places where a workspace can be."""
    return is_url(location) and not location.startswith("s3://")


def path_of(location: str) -> str:
    """Returns the part of a location that ends in the file's name."""
    url = Url.of(location)
    return unquote(url.path) if url.is_http else url.path


def absolute(path: str, folder: Path) -> str:
    """Makes a path or a URL mean the same from any folder. One with a secret is a ValueError."""
    if path.startswith(("file://", "local://")):
        path = path.partition("://")[2].removeprefix("localhost")
        path = path if (folder / path).exists() else unquote(path)
    if not is_url(path):
        return os.path.normpath(folder / Path(path).expanduser())
    _require_no_secret(path)
    url = Url.of(path)
    links, chained, last = url.after.rpartition("::")
    after = links + chained + absolute(last, folder) if chained else url.after
    return url.before + re.sub(r"(?<=[^:/])/+$", "", url.path) + after


def _require_no_secret(url: str) -> None:
    """A location appears in manifests, logs and flow parameters. The error does not quote it."""
    bare = _VARIABLE.sub("", url)
    for protocol, login in _LOGIN.findall(bare):
        user, _, password = login.partition(":")
        if password or (user and protocol in ("s3", "http", "https") and ":" not in login):
            raise ValueError(
                "credentials belong in the environment, not in a URL; "
                "write `${NAME}` in their place, and set NAME"
            )
    for name, value in re.findall(r"[?&]([^=&?:/]*=)?([^&:]*)", bare.partition("http")[2]):
        if (value and _SECRET_NAME.search(name)) or _OPAQUE_VALUE.match(value):
            raise ValueError(
                "the URL's query may hold a secret, and those belong in the environment; "
                "write `?${NAME}`, and set NAME to the query"
            )


def resolve(url: str) -> tuple[Any, str]:
    """Returns a URL's file system, and its path there. Call it inside `explaining`."""
    parts = Url.of(_filled_in(url))
    if parts.is_http and not parts.before:
        return _web(), quote(parts.at(parts.path), safe=string.punctuation)
    protocol, _, path = parts.path.partition("://")
    if "::" in parts.after or protocol == "hf":  # an index or a listing serves many files
        period = int(time.monotonic() / _FRESH_SECONDS)
        fs = _shared(parts.at(f"{protocol}://"), threading.get_ident(), period)
        return fs, fs._strip_protocol(path)
    return _connect(parts.at(parts.path), use_listings_cache=False)


def forget_listings() -> None:
    _shared.cache_clear()


@lru_cache(maxsize=32)
def _shared(root: str, _thread: int, _period: int) -> Any:
    fs = _connect(root)[0]
    fs.invalidate_cache()
    return fs


def _connect(url: str, **options: Any) -> tuple[Any, str]:
    import fsspec

    for protocol in re.findall(r"(?:^|::)([\w+.-]+)://", url):
        if protocol not in (known := fsspec.available_protocols()) + list(fsspec.registry):
            raise InputError(f"{protocol}:// is no known protocol", fix=suggest(protocol, known))
    try:
        fs, path = fsspec.url_to_fs(url, **options)
    except ImportError as error:
        package = getattr(error.__cause__ or error, "name", None) or ""
        cause = f"this URL needs the package {package.partition('.')[0]}, which is missing: {error}"
        raise InputError(cause, fix="install it, on any Dask workers of your own too") from None
    return fs, path


@lru_cache(maxsize=1)
def _web() -> Any:
    import fsspec
    from aiohttp import ClientTimeout

    session = {"timeout": ClientTimeout(sock_connect=30, sock_read=300), "trust_env": True}
    return fsspec.filesystem(
        "http",
        block_size=0,  # in one request, since many servers serve no ranges
        encoded=True,  # a signature covers the URL as it is spelt
        simple_links=False,
        use_listings_cache=False,
        client_kwargs=session,
    )


def open_url(url: str, seekable: bool) -> IO[bytes]:
    with explaining(url):
        fs, path = resolve(url)
        stream: IO[bytes] = fs.open(path, "rb")
        if not (seekable and Url.of(url).is_http):
            return cast(IO[bytes], _Download(stream, url))
        with stream:
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return copy


class _Download(io.BufferedIOBase):
    """A file whose failures are explained whenever they come, which is seldom as it is opened."""

    def __init__(self, stream: IO[bytes], url: str) -> None:
        self._stream, self._url = stream, url

    def read(self, size: int | None = -1) -> bytes:
        with explaining(self._url):
            return self._stream.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with explaining(self._url):
            return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def close(self) -> None:
        self._stream.close()
        super().close()


def _filled_in(url: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            fix = "set it here, and for any Dask workers of your own"
            raise InputError(f"the environment variable {match[1]} is not set", fix=fix)
        in_login = url.startswith("http") and re.match(r"[^/?]*@", url[match.end() :])
        return quote(os.environ[match[1]], safe="") if in_login else os.environ[match[1]]

    return _VARIABLE.sub(value, url)


def _is_transient(error: BaseException) -> bool:
    """Recognises a busy server or a lost connection, in aiohttp's errors or the Hub's httpx's."""
    response = getattr(error, "response", None)
    status = getattr(error, "status", None) or getattr(response, "status_code", None)
    families = {family.__name__ for family in type(error).__mro__}
    return status in _BUSY or bool(families & _LOST) or is_retryable(error)


@contextmanager
def explaining(location: str, place: str = "") -> Iterator[None]:
    """Turns any failure to read a location into one of Danlu's errors.

    Libraries' errors share no base class, and quote the URL with its secrets.
    """
    try:
        yield
    except DanluError as error:
        if error.place:
            raise
        raise InputError(error.cause, place or location, error.fix) from None
    except Exception as error:
        root = error.__cause__ if isinstance(error, FileNotFoundError) else None
        told = str(root or error) or type(root or error).__name__
        for name in _VARIABLE.findall(location):
            told = told.replace(os.environ.get(name) or "\0", f"${{{name}}}")
        told = re.sub(r"(?<=://)[^/\s]*@|\?[^\s'\"]+", "", told).partition("\n")[0]
        kind = RetryableError if is_url(location) and _is_transient(root or error) else InputError
        fix = "check the address, the network and the permissions"
        raise kind(f"cannot read {location}: {told}", place, fix * is_url(location)) from None


def outage_seconds() -> float:
    """Says how long to keep retrying an S3 server that does not answer."""
    return _outage_limit.get() or float(os.environ.get("DANLU_S3_OUTAGE_SECONDS", 300))


@contextmanager
def fail_fast(seconds: float = 3) -> Iterator[None]:
    """Gives up on S3 early: a server that has never answered most likely has a wrong address."""
    token = _outage_limit.set(seconds)
    try:
        yield
    finally:
        _outage_limit.reset(token)
