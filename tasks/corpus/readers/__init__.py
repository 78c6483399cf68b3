from tasks.corpus.readers.reader import NotDataError
from tasks.corpus.readers.sources import parts_of, read_records, reading_settings, source_files
from tasks.corpus.readers.surveys import describe, guess_keys, with_guesses

__all__ = [
    "NotDataError",
    "describe",
    "guess_keys",
    "parts_of",
    "read_records",
    "reading_settings",
    "source_files",
    "with_guesses",
]
