"""A quick look at the heads of a source's files: what they are, and how they would be read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.workspace import Artifact, SourceFile
from danlu.workspace.sources import FoundFile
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
from tasks.corpus.readers.reader import NOT_TEXT, NotDataError

REDDIT = "Reddit submissions"
_SPREAD, _LARGEST, _MEMBERS = 24, 4, 24  # of a source's files; likewise; of an archive's members

File = FoundFile | SourceFile


@dataclass(frozen=True)
class Survey:
    """One file, or one member of an archive."""

    place: str
    format: str  # a value of the recipe's `format`
    description: str
    ballots: list[Ballot]


@dataclass(frozen=True)
class Earlier:
    """What the last version of a corpus knew of a source."""

    contents: frozenset[str] = frozenset()  # its files' checksums
    guessed: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, corpus: Artifact | None, source: str) -> Self:
        if corpus is None or source not in corpus.manifest.settings["sources"]:
            return cls()
        guessed = corpus.manifest.settings["sources"][source].get("guessed", {})
        return cls(frozenset(file.sha256 for file in corpus.manifest.sources[source]), guessed)


def guess_keys(
    source: Source, files: Sequence[SourceFile], earlier: Earlier, place: str
) -> dict[str, str]:
    """What the recipe leaves open. It is guessed once: new files can only be refused."""
    if source.format == "reddit":
        return {}
    new = [file for file in files if file.sha256 not in earlier.contents]
    kept = earlier.guessed if len(new) < len(files) else {}
    guessed = {key: value for key, value in kept.items() if is_open(source, key)}
    source = with_guesses(source, guessed)
    surveys = survey_source(source, [*sample_of(new), *sample_of(files)], files)
    for survey in surveys:
        closed = [each.guess for each in survey.ballots if not is_open(source, each.guess.key)]
        require_sensible(closed, source, survey.place)
    place = f"{place} (`{source.name}`)"
    for found in decisions(source, surveys, place):
        if not is_open(source, found.key):
            if new and getattr(source, found.key) not in found.values:
                raise misfit(found, source, "its files now look", place)
        elif len(found.values) > 1:
            raise doubt(found, place)
        elif is_shared(found.key, surveys):
            guessed[found.key] = found.values[0]
    return guessed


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


def sample_of(files: Sequence[File]) -> list[File]:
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
    """What was detected, for people."""
    if source.format == "reddit":
        return REDDIT
    try:
        return survey_file(file, source, 1)[0].description
    except NotDataError as refusal:
        return f"not read: {refusal.cause}"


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
            words = [reader.kind(), *reader.wrapping(), *reader.choices()]
            size, refusal = len(entry.head), None
            ballots = [Ballot(guess, size, file.name, entry.member) for guess in reader.guesses()]
            yield Survey(entry.place, reader.format(), ", ".join(words), ballots)
            if not entry.member or not entry.fits_in_head:  # going on would unpack all of it
                return
    if refusal:
        raise refusal
