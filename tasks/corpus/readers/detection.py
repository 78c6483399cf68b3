"""Picks the reader for an entry, or refuses it.

A file that no reader takes raises NotDataError, and is a row in the ledger, where the gate weighs
any writing that is lost with it. A damaged one raises InputError, since another copy would do.
"""

from danlu.errors import InputError
from danlu.io.compression import SUFFIXES
from danlu.io.json_items import objects_in
from danlu.io.locations import path_of
from danlu.io.tables import find_column, read_table
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.file_kinds import (
    TEXT_SUFFIXES,
    asks_for_paperwork,
    has_no_writing,
    is_excluded,
    is_paperwork,
    kind_of_markup,
    writing_bytes,
)
from tasks.corpus.readers.formats import READERS
from tasks.corpus.readers.formats.fields import all_names
from tasks.corpus.readers.formats.json_records import JsonLinesReader, JsonReader
from tasks.corpus.readers.formats.table import TableReader
from tasks.corpus.readers.formats.text import TextReader
from tasks.corpus.readers.reader import NotDataError, NoWritingError, Reader
from tasks.corpus.records import Reason

_ARCHIVES = (*SUFFIXES, ".zip", ".tar", ".tgz")
_OTHER_ARCHIVES = (".7z", ".rar", ".lz4", ".lzma", ".br", ".z")
_NOT_PROSE = (".css", ".js", ".svg", ".map", ".xml", ".yaml", ".yml", ".toml", ".ini", ".lock")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LEAST_WRITING = 200  # bytes; a table's header may have as much


class RedditDumpError(InputError):
    """A dump of submissions holds only links, and the text is in the pages behind them."""


def reader_for(entry: Entry) -> Reader:
    """Returns the first reader that recognises the entry, among those that the source allows."""
    _screen(entry)
    wanted = entry.source.format
    candidates = [reader for reader in READERS if wanted == "auto" or wanted in reader.formats]
    reader = next((reader for reader in candidates if reader.recognises(entry)), candidates[-1])
    if entry.is_binary and not reader.binary:
        raise _binary_refusal(entry)
    if wanted == "auto" and reader is TextReader:
        _screen_plain_text(entry)
    if wanted == "auto" and not entry.source.text_field and _is_reddit_dump(entry, reader):
        fix = "set `format: reddit`, and `pages` to WARC files of the linked pages"
        raise RedditDumpError("this is a dump of Reddit submissions", entry.place, fix)
    return reader(entry)


def lost_bytes(entry: Entry, refusal: NotDataError) -> int:
    """Estimates how much writing a refused file holds. This spends its stream."""
    if refusal.reason == Reason.UNREAD:
        return entry.size()
    if refusal.reason != Reason.NOT_TEXT or has_no_writing(entry.name, entry.head):
        return 0
    if entry.is_binary:  # only its reader can see inside
        return 0 if isinstance(refusal, NoWritingError) else entry.size()
    sample = entry.sample
    writing = min(1, writing_bytes(sample) / max(len(sample.encode(errors="replace")), 1))
    lost = round(writing * entry.size())
    return lost if lost > _LEAST_WRITING else 0


def _screen(entry: Entry) -> None:
    """Refuses what no reader should get."""
    if is_excluded(entry.location, entry.member, entry.source):
        raise NotDataError("the source's `exclude` names it", entry.place, reason=Reason.EXCLUDED)
    if is_paperwork(entry.name) and not asks_for_paperwork(entry.source):
        fix = "to read it, name it in the source's path"
        raise NotDataError("it describes the data beside it", entry.place, fix, Reason.PAPERWORK)
    if _is_failed_download(entry):
        cause = "the file is truncated or corrupt: it is not the archive that its name says"
        raise InputError(cause, entry.place, "download or copy it again")
    if entry.head.startswith(_LFS_POINTER):
        raise InputError(
            "this is only Git LFS's pointer to a file", entry.place, "run `git lfs pull`"
        )
    if not entry.head:
        raise NotDataError("the file is empty", entry.place, "export or copy it again")


def _is_failed_download(entry: Entry) -> bool:
    """Whether this is nothing, or an error page, under the name of an archive."""
    unpacked = entry.layers and entry.layers[-1] not in ("tar", "zip")
    if unpacked or not (entry.member or path_of(entry.location)).lower().endswith(_ARCHIVES):
        return False
    if entry.head.startswith((b"PAR1", b"WARC/")):  # `.parquet.gzip` is compressed inside
        return False
    # Browsers unpack some downloads and keep the name, so text is otherwise let through.
    error_page = entry.head.lstrip().startswith(b"<") and len(entry.head) < 4096
    return len(entry.head) < 8 or entry.is_binary or error_page or entry.suffix == ".tar"


def _screen_plain_text(entry: Entry) -> None:
    """Refuses markup and settings, which only the reader of plain text would take."""
    kind = "markup or settings" if entry.suffix in _NOT_PROSE else kind_of_markup(entry.sample)
    if kind:
        fix = "export its text as JSON Lines, or set `format: text` to read it as it is"
        raise NotDataError(f"it holds {kind}, for which there is no reader", entry.place, fix)


def _binary_refusal(entry: Entry) -> InputError:
    if entry.suffix in _OTHER_ARCHIVES:
        return InputError(f"{entry.suffix} archives are not read", entry.place, "unpack it first")
    if entry.suffix in (*TEXT_SUFFIXES, ".tar"):
        cause = f"the file is truncated, corrupt or misnamed: this is not {entry.suffix} content"
        return InputError(cause, entry.place, "copy it again, or leave it out of the source's path")
    what = f"{entry.suffix} files are not read" if entry.suffix else "it is a binary file"
    return NotDataError(what, entry.place, "export its text as JSON Lines, CSV or text")


def _is_reddit_dump(entry: Entry, reader: type[Reader]) -> bool:
    if reader is TableReader:
        names = read_table(entry.sample_lines[:20], ["score", *all_names(entry.source)]).names
    elif reader in (JsonLinesReader, JsonReader):
        names = [name for post in objects_in(entry.sample_lines[:5]) for name in post]
    else:
        return False

    def has(*wanted: str) -> bool:
        return find_column(names, wanted) is not None

    reddit = has("subreddit", "subreddit_id", "created_utc", "over_18")
    return reddit and has("url") and has("score") and not has("text", "content", "body")
