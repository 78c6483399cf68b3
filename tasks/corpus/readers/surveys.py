"""Guesses the keys that a source leaves open, from the heads of a few of its files.

Each file's reader says what it looks like, and the files vote. What they settle on holds for the
whole source. A doubt or a conflict stops the run, and names the key that settles it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self, TypeVar

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.storage import SourceFile
from danlu.storage.sources import FoundFile
from tasks.corpus.readers.detection import reader_for
from tasks.corpus.readers.entries import entries_of
from tasks.corpus.readers.reader import Guess, NotDataError, Reader
from tasks.corpus.records import Reason

REDDIT = "Reddit submissions"
_SPREAD, _LARGEST, _MEMBERS = 24, 4, 24  # of a source's files; likewise; of an archive's members
_RIVAL = 0.6  # a value with this share of the winner's votes leaves a doubt

File = FoundFile | SourceFile
AnyFile = TypeVar("AnyFile", bound=File)


@dataclass(frozen=True)
class Ballot:
    """One file's guess, with the size that weighs its vote."""

    guess: Guess
    size: int
    file: str
    member: str = ""

    @property
    def name(self) -> str:
        return self.member or self.file

    @property
    def evidence(self) -> str:
        return f"{self.name}: {self.guess.evidence}"


@dataclass(frozen=True)
class Decision:
    """What a source's files say of one key, with the evidence to show."""

    key: str
    values: tuple[str, ...]  # the best first; more than one is a doubt
    evidence: str


class ConflictError(InputError):
    """Some of a source's files cannot be read as most of them are."""

    files: Sequence[str] = ()


@dataclass(frozen=True)
class Survey:
    """What a look at the head of one file, or of one member of an archive, has shown."""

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


def settle(
    source: Source, files: Sequence[File], new: Sequence[File], place: str
) -> dict[str, str]:
    """Guesses the keys that are open, and checks those that were guessed before."""
    surveys = _survey_source(source, [*sample_of(new), *sample_of(files)], files)
    for survey in surveys:
        closed = [each.guess for each in survey.ballots if not is_open(source, each.guess.key)]
        require_sensible(closed, source, survey.place)
    guessed, place = {}, f"{place} (`{source.name}`)"
    for found in decisions(source, surveys, place):
        if not is_open(source, found.key):
            if new and getattr(source, found.key) not in found.values:
                raise _misfit(found, source, "its files now look", place)
        elif len(found.values) > 1:
            raise _doubt(found, place)
        elif is_shared(found.key, surveys):
            guessed[found.key] = found.values[0]
    return guessed


def as_likely_read(source: Source, files: Sequence[File]) -> Source:
    """Fills in the likeliest guesses, for estimates and previews, which refuse nothing."""
    try:
        surveys = _survey_source(source, sample_of(files), files)
        found = [each for each in decisions(source, surveys, "") if is_open(source, each.key)]
    except InputError:
        return source
    keys = {each.key: each.values[0] for each in found if is_shared(each.key, surveys)}
    return with_guesses(source, keys)


def with_guesses(source: Source, guessed: Mapping[str, str]) -> Source:
    return source.model_copy(update={**guessed, "guessed": [*source.guessed, *guessed]})


def is_open(source: Source, key: str) -> bool:
    """Whether the recipe leaves this key to be guessed."""
    return bool(getattr(source, key) == Source.model_fields[key].default)


def require_sensible(guesses: Iterable[Guess], source: Source, place: str) -> None:
    """Refuses a file that is in doubt, or that what was guessed for its source would misread."""
    for guess in guesses:
        found = Decision(guess.key, guess.likely, guess.evidence)
        if is_open(source, guess.key):
            if len(guess.likely) > 1:
                raise _doubt(found, place)
        elif guess.key in source.guessed and getattr(source, guess.key) not in guess.allowed:
            raise _misfit(found, source, "this file looks", place)


def describe(file: SourceFile, source: Source) -> str:
    """Tells a person what was detected. It is empty for a file that is not read."""
    try:
        return _survey_file(file, source, 1)[0].description
    except NotDataError:
        return ""


# Looking at files


def sample_of(files: Sequence[AnyFile]) -> list[AnyFile]:
    """Picks files that are evenly spread, and the largest, which may be most of the source."""
    largest = sorted(files, key=lambda file: file.size)[-_LARGEST:]
    return [*files[:: len(files) // _SPREAD + 1], *largest]


def _survey_source(source: Source, chosen: Sequence[File], files: Sequence[File]) -> list[Survey]:
    """Surveys the chosen files or, if none of those is data, the first of the others that is."""
    surveys: list[Survey] = []
    refusals, wanted = [], {file.location: file for file in chosen}
    for file in chain(wanted.values(), (each for each in files if each.location not in wanted)):
        if surveys and file.location not in wanted:
            break
        try:
            surveys += _survey_file(file, source)
        except NotDataError as refusal:
            refusals.append(refusal)
    if not surveys:
        first = min(refusals, key=lambda refusal: refusal.reason != Reason.NOT_TEXT)
        cause = f"the source `{source.name}` has no file to read: {first.cause}"
        raise InputError(cause, first.place, first.fix)
    return surveys


def _survey_file(file: File, source: Source, members: int = _MEMBERS) -> list[Survey]:
    """Surveys a file, or the first members of an archive that are data."""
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


# Counting the votes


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


def decide(ballots: Sequence[Ballot], place: str) -> Decision | None:
    """Picks what most files look like, if it misreads none. None means each speaks for itself."""
    votes = _votes(ballots)
    ranked = [value for value, _ in votes.most_common()]
    fitting = [value for value in ranked if all(value in each.guess.allowed for each in ballots)]
    if ranked[0] not in fitting and all(each.guess.stands_alone for each in ballots):
        return None
    if not fitting or votes[ranked[0]] > votes[fitting[0]]:
        raise _conflict(ballots, ranked[0], place)
    values = tuple(value for value in fitting if votes[value] > _RIVAL * votes[fitting[0]])
    witnesses = dict.fromkeys(_witness(ballots, value).evidence for value in values)
    return Decision(ballots[0].guess.key, values, "; ".join(witnesses))


def _votes(ballots: Sequence[Ballot]) -> Counter[str]:
    """Weighs half by file and half by size, so neither a few notes nor one long file decides."""
    votes, usual = Counter[str](), sum(each.size for each in ballots) // len(ballots) + 1
    for ballot in ballots:
        for value in ballot.guess.likely:
            votes[value] += (ballot.size + usual) // len(ballot.guess.likely)
    return votes


def _witness(ballots: Sequence[Ballot], value: str) -> Ballot:
    """Picks a file of middling size among the surest that speak for this value."""
    backers = [each for each in ballots if value in each.guess.likely]
    surest = [each for each in backers if len(each.guess.likely) == 1] or backers
    return sorted(surest, key=lambda each: each.size)[len(surest) // 2]


# Wording the refusals


def _doubt(found: Decision, place: str) -> InputError:
    cause = f"`{found.key}` is in doubt ({found.evidence})"
    return InputError(cause, place, f"set {_settings(found.key, found.values)}")


def _misfit(found: Decision, source: Source, subject: str, place: str) -> InputError:
    key = found.key
    cause = (
        f"`{key}: {getattr(source, key)}` was guessed for the source `{source.name}`, "
        f"but {subject} like {_settings(key, found.values)} ({found.evidence})"
    )
    fix = (
        "give what differs a source of its own; or, to read all alike, "
        f"set `{key}` and do not list it in `guessed`"
    )
    return InputError(cause, place, fix)


def _conflict(ballots: Sequence[Ballot], favourite: str, place: str) -> ConflictError:
    key = ballots[0].guess.key
    objectors = [each for each in ballots if favourite not in each.guess.allowed]
    cause = f"no one `{key}` suits all of the source's files: " + ", but ".join(
        f"{each.name} looks like {_settings(key, each.guess.likely)} ({each.guess.evidence})"
        for each in (_witness(ballots, favourite), objectors[0])
    )
    error = ConflictError(
        cause, place, f"give them a source each, or set `{key}` to read all alike"
    )
    error.files = list(dict.fromkeys(each.file for each in objectors))
    return error


def _settings(key: str, values: Iterable[str]) -> str:
    return " or ".join(f"`{key}: {value}`" for value in values)
