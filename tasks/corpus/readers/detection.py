"""Which reader an entry needs, if any."""

from danlu.errors import InputError
from danlu.io.json_items import objects_in
from danlu.io.tables import find_column, read_table
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.fields import all_names
from tasks.corpus.readers.formats.gutenberg import GutenbergReader
from tasks.corpus.readers.formats.html import HtmlReader
from tasks.corpus.readers.formats.json_records import JsonLinesReader, JsonReader
from tasks.corpus.readers.formats.markdown import MarkdownReader
from tasks.corpus.readers.formats.mediawiki import MediaWikiReader
from tasks.corpus.readers.formats.pdf import PdfReader
from tasks.corpus.readers.formats.reuters import ReutersReader
from tasks.corpus.readers.formats.table import (
    ArrowReader,
    ParquetReader,
    TableReader,
    WorkbookReader,
)
from tasks.corpus.readers.formats.text import TextReader
from tasks.corpus.readers.formats.warc import WarcReader, WetReader
from tasks.corpus.readers.formats.wikiextractor import WikiExtractorReader
from tasks.corpus.readers.formats.wikitext import WikiTextReader
from tasks.corpus.readers.formats.word import WordReader
from tasks.corpus.readers.reader import Reader
from tasks.corpus.readers.screening import binary_refusal, screen, screen_plain_text

# The first that recognises an entry reads it, so the more particular come first.
READERS: tuple[type[Reader], ...] = (
    ParquetReader,
    ArrowReader,
    WorkbookReader,
    WetReader,
    WarcReader,
    HtmlReader,
    PdfReader,
    WordReader,
    MediaWikiReader,
    WikiExtractorReader,
    ReutersReader,
    JsonLinesReader,
    JsonReader,
    MarkdownReader,
    TableReader,
    GutenbergReader,
    WikiTextReader,
    TextReader,
)


class RedditDumpError(InputError):
    """Its posts are links, and the text is in the pages behind them."""


def reader_for(entry: Entry) -> Reader:
    """Raises NotDataError for a file that is to be noted in the ledger and left unread."""
    screen(entry)
    wanted = entry.source.format
    candidates = [reader for reader in READERS if wanted == "auto" or wanted in reader.formats]
    reader = next((reader for reader in candidates if reader.recognises(entry)), candidates[-1])
    if entry.is_binary and not reader.binary:
        raise binary_refusal(entry)
    if wanted == "auto" and reader is TextReader:
        screen_plain_text(entry)
    if wanted == "auto" and not entry.source.text_field and _is_reddit_dump(entry, reader):
        fix = "set `format: reddit`, and `pages` to WARC files of the linked pages"
        raise RedditDumpError("this is a dump of Reddit submissions", entry.place, fix)
    return reader(entry)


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
