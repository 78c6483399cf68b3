"""S3 as a workspace needs it: with retries, whole listings and create-only writes that hold."""

import asyncio
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from botocore.exceptions import IncompleteReadError
from s3fs import S3FileSystem

from danlu.errors import InputError, RetryableError, is_retryable
from danlu.io.locations import outage_seconds

Result = TypeVar("Result")
Response = dict[str, Any]  # as botocore gives it
Call = Callable[..., Awaitable[Response]]

_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_RETRYABLE_CODES = (
    "RequestTimeout",  # 400, as is the next: a body that stalled or broke off on its way there
    "IncompleteBody",
    "OperationAborted",  # 409, as is the next: another write to the key is under way
    "ConditionalRequestConflict",
)
_LONGEST_PAUSE = 5
_BLOCK = 1 << 20
_LONG_PAGE = 100  # names; servers' limits are higher, so a shorter last page was not cut by one


class RetryingS3(S3FileSystem):
    """Waits out an outage, which s3fs alone gives up on within seconds."""

    retries = 2  # s3fs's own, which also cover a garbled response

    def __init__(self, connections: int) -> None:
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": connections}
        # A cached listing would hide what other processes have written.
        super().__init__(use_listings_cache=False, config_kwargs=config)
        self._trusted_buckets: set[str] = set()

    def create(self, location: str, data: bytes) -> bool:
        """Writes an object unless it exists, and tells whether this call wrote it.

        If the response to a write is lost, the repeat is refused as a rival's would be. A rival may
        write the same bytes, so the object is marked with a token of this call's.
        """
        token, (bucket, key, _) = uuid.uuid4().hex, self.split_path(location)
        while not self._put_if_absent(location, data, Metadata={"writer": token}):
            with suppress(FileNotFoundError):  # removed since, so the name is free again
                found = self.call_s3("head_object", Bucket=bucket, Key=key)
                return token in found["Metadata"].values()
            time.sleep(0.1)
        return True

    def require_create_only(self, probe: str) -> None:
        """Refuses a server that would overwrite. `probe` is a free location to try that on."""
        if (bucket := self.split_path(probe)[0]) in self._trusted_buckets:
            return
        try:
            overwrites = self._put_if_absent(probe, b"1") and self._put_if_absent(probe, b"2")
        except OSError as error:
            if _code(error) != "NotImplemented":
                raise
            overwrites = True
        self.rm_file(probe)
        if overwrites:
            raise InputError(
                "this server does not honour If-None-Match, so one record could replace another",
                probe.rpartition("/")[0],
                "keep the workspace in a folder, or on a server that does, as AWS and SeaweedFS do",
            )
        self._trusted_buckets.add(bucket)

    def _put_if_absent(self, location: str, data: bytes, **headers: Any) -> bool:
        try:
            self.pipe_file(location, data, mode="create", **headers)
        except OSError as error:
            if _code(error) != "PreconditionFailed":
                raise
            return False
        return True

    async def _call_s3(self, method: str, *given: Any, **request: Any) -> Any:
        call, place = partial(super()._call_s3, method, *given), f"s3://{request.get('Bucket', '')}"
        response = await _retrying(partial(call, **request), place)
        if method == "get_object":
            response["Body"] = _ResumingBody(call, request, response)
        return response

    async def _pipe_file(self, *given: Any, **named: Any) -> Any:
        return await _upload(partial(super()._pipe_file, *given, **named))

    async def _put_file(self, *given: Any, **named: Any) -> Any:
        return await _upload(partial(super()._put_file, *given, **named))

    async def _cp_file(self, *given: Any, **named: Any) -> Any:
        return await _upload(partial(super()._cp_file, *given, **named))

    async def _list_pages(self, method: str, **request: Any) -> AsyncIterator[Response]:
        """Lists a folder, and refuses a listing that is cut short or goes in circles.

        A name that another process has just written or removed is missed only once.
        """
        missed_before: set[str] = set()
        while True:
            pages, listed, expected = [], set[str](), set[str]()
            async for page in super()._list_pages(method, **request):
                pages.append(page)
                names = [*chain(*_files_and_folders(page))]
                if len(listed.intersection(names)) > 1:  # one folder may span two pages
                    raise _broken_listing(request, "goes back over the same files")
                listed.update(names)
                if names and (page.get("IsTruncated") or len(names) >= _LONG_PAGE):
                    expected.update(await self._names_after(page, request))
            missed = expected - listed
            if not missed or (missed_before and missed_before <= listed):
                break
            if lost := missed & missed_before:
                raise _broken_listing(request, f"is cut short: it leaves out {min(lost)}")
            missed_before = missed
        for page in pages:
            yield page

    async def _names_after(self, page: Response, request: dict[str, Any]) -> list[str]:
        """Asks what follows a page by name, since the server's own token may lead elsewhere."""
        last = max(names[-1] for names in _files_and_folders(page) if names)
        try:
            after = request | {"StartAfter": last, "MaxKeys": 10}
            files, folders = _files_and_folders(await self._call_s3("list_objects_v2", **after))
        except OSError as error:
            if _code(error) != "NotImplemented":
                raise
            return []
        return [key for key in files if key[-1] != "/"] + folders  # not an emptied folder's marker


class _ResumingBody:
    """The body of a GET, which goes on from where its connection broke."""

    def __init__(self, get: Call, request: dict[str, Any], response: Response) -> None:
        self._get, self._request, self._stream = get, request, response["Body"]
        self._place = f"s3://{request['Bucket']}/{request['Key']}"
        self._etag, self._size = response.get("ETag"), response.get("ContentLength", 0)
        span = re.match(r"bytes (\d+)-(\d+)", response.get("ContentRange", ""))
        self._first, self._last = (int(span[1]), span[2]) if span else (0, "")
        self._received, self._is_broken = 0, False

    async def read(self, size: int | None = None) -> bytes:
        if size is not None or self._size <= _BLOCK:
            return await _retrying(partial(self._read, size), self._place)
        blocks = []
        while block := await self.read(_BLOCK):
            blocks.append(block)
        return b"".join(blocks)

    def close(self) -> None:
        self._stream.close()

    async def _read(self, size: int | None) -> bytes:
        if self._is_broken:
            await self._reopen()
        self._is_broken = True
        data: bytes = await self._stream.read(size)
        self._received, self._is_broken = self._received + len(data), False
        return data

    async def _reopen(self) -> None:
        self.close()
        rest = {"Range": f"bytes={self._first + self._received}-{self._last}"}
        response = await self._get(**self._request | (rest if self._received else {}))
        self._stream = response["Body"]
        if self._received and (
            response.get("ETag") != self._etag or "ContentRange" not in response
        ):
            self.close()
            raise RetryableError("a file changed while it was being read", self._place, "run again")
        self._etag = response.get("ETag")


async def _retrying(attempt: Callable[[], Awaitable[Result]], place: str) -> Result:
    started, pause = time.monotonic(), 0.1
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not _is_transient(error):
                raise
            if (waited := time.monotonic() - started) >= outage_seconds():
                cause = f"S3 has not answered for {waited:.0f} s: {error}"
                fix = "check the server and AWS_ENDPOINT_URL, then run again"
                raise RetryableError(cause, place, fix) from error
        await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))


async def _upload(send: Callable[[], Awaitable[Result]]) -> Result:
    """Repeats a multipart upload whose last response was lost, so that its retry found none."""
    try:
        return await send()
    except OSError as error:
        if _code(error) != "NoSuchUpload":
            raise
    return await send()


def _is_transient(error: Exception) -> bool:
    if status := _error_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode"):
        return status in _RETRYABLE_STATUSES or _code(error) in _RETRYABLE_CODES
    if isinstance(error, RetryableError):  # for the whole read to be tried again, not this call
        return False
    return isinstance(error, IncompleteReadError) or is_retryable(error)


def _error_response(error: Exception) -> Response:
    """Returns what the server said, which s3fs leaves on the cause of its OSError."""
    response = getattr(error.__cause__, "response", None)
    return response if isinstance(response, dict) else {}


def _code(error: Exception) -> str:
    return str(_error_response(error).get("Error", {}).get("Code"))


def _files_and_folders(page: Response) -> tuple[list[str], list[str]]:
    return (
        [each["Key"] for each in page.get("Contents", ())],
        [each["Prefix"] for each in page.get("CommonPrefixes", ())],
    )


def _broken_listing(request: dict[str, Any], fault: str) -> InputError:
    place = f"s3://{request['Bucket']}/{request['Prefix']}"
    return InputError(f"the server's listing of this folder {fault}", place, "upgrade the server")
