"""A quick look at the heads of a source's files: what they are, and how they would be read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self, TypeVar

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.storage import Artifact, SourceFile
from danlu.storage.sources import FoundFile
from tasks.corpus.readers.detection import reader_for
from tasks.corpus.readers.entries import entries_of
from tasks.corpus.readers.guesses import (
    Ballot,
    Decision,
    decide,
    doubt,
    is_open,
    misfit,
    require_sensible,
)
from tasks.corpus.readers.reader import NOT_TEXT, NotDataError, Reader

REDDIT = "Reddit submissions"
_SPREAD, _LARGEST, _MEMBERS = 24, 4, 24  # of a source's files; likewise; of an archive's members

File = FoundFile | SourceFile
AnyFile = TypeVar("AnyFile", bound=File)


@dataclass(frozen=True)
class Survey:
    """One file, or one member of an archive."""

    file: str
    place: str
    format: str  # a value of the recipe's `format`
    kind: str  # for people: "CSV, GB18030, gzip"
    description: str  # the same, with what the reader chose
    ballots: list[Ballot]

    @classmethod
    def of(cls, reader: Reader, file: File) -> Self:
        entry, kind = reader.entry, ", ".join([reader.kind(), *reader.wrapping()])
        description = ", ".join([kind, *reader.choices()])
        ballots = [
            Ballot(each, len(entry.head), file.name, entry.member) for each in reader.guesses()
        ]
        return cls(file.name, entry.place, reader.format(), kind, description, ballots)


def guess_keys(
    source: Source, files: Sequence[SourceFile], parent: Artifact | None, place: str
) -> dict[str, str]:
    """What the recipe leaves open. It is guessed once: later files can only be refused."""
    if source.format == "reddit":
        return {}
    known = parent.manifest.sources.get(source.name, []) if parent else []
    contents, names = {file.sha256 for file in known}, {file.name for file in known}
    new = [file for file in files if file.sha256 not in contents]
    kept = {}
    if parent and any(file.sha256 in contents or file.name in names for file in files):
        earlier = parent.manifest.settings["sources"][source.name].get("guessed", {})
        kept = {key: value for key, value in earlier.items() if is_open(source, key)}
    return kept | settle(with_guesses(source, kept), files, new, place)


def settle(
    source: Source, files: Sequence[File], new: Sequence[File], place: str
) -> dict[str, str]:
    """Guesses the keys that are open, and checks those that were guessed before."""
    surveys = survey_source(source, [*sample_of(new), *sample_of(files)], files)
    for survey in surveys:
        closed = [each.guess for each in survey.ballots if not is_open(source, each.guess.key)]
        require_sensible(closed, source, survey.place)
    guessed, place = {}, f"{place} (`{source.name}`)"
    for found in decisions(source, surveys, place):
        if not is_open(source, found.key):
            if new and getattr(source, found.key) not in found.values:
                raise misfit(found, source, "its files now look", place)
        elif len(found.values) > 1:
            raise doubt(found, place)
        elif is_shared(found.key, surveys):
            guessed[found.key] = found.values[0]
    return guessed


def as_likely_read(source: Source, files: Sequence[File]) -> Source:
    """For estimates and previews, which leave refusing to the stage."""
    try:
        surveys = survey_source(source, sample_of(files), files)
        found = [each for each in decisions(source, surveys, "") if is_open(source, each.key)]
    except InputError:
        return source
    keys = {each.key: each.values[0] for each in found if is_shared(each.key, surveys)}
    return with_guesses(source, keys)


def with_guesses(source: Source, guessed: Mapping[str, str]) -> Source:
    return source.model_copy(update={**guessed, "guessed": [*source.guessed, *guessed]})


def decisions(source: Source, surveys: Sequence[Survey], place: str) -> list[Decision]:
    ballots = defaultdict(list)
    for ballot in chain.from_iterable(survey.ballots for survey in surveys):
        if is_open(source, ballot.guess.key) or ballot.guess.key in source.guessed:
            ballots[ballot.guess.key].append(ballot)
    return [found for each in ballots.values() if (found := decide(each, place))]


def is_shared(key: str, surveys: Sequence[Survey]) -> bool:
    """Whether some file needs the rest of its source to settle this key."""
    guesses = (ballot.guess for survey in surveys for ballot in survey.ballots)
    return any(not each.named or len(each.allowed) > 1 for each in guesses if each.key == key)


def sample_of(files: Sequence[AnyFile]) -> list[AnyFile]:
    """Evenly spread, and the largest, which may be most of the source."""
    largest = sorted(files, key=lambda file: file.size)[-_LARGEST:]
    return [*files[:: len(files) // _SPREAD + 1], *largest]


def survey_source(source: Source, chosen: Sequence[File], files: Sequence[File]) -> list[Survey]:
    """Of the chosen files or, if none of those is data, of the first of the others that is."""
    surveys: list[Survey] = []
    refusals, wanted = [], {file.location: file for file in chosen}
    for file in chain(wanted.values(), (each for each in files if each.location not in wanted)):
        if surveys and file.location not in wanted:
            break
        try:
            surveys += survey_file(file, source)
        except NotDataError as refusal:
            refusals.append(refusal)
    if not surveys:
        first = min(refusals, key=lambda refusal: refusal.reason != NOT_TEXT)
        cause = f"the source `{source.name}` has no file to read: {first.cause}"
        raise InputError(cause, first.place, first.fix)
    return surveys


def describe(file: SourceFile, source: Source) -> str:
    """What was detected, for people. Nothing for a file that is not read."""
    if source.format == "reddit":
        return REDDIT
    try:
        return survey_file(file, source, 1)[0].description
    except NotDataError:
        return ""


def survey_file(file: File, source: Source, members: int = _MEMBERS) -> list[Survey]:
    """An archive is known by its first members that are data."""
    return list(islice(_surveys(file, source), members))


def _surveys(file: File, source: Source) -> Iterator[Survey]:
    refusal: NotDataError | None = NotDataError("the archive is empty", file.location)
    with closing(entries_of(file.location, source)) as entries:
        for entry in entries:
            try:
                reader = reader_for(entry)
            except NotDataError as error:
                if not entry.member:
                    raise
                refusal = refusal and error
                continue
            refusal = None
            yield Survey.of(reader, file)
            if not entry.member or not entry.fits_in_head:  # going on would unpack all of it
                return
    if refusal:
        raise refusal
