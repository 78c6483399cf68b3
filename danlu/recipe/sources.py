"""A source of the corpus, and the keys that say how it is read."""

import calendar
import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from danlu.recipe.base import Amount, Location, Name, OneOrMore, Section
from danlu.recipe.filters import FilterChoice
from danlu.text.dates import iso_date
from danlu.text.urls import host_of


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


Format = Literal[
    "auto",
    "jsonl",
    "json",
    "parquet",
    "arrow",
    "excel",
    "csv",
    "tsv",
    "text",
    "markdown",
    "html",
    "pdf",
    "docx",
    "warc",
    "wet",
    "mediawiki",
    "wikiextractor",
    "wikitext",
    "gutenberg",
    "reuters",
    "reddit",
]
Layout = Literal["auto", "file", "line", "block"]


class ReadingKeys(Section):
    """The keys that decide which records a file gives. Changing one reads the files again."""

    format: Format = "auto"
    """Found from each file's name and content unless given."""
    encoding: str | None = None
    """Such as `gb18030` or `koi8-r`. The usual ones are found without it."""
    layout: Layout = "auto"
    """In plain text, what one document is: the `file`, a `line`, or a `block` between blank
    lines."""
    text_field: str | None = None
    """The field or column that holds the text: a name, a path such as `page.body`, or a column's
    number from 1. By default a usual name, such as `text` or `content`."""
    id_field: str | None = None
    """The field that holds a record's own id. `url` also works for crawls and pages."""
    url_field: str | None = None
    """The field that holds a record's URL."""
    date_field: str | None = None
    """The field that holds a record's date."""
    entities_field: str | None = None
    """For `tokenizer.spans: supplied`: the field that lists a record's entities, as phrases, as
    `[start, end]` in characters, or as objects with `text`, or `start` and `end`."""
    noun_phrases_field: str | None = None
    """The same for noun phrases."""
    since: date | None = None
    """Keep records from this day, month or year on, such as `2016-09`."""
    until: date | None = None
    """Keep records up to the end of this day, month or year."""
    domains: list[str] = []
    """Keep only records from these domains and their subdomains."""
    exclude_domains: list[str] = []
    """Drop records from these domains and their subdomains."""
    exclude: list[str] = []
    """Files, folders and members of archives that are not meant to be read, such as `*.pptx` or
    `scans`. The gate does not count them as unread."""
    max_record_bytes: Amount = 32_000_000
    """A larger record is a bad record, and is never held in memory whole."""
    max_expansion: int = Field(250, ge=1)
    """A file may unpack to this many times its size, or to 64 MB if that is more."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"`{name}` is no encoding; try utf-8, gb18030 or big5") from None
        return name

    @field_validator("since", "until", mode="before")
    @classmethod
    def _edge_of_period(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str | int):
            return given.date() if isinstance(given, datetime) else given
        if not (period := re.fullmatch(r"(\d{4})(?:[-/](\d\d?))?", str(given))):
            return iso_date(str(given))[:10]
        year = int(period[1])
        if info.field_name == "since":
            return date(year, int(period[2] or 1), 1)
        month = int(period[2] or 12)
        return date(year, month, calendar.monthrange(year, month)[1])

    @field_validator("exclude", mode="before")
    @classmethod
    def _list_of_patterns(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("domains", "exclude_domains", mode="before")
    @classmethod
    def _list_of_domains(cls, given: Any) -> Any:
        domains = [given] if isinstance(given, str) else given
        for domain in domains if isinstance(domains, list) else ():
            if not host_of(str(domain).strip().lstrip("*.")):
                raise ValueError(f"`{domain}` is not a domain, such as example.com")
        return domains

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"`since` ({self.since}) is later than `until` ({self.until})")
        return self


class _Identity(Section):
    name: Name
    """What the corpus, its ledger and the reports call this source."""
    path: Location
    """A file, a folder or a glob, local or at a URL such as `s3://`, `https://` or `hf://`."""


# pydantic lists the fields of the last base first.
class Source(RedditKeys, ReadingKeys, _Identity):
    """A set of files that hold documents."""

    guessed: list[str] = []
    """The keys whose values `danlu init` guessed. A file that does not look as they say is
    refused. A key that is not listed is obeyed."""
    weight: float | None = Field(None, gt=0)
    """This source's share of the training tokens, relative to the others. Once any source has a
    weight, those without count as 1. With none, each counts by its size."""
    max_documents: Amount | None = None
    """Keep at most this many documents."""
    max_bytes: Amount | None = None
    """Keep at most this much text, such as `20GB`."""
    filters: FilterChoice | None = None
    """Filters for this source, in place of `corpus.filters`."""
    dedup: Literal["near", "exact"] = "near"
    """With `exact`, only identical texts are dropped."""
    supersede: bool = False
    """A later record replaces the earlier one with its id, as an amended law or an edited page
    does."""

    @field_validator("guessed", mode="before")
    @classmethod
    def _list_of_reading_keys(cls, given: Any) -> Any:
        keys = [given] if isinstance(given, str) else given
        for key in keys if isinstance(keys, list) else ():
            if str(key) not in ReadingKeys.model_fields:
                raise ValueError(f"`{key}` is not a key that is guessed, such as `layout`")
        return keys

    @model_validator(mode="after")
    def _reddit_keys_need_the_format(self) -> Self:
        # By value, not by presence: a recipe that was written out in full must load again.
        for key, field in RedditKeys.model_fields.items():
            if self.format != "reddit" and getattr(self, key) != field.default:
                raise ValueError(f"`{key}` is only for a source with `format: reddit`")
        return self
