from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from danlu.recipe.base import Amount, Location, OneOrMore, Section


class Fetch(Section):
    """How linked pages are downloaded. robots.txt and Retry-After are always obeyed."""

    user_agent: str = Field("danlu", pattern=r"^[A-Za-z][ -~]*$")
    """How the fetcher names itself, to sites and in their robots.txt. Add a way to reach you."""
    connections: int = Field(32, ge=1, le=1024)
    """Requests in flight at once, on each worker. A host never gets more than one."""
    delay: float = Field(1.0, ge=0)
    """Seconds between requests to one host. A longer Crawl-delay in robots.txt wins."""
    timeout: float = Field(30.0, gt=0)
    """Seconds that one request may take, its whole body included."""
    max_bytes: Amount = 5_000_000
    """The largest page, after decompression."""
    max_redirects: int = Field(5, ge=0, le=20)
    """The most redirects to follow from one link."""
    retries: int = Field(2, ge=0, le=10)
    """Further tries after a timeout, a failed connection, or a status of 429 or 5xx."""
    max_wait: float = Field(120.0, ge=0)
    """The longest Retry-After or Crawl-delay to sit out, in seconds. A host that asks for more is
    left alone, and its links are dropped as `host_busy`."""
    attempt: int = Field(1, ge=1)
    """Raise this to try again the links that failed. Pages are never fetched twice."""
    allow_private: bool = False
    """Also fetch from private, loopback and link-local addresses, as for an intranet."""


def _switch(given: Any) -> Any:
    return ({} if given else None) if isinstance(given, bool) else given


class RedditKeys(Section):
    """The keys of a source with `format: reddit`, whose `path` names the submission dumps."""

    pages: Location | None = None
    """Reddit: WARC or WET files that hold the linked pages."""
    fetch: Annotated[Fetch | None, BeforeValidator(_switch)] = None
    """Reddit: `true`, or settings, to download the pages that `pages` lacks. Without it, nothing
    is ever fetched."""
    min_karma: int = 3
    """Reddit: the lowest score that gets a link in."""
    karma: Literal["post", "summed"] = "post"
    """Reddit: whether one post must reach `min_karma`, or all posts of a URL together."""
    subreddits: Annotated[list[str], OneOrMore] = []
    """Reddit: take links only from these subreddits."""
    exclude_subreddits: Annotated[list[str], OneOrMore] = []
    """Reddit: take no links from these subreddits."""
    allow_adult: bool = False
    """Reddit: also take posts that are marked `over_18`."""
    standard_exclusions: bool = True
    """Reddit: leave out Wikipedia, Reddit itself, and media, social and shopping sites, as
    OpenWebText did. `exclude_domains` adds to them; with `domains` they do not apply."""
    exclude_extensions: Annotated[list[str], OneOrMore] | None = None
    """Reddit: file types to leave out. By default: media, archives, office files, data and code."""
