"""Follows links to their pages, as far as robots.txt and the recipe allow."""

import asyncio
import re
import socket
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any
from urllib.parse import quote

import aiohttp
from protego import Protego
from yarl import URL

from danlu.recipe.sources import Fetch
from danlu.text.urls import host_of
from tasks.corpus.reddit.selection import LinkReason, Refusal

# Both from RFC 9309.
_ROBOTS_BYTES = 512_000
_ROBOTS_REDIRECTS = 5

_FIRST_BACKOFF_SECONDS = 1.0
_CHUNK_BYTES = 65_536
_RAW_BYTE = re.compile("[\udc80-\udcff]")  # how aiohttp hands on a header that is not UTF-8
_TEXT_TYPES = ("text/html", "application/xhtml+xml", "text/plain")
_NAT64 = IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class Response:
    url: URL
    status: int
    content_type: str = ""
    location: str = ""
    body: bytes = b""  # decompressed, and read only if it is text with a status of 200
    cut_short: bool = False

    @property
    def is_text(self) -> bool:
        return not self.content_type or self.content_type.lower().startswith(_TEXT_TYPES)

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and bool(self.location)

    @property
    def is_transient(self) -> bool:
        return self.status == 429 or self.status >= 500


@dataclass(frozen=True)
class Visit:
    link: str
    responses: list[Response]  # any redirects and then the page; none if it was refused
    refusal: Refusal | None = None


class _FetchError(Exception):
    def __init__(self, reason: LinkReason, note: str) -> None:
        super().__init__(reason, note)
        self.reason, self.note = reason, note


def fetch_all(
    links: Iterable[str],
    settings: Fetch,
    excluded: Callable[[str], Refusal | None],
    on_visit: Callable[[Visit], None],
) -> None:
    """Visits each link, many hosts at once. `excluded` is asked about the target of a redirect."""
    by_host: dict[str, list[str]] = defaultdict(list)
    for link in links:
        by_host[host_of(link)].append(link)

    async def visit_in_turn(fetcher: _Fetcher, links: list[str]) -> None:
        for link in links:
            on_visit(await fetcher.visit(link))

    async def crawl() -> None:
        # Names are resolved on threads, and waiting for one would count towards the timeout.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(settings.connections))
        async with _open_client(settings) as client:
            fetcher = _Fetcher(client, settings, excluded)
            await asyncio.gather(*(visit_in_turn(fetcher, links) for links in by_host.values()))

    asyncio.run(crawl())


class _Fetcher:
    def __init__(
        self, client: "_Client", settings: Fetch, excluded: Callable[[str], Refusal | None]
    ) -> None:
        self._client, self._settings, self._excluded = client, settings, excluded
        self._robot_name = re.split(r"[/ ]", settings.user_agent)[0]
        self._robots: dict[URL, asyncio.Task[Protego]] = {}

    async def visit(self, link: str) -> Visit:
        try:
            return Visit(link, await self._follow(link))
        except _FetchError as error:
            return Visit(link, [], (error.reason, error.note))

    async def _follow(self, link: str) -> list[Response]:
        url, responses = _resolve(link), []
        for _ in range(self._settings.max_redirects + 1):
            await self._ask_robots(url)
            responses.append(response := await self._client.get(url, self._settings.max_bytes))
            if not response.is_redirect:
                _require_page(response)
                return responses
            url = _resolve(response.location, url)
            if refusal := self._excluded(str(url)):
                raise _FetchError(refusal[0], f"it redirects to {url}")
        raise _FetchError(
            LinkReason.TOO_MANY_REDIRECTS, f"more than {self._settings.max_redirects}"
        )

    async def _ask_robots(self, url: URL) -> None:
        site = url.origin()
        if site not in self._robots:
            self._robots[site] = asyncio.create_task(self._read_robots(site))
        if not (await self._robots[site]).can_fetch(str(url), self._robot_name):
            raise _FetchError(LinkReason.ROBOTS, f"{site}/robots.txt disallows it")

    async def _read_robots(self, site: URL) -> Protego:
        """A missing file allows everything, and one that cannot be had allows nothing."""
        url = site / "robots.txt"
        for _ in range(_ROBOTS_REDIRECTS + 1):
            response = await self._client.get(url, _ROBOTS_BYTES, any_type=True)
            if not response.is_redirect:
                break
            url = _resolve(response.location, url)
        if response.is_transient:
            raise _FetchError(
                LinkReason.ROBOTS, f"{site}/robots.txt answers HTTP {response.status}"
            )
        robots = Protego.parse(response.body.decode("utf-8-sig", "replace"))
        self._client.slow_down(site, robots.crawl_delay(self._robot_name) or 0.0)
        return robots


def _resolve(address: str, base: URL | None = None) -> URL:
    """Returns a web address, without the credentials and fragment that are not ours to send."""
    try:
        url = base.join(URL(address)) if base else URL(address)
        if url.scheme in ("http", "https") and url.host:
            return url.with_user(None).with_fragment(None)
    except ValueError:
        pass
    raise _FetchError(LinkReason.BAD_URL, f"{address!r:.200} is not a web address")


def _require_page(response: Response) -> None:
    if response.status != 200:
        raise _FetchError(LinkReason.HTTP_ERROR, f"HTTP {response.status}")
    if not response.is_text:
        raise _FetchError(LinkReason.NOT_TEXT, f"its type is {response.content_type!r:.80}")
    if response.cut_short:
        raise _FetchError(LinkReason.TOO_LARGE, f"more than {len(response.body):,} bytes")


# Single requests: paced by host, bounded in size and time, and retried


@dataclass
class _Host:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_answer: float = float("-inf")  # on the monotonic clock
    crawl_delay: float = 0.0
    pause: float = 0.0  # asked for by its last answer


class _Client:
    def __init__(self, session: aiohttp.ClientSession, settings: Fetch) -> None:
        self._session, self._settings = session, settings
        self._connections = asyncio.Semaphore(settings.connections)
        self._hosts: dict[str, _Host] = defaultdict(_Host)

    def slow_down(self, url: URL, crawl_delay: float) -> None:
        host = self._host(url)
        host.crawl_delay = max(host.crawl_delay, crawl_delay)

    async def get(self, url: URL, max_bytes: int, any_type: bool = False) -> Response:
        """Gets one address and follows no redirect. Raises _FetchError if no answer can be had."""
        host = self._host(url)
        async with host.turn:
            for tried in range(self._settings.retries):
                try:
                    response = await self._request(host, url, max_bytes, any_type)
                    if not response.is_transient:
                        return response
                except _FetchError as error:
                    if error.reason not in (LinkReason.TIMEOUT, LinkReason.UNREACHABLE):
                        raise
                backoff = min(_FIRST_BACKOFF_SECONDS * 2**tried, self._settings.max_wait)
                host.pause = host.pause or backoff
            return await self._request(host, url, max_bytes, any_type)

    def _host(self, url: URL) -> _Host:
        return self._hosts[(url.raw_host or "").removeprefix("www.")]

    async def _wait_for(self, host: _Host) -> None:
        asked, waited = max(host.crawl_delay, host.pause), time.monotonic() - host.last_answer
        if asked - waited > self._settings.max_wait:
            raise _FetchError(
                LinkReason.HOST_BUSY, f"its host asks for a wait of {asked:.0f} seconds"
            )
        await asyncio.sleep(max(asked, self._settings.delay) - waited)
        host.pause = 0.0

    async def _request(self, host: _Host, url: URL, max_bytes: int, any_type: bool) -> Response:
        await self._wait_for(host)
        try:
            async with (
                self._connections,
                asyncio.timeout(self._settings.timeout),
                self._session.get(url, allow_redirects=False) as answer,
            ):
                host.pause = seconds_asked(answer.headers.get("Retry-After", ""))
                return await _read(url, answer, max_bytes, any_type)
        except TimeoutError:
            note = f"no whole answer in {self._settings.timeout:g} seconds"
            raise _FetchError(LinkReason.TIMEOUT, note) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(cause := getattr(error, "os_error", None), _PrivateAddressError):
                note = f"{cause}; `fetch.allow_private` permits that"
                raise _FetchError(LinkReason.PRIVATE_ADDRESS, note) from None
            raise _FetchError(
                LinkReason.UNREACHABLE, f"{type(error).__name__}: {str(error)!a:.200}"
            ) from None
        finally:
            host.last_answer = time.monotonic()


async def _read(
    url: URL, answer: aiohttp.ClientResponse, max_bytes: int, any_type: bool
) -> Response:
    content_type, location = (answer.headers.get(name, "") for name in ("Content-Type", "Location"))
    location = _RAW_BYTE.sub(lambda byte: quote(byte[0], errors="surrogateescape"), location)
    head = Response(url, answer.status, content_type, location)
    if answer.status != 200 or not (any_type or head.is_text):
        return head
    body = bytearray()
    while len(body) <= max_bytes and (chunk := await answer.content.read(_CHUNK_BYTES)):
        body += chunk
    return Response(url, 200, content_type, "", bytes(body[:max_bytes]), len(body) > max_bytes)


def seconds_asked(retry_after: str) -> float:
    """A Retry-After header is a number of seconds or a date. Anything else asks for nothing."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0.0, mktime_tz(date) - time.time())
    return 0.0


@asynccontextmanager
async def _open_client(settings: Fetch) -> AsyncIterator[_Client]:
    connector = aiohttp.TCPConnector(
        limit=0,
        force_close=True,  # or thousands of waiting hosts would each hold a socket
        resolver=aiohttp.ThreadedResolver(),
        socket_factory=None if settings.allow_private else _public_socket,
    )
    async with aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": settings.user_agent, "Accept-Encoding": "gzip, deflate"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
    ) as session:
        yield _Client(session, settings)


# Keeping out of the network that the fetcher runs in, since anyone can post a link


class _PrivateAddressError(OSError):
    pass


def _public_socket(target: tuple[Any, ...]) -> socket.socket:
    """Makes a socket for one entry of `getaddrinfo`, unless its address is private.

    Every connection starts here, with the very address that it will use. So neither a redirect,
    nor an odd spelling, nor a name that resolves differently the second time can get round it.
    """
    family, kind, protocol, _, (address, *_) = target
    if not is_public(address):
        raise _PrivateAddressError("its host has a private, loopback or link-local address")
    return socket.socket(family, kind, protocol)


def is_public(address: str) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:  # such as `0177.1`, which the system would read as loopback
        return False
    if isinstance(parsed, IPv6Address):
        if parsed.is_site_local:
            return False
        parsed = _ipv4_inside(parsed) or parsed
    return parsed.is_global and not parsed.is_multicast and not parsed.is_reserved


def _ipv4_inside(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour
