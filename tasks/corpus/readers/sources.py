"""A source's files as parts to read, and the records in them."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from danlu.recipe.sources import ReadingKeys, Source
from danlu.storage import SourceFile, digest_of
from danlu.storage.sources import ChecksumMemo, require_unchanged
from tasks.corpus.readers.accounts import accounted
from tasks.corpus.readers.detection import reader_for
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.finishing import Finisher
from tasks.corpus.readers.guesses import require_sensible
from tasks.corpus.readers.naming import asks_for_paperwork, names_one_text_file
from tasks.corpus.readers.reader import Reader
from tasks.corpus.records import Part, Record
from tasks.stage import Job

VERSION = 2  # raise it when the same file and settings would give other records


def _reddit() -> ModuleType:
    from tasks.corpus import reddit  # it reads its pages with this package

    return reddit


def source_files(source: Source, memo: ChecksumMemo, place: str) -> dict[str, list[SourceFile]]:
    if source.format == "reddit":
        return _reddit().source_files(source, memo, place)
    return {source.name: memo.source_files(source.path, place)}


def reading_settings(source: Source) -> dict[str, Any]:
    """All that decides which records a file gives, and nothing else."""
    if source.format == "reddit":
        return _reddit().reading_settings(source)
    keys = set(ReadingKeys.model_fields) - {"max_expansion"}
    settings = source.model_dump(mode="json", include=keys, exclude_defaults=True)
    if names_one_text_file(source) or asks_for_paperwork(source):
        settings["named_directly"] = True
    return {"version": VERSION, **settings}


def parts_of(source: Source, job: Job) -> list[Part]:
    if source.format == "reddit":
        return _reddit().parts_of(source, job)
    settings = reading_settings(source)
    return [
        Part(
            name=file.name,
            key=digest_of(file.sha256, file.name, settings),
            size=file.size,
            read=partial(_read_unchanged, file, source),
        )
        for file in job.sources[source.name]
    ]


def _read_unchanged(file: SourceFile, source: Source) -> Iterator[Record]:
    yield from read_records(file, source)
    require_unchanged(file)


def read_records(file: SourceFile, source: Source) -> Iterator[Record]:
    """Every record of a file. A file that cannot be read to its end raises InputError."""
    return records_in(entries_of(file.location, source), source)


def records_in(entries: Iterator[Entry], source: Source) -> Iterator[Record]:
    finish = Finisher(source).finish
    for entry in entries:
        for record in accounted(entry, _sensible_reader, finish):
            if entry.member:
                record.position = ", ".join(filter(None, (entry.member, record.position)))
            yield record


def _sensible_reader(entry: Entry) -> Reader:
    reader = reader_for(entry)
    require_sensible(reader.guesses(), entry.source, entry.place)
    return reader
