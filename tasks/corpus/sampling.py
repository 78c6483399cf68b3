"""Estimates what a source holds, and how much, from the first megabytes of a few of its files."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from operator import add
from pathlib import PurePosixPath
from typing import Any, Self

from danlu.errors import InputError
from danlu.io.compression import uncompressed_name
from danlu.io.store import open_location
from danlu.recipe.corpus import Corpus
from danlu.recipe.sources import Source
from danlu.storage.sources import FoundFile, find_files
from tasks.corpus.caps import capped_bytes
from tasks.corpus.filters import Cleaner
from tasks.corpus.readers.detection import reader_for
from tasks.corpus.readers.entries import entries_in, entries_of
from tasks.corpus.readers.files import records_in
from tasks.corpus.readers.surveys import as_likely_read
from tasks.corpus.records import Record

_BYTES, _SECONDS = 4_000_000, 0.5  # a file
_STRATA, _SMALL_STRATA, _SMALL = 8, 64, 100_000  # a source; one of small files; their usual bytes
_KINDS = 12  # of file, by suffix; rarer ones are taken together
_MOST_RECORDS = 20_000
_USUAL_EXPANSION = 2.7  # of packed text, for a large file that is not read from front to back
_HAN = re.compile("[\u3400-\u9fff]")


@dataclass(frozen=True)
class Volume:
    """An amount of text."""

    bytes: float = 0
    documents: float = 0
    han_bytes: float = 0

    def __add__(self, other: "Volume") -> "Volume":
        return Volume(*map(add, astuple(self), astuple(other)))

    def __mul__(self, factor: float) -> "Volume":
        return Volume(*(factor * each for each in astuple(self)))

    @classmethod
    def of_corpus(cls, metrics: Mapping[str, Any]) -> Self:
        languages = metrics["languages"]
        han = (languages.get("zh", 0) + languages.get("ja", 0)) / max(1, sum(languages.values()))
        return cls(metrics["bytes"], metrics["kept"], han * metrics["bytes"])

    @property
    def is_chinese(self) -> bool:
        """Whether enough is Chinese to choose a tokenizer by. Japanese needs the same."""
        return self.han_bytes > self.bytes / 10


def first_documents(corpus: Corpus, size: int) -> tuple[list[str], list[Any]]:
    """Returns about `size` bytes that pass the filters, from every source, and their details."""
    passed: list[Record] = []
    for given in corpus.sources:
        if source := _readable(given):
            cleaner, room = Cleaner(corpus.filters_of(given)), size / len(corpus.sources)
            files = find_files(source.path, source.name)
            source = as_likely_read(source, files)
            entries = (entry for file in files for entry in entries_of(file.location, source))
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
    """Returns the source of the text itself. Reddit's is in its pages, if it has any yet."""
    if source.format != "reddit":
        return source
    if not source.pages:
        return None
    return Source(name=source.name, path=source.pages, max_bytes=source.max_bytes)


def sample_source(given: Source) -> Volume | None:
    """Estimates a source before filters and dedup, or gives None if its pages are unfetched."""
    if (source := _readable(given)) is None:
        return None
    files = find_files(source.path, source.name)
    source, whole = as_likely_read(source, files), Volume()
    for stratum in _strata(files):
        size = sum(file.size for file in stratum)
        typical = min(stratum, key=lambda file: abs(file.size - size / len(stratum)))
        found = _sample_file(typical, source)
        scaled = found * (size / max(1, typical.size))
        # A file that is one document is one whatever its size.
        whole += replace(scaled, documents=len(stratum)) if found.documents == 1 else scaled
    return whole * (
        capped_bytes(source, round(whole.documents), round(whole.bytes)) / max(1, whole.bytes)
    )


def by_suffix(files: Iterable[FoundFile]) -> dict[str, list[FoundFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[PurePosixPath(uncompressed_name(file.name)).suffix.lower()].append(file)
    return groups


def _strata(files: list[FoundFile]) -> Iterator[list[FoundFile]]:
    """Groups files of one kind and of like size, each with a like share of the files and bytes."""
    usual = sum(file.size for file in files) / len(files) + 1
    most = (2 * usual * len(files)) / (_SMALL_STRATA if usual < _SMALL else _STRATA)
    kinds = sorted(by_suffix(files).values(), key=lambda kind: -sum(file.size for file in kind))
    for kind in [*kinds[:_KINDS], [*chain(*kinds[_KINDS:])]]:
        stratum, weight = list[FoundFile](), 0.0
        for file in sorted(kind, key=lambda file: file.size):
            if stratum and weight + file.size + usual > most:
                yield stratum
                stratum, weight = [], 0
            stratum.append(file)
            weight += file.size + usual
        if stratum:
            yield stratum


def _sample_file(file: FoundFile, source: Source) -> Volume:
    size = documents = han = records = 0
    marks: dict[int, Volume] = {}  # what had been read when the file first stood at a place
    deadline, count = None, cache(partial(_record_count, file, source))
    with (
        suppress(InputError),  # the run reports a bad file, with all that it knows
        open_location(file.location, seekable=False) as stored,
        closing(entries_in(stored, file.location, source)) as entries,
    ):
        for record in records_in(entries, source):
            deadline, records = deadline or time.monotonic() + _SECONDS, records + 1
            if not record.reason:
                size, documents = size + len(record.text.encode()), documents + 1
                han += _han_bytes(record.text)
            if (place := stored.tell()) not in marks:
                marks[place] = Volume(size, documents, han)
            if record.account and not record.account.member:  # the file has ended
                break
            if size > _BYTES or time.monotonic() > deadline:
                read = Volume(size, documents, han)
                if total := count():
                    return read * (total / records)
                if len(marks) > 2 or size > 4 * _BYTES or time.monotonic() > deadline + 4:
                    return _extrapolated(marks, read, file.size)
    return Volume(size, documents, han)


def _han_bytes(text: str) -> int:
    spaced = text[:: len(text) // 100 + 1]
    return 0 if text.isascii() else 3 * len(_HAN.findall(spaced)) * len(text) // len(spaced)


def _record_count(file: FoundFile, source: Source) -> int | None:
    with closing(entries_of(file.location, source)) as entries:
        entry = next(entries)
        return None if entry.member else reader_for(entry).record_count()


def _extrapolated(marks: dict[int, Volume], read: Volume, file_size: int) -> Volume:
    """Scales by the slope between two marks, which cancels how far the reader looks ahead."""
    if len(marks) <= 2:
        return read * max(1, _USUAL_EXPANSION * file_size / max(1, read.bytes))
    first, last = sorted(marks)[1], max(marks)
    return (marks[last] + marks[first] * -1) * (file_size / (last - first))
