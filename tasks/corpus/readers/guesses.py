"""What a reader has to guess, and how the guesses of a source's files become one decision."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from danlu.errors import InputError
from danlu.recipe.sources import Source

_RIVAL = 0.6  # a value with this share of the winner's votes leaves a doubt


@dataclass(frozen=True)
class Guess:
    """What one file looks like, whatever the recipe says."""

    key: str  # the recipe key that settles it
    likely: tuple[str, ...]  # the best first; with more than one, the file alone is in doubt
    possible: tuple[str, ...] = ()  # further values that would not misread it
    evidence: str = ""
    named: bool = False  # by the file itself, as in a header, so that other files may differ

    @property
    def allowed(self) -> tuple[str, ...]:
        return self.likely + self.possible

    @property
    def stands_alone(self) -> bool:
        """Whether the file needs no other to say how it is read."""
        return len(self.likely if self.named else self.allowed) == 1


@dataclass(frozen=True)
class Ballot:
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
    key: str
    values: tuple[str, ...]  # the best first; more than one is a doubt
    evidence: str


class ConflictError(InputError):
    """Some of a source's files cannot be read as most of them are."""

    files: Sequence[str] = ()


def is_open(source: Source, key: str) -> bool:
    return bool(getattr(source, key) == Source.model_fields[key].default)


def require_sensible(guesses: Iterable[Guess], source: Source, place: str) -> None:
    """Refuses a file that is in doubt, or that what was guessed for its source would misread."""
    for guess in guesses:
        found = Decision(guess.key, guess.likely, guess.evidence)
        if is_open(source, guess.key):
            if len(guess.likely) > 1:
                raise doubt(found, place)
        elif guess.key in source.guessed and getattr(source, guess.key) not in guess.allowed:
            raise misfit(found, source, "this file looks", place)


def decide(ballots: Sequence[Ballot], place: str) -> Decision | None:
    """What most files look like, if it misreads none. None if each speaks for itself."""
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
    """Half by file and half by size, so that neither a few notes nor one long file decides."""
    votes, usual = Counter[str](), sum(each.size for each in ballots) // len(ballots) + 1
    for ballot in ballots:
        for value in ballot.guess.likely:
            votes[value] += (ballot.size + usual) // len(ballot.guess.likely)
    return votes


def _witness(ballots: Sequence[Ballot], value: str) -> Ballot:
    """A file of middling size among the surest that speak for this value."""
    backers = [each for each in ballots if value in each.guess.likely]
    surest = [each for each in backers if len(each.guess.likely) == 1] or backers
    return sorted(surest, key=lambda each: each.size)[len(surest) // 2]


def doubt(found: Decision, place: str) -> InputError:
    cause = f"`{found.key}` is in doubt ({found.evidence})"
    return InputError(cause, place, f"set {_settings(found.key, found.values)}")


def misfit(found: Decision, source: Source, subject: str, place: str) -> InputError:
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
