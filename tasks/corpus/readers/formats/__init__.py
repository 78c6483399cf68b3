"""The readers, one for each format. A new one is a module here and a line in `READERS`."""

from tasks.corpus.readers.formats.gutenberg import GutenbergReader
from tasks.corpus.readers.formats.html import HtmlReader
from tasks.corpus.readers.formats.json_records import JsonLinesReader, JsonReader
from tasks.corpus.readers.formats.markdown import MarkdownReader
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
from tasks.corpus.readers.formats.wiki import MediaWikiReader, WikiExtractorReader, WikiTextReader
from tasks.corpus.readers.formats.word import WordReader
from tasks.corpus.readers.reader import Reader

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
