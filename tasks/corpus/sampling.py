"""What a source holds, and how much, from the first megabytes of a few of its files."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from danlu.errors import InputError
from danlu.recipe.corpus import Corpus
from danlu.recipe.sources import Source
from danlu.workspace.sources import FoundFile, find_files
from danlu.workspace.store import open_location
from tasks.corpus.caps import capped_bytes
from tasks.corpus.filters.cleaner import Cleaner
from tasks.corpus.readers.entries import entries_in, entries_of
from tasks.corpus.readers.sources import records_in
from tasks.corpus.records import Record

_FILES, _BYTES, _SECONDS = 8, 4_000_000, 0.5  # a source; a file; a file
_MOST_RECORDS = 20_000
_USUAL_EXPANSION = 2.7  # of packed text, for a large file that is not read from front to back


@dataclass(frozen=True)
class Volume:
    bytes: float = 0
    documents: float = 0

    def __add__(self, other: "Volume") -> "Volume":
        return Volume(self.bytes + other.bytes, self.documents + other.documents)

    def __mul__(self, factor: float) -> "Volume":
        return Volume(self.bytes * factor, self.documents * factor)


def first_documents(corpus: Corpus, size: int) -> tuple[list[str], list[Any]]:
    """About `size` bytes that the filters pass, from every source, with each one's details."""
    passed: list[Record] = []
    for given in corpus.sources:
        if source := _readable(given):
            cleaner, room = Cleaner(corpus.filters_of(given)), size / len(corpus.sources)
            entries = (
                e
                for f in find_files(source.path, source.name)
                for e in entries_of(f.location, source)
            )
            for record in islice(records_in(entries, source), _MOST_RECORDS):
                cleaner.clean(record)
                if not record.reason:
                    record.text = record.text[: size // 4]
                    passed.append(record)
                    if (room := room - len(record.text.encode())) <= 0:
                        break
    if not passed:
        fix = "`danlu run --until corpus` says why each record goes"
        raise InputError("none of the sources' first records is kept", "corpus.sources", fix)
    return [each.text for each in passed], [each.details for each in passed]


def _readable(source: Source) -> Source | None:
    """Reddit's text is in its pages, if it has any yet."""
    if source.format != "reddit":
        return source
    if not source.pages:
        return None
    return Source(name=source.name, path=source.pages, max_bytes=source.max_bytes)


def sample_source(given: Source) -> Volume | None:
    """Before filters and duplicates. None for links whose pages have yet to be fetched."""
    if (source := _readable(given)) is None:
        return None
    files = sorted(find_files(source.path, source.name), key=lambda file: file.size)
    # The largest is always among them, since it may be most of the source.
    chosen = files[:: -(len(files) // _FILES + 1)]
    found = sum((_sample_file(file, source) for file in chosen), Volume())
    whole = found * (sum(file.size for file in files) / max(1, sum(file.size for file in chosen)))
    return whole * (
        capped_bytes(source, round(whole.documents), round(whole.bytes)) / max(1, whole.bytes)
    )


def _sample_file(file: FoundFile, source: Source) -> Volume:
    size = documents = 0
    marks: dict[int, Volume] = {}  # what had been read when the file first stood at a place
    deadline = None
    with (
        suppress(InputError),  # the run reports a bad file, with all that it knows
        open_location(file.location, seekable=False) as stored,
        closing(entries_in(stored, file.location, source)) as entries,
    ):
        for record in records_in(entries, source):
            deadline = deadline or time.monotonic() + _SECONDS
            if not record.reason:
                size, documents = size + len(record.text.encode()), documents + 1
            if (place := stored.tell()) not in marks:
                marks[place] = Volume(size, documents)
            is_enough = size > _BYTES or time.monotonic() > deadline
            if is_enough and (
                len(marks) > 2 or size > 4 * _BYTES or time.monotonic() > deadline + 4
            ):
                return _extrapolated(marks, Volume(size, documents), file.size)
    return Volume(size, documents)


def _extrapolated(marks: dict[int, Volume], read: Volume, file_size: int) -> Volume:
    """By the slope between two marks, which cancels how far the reader looks ahead."""
    if len(marks) <= 2:
        return read * max(1, _USUAL_EXPANSION * file_size / max(1, read.bytes))
    first, last = sorted(marks)[1], max(marks)
    return (marks[last] + marks[first] * -1) * (file_size / (last - first))
