"""Pages that Reddit's users linked to and voted up. docs/reddit.md describes the rules.

    posts       reads the dumps of submissions
    selection   drops the posts that are not worth a page
    join        picks one post for each URL, and finds its page
    pages       indexes WARC files, and stores what the `fetcher` downloads
    parts       runs these steps, and gives a record for every submission

This module holds the source's files and settings, and is all that `plan` loads.
"""

from typing import Any

from danlu.errors import InputError
from danlu.recipe.sources import ReadingKeys, RedditKeys, Source
from danlu.storage import SourceFile
from danlu.storage.sources import ChecksumMemo
from tasks.corpus.readers.files import VERSION as READERS_VERSION

VERSION = (1, READERS_VERSION)  # raise it when the same files would give other records


def pages_name(source: Source) -> str:
    return f"{source.name} pages"


def source_files(source: Source, memo: ChecksumMemo, place: str) -> dict[str, list[SourceFile]]:
    section = place.removesuffix(".path")
    if not source.pages and not source.fetch:
        raise InputError(
            "Reddit dumps hold only links, and this source does not say where their pages are",
            section,
            "add `pages: crawl/*.warc.gz` if you have them, or `fetch: true` to download them",
        )
    files = {source.name: memo.source_files(source.path, place)}
    if source.pages:
        files[pages_name(source)] = memo.source_files(source.pages, f"{section}.pages")
    return files


def reading_settings(source: Source) -> dict[str, Any]:
    """Returns all that decides a source's records, besides its files."""
    return selection_settings(source) | {"fetch": fetch_settings(source)}


def selection_settings(source: Source) -> dict[str, Any]:
    """Returns all that decides which posts of a dump are candidates."""
    keys = {*ReadingKeys.model_fields, *RedditKeys.model_fields} - {
        "max_expansion",
        "pages",
        "fetch",
    }
    settings = source.model_dump(mode="json", include=keys, exclude_defaults=True)
    return {"version": list(VERSION), **settings}


def fetch_settings(source: Source) -> dict[str, Any] | None:
    """Returns the fetcher's settings, without those that set only its pace."""
    return source.fetch.model_dump(exclude={"connections", "delay"}) if source.fetch else None
