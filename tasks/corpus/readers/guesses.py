"""What a reader has to guess, and how the guesses of a source's files become one decision."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from danlu.errors import InputError
from danlu.recipe.sources import Source

_MAJORITY = 2 / 3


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
    file: str
    size: int

    @property
    def evidence(self) -> str:
        return f"{self.file}: {self.guess.evidence}"


@dataclass(frozen=True)
class Decision:
    key: str
    values: tuple[str, ...]  # the best first; more than one is a doubt
    evidence: str


def is_open(source: Source, key: str) -> bool:
    return bool(getattr(source, key) == Source.model_fields[key].default)


def require_sensible(guesses: Iterable[Guess], source: Source, place: str) -> None:
    """Refuses a file that is in doubt, or that what was guessed for its source would misread."""
    for guess in guesses:
        key, value = guess.key, getattr(source, guess.key)
        if is_open(source, key):
            if len(guess.likely) > 1:
                raise doubt(Decision(key, guess.likely, guess.evidence), place)
        elif key in source.guessed and value not in guess.allowed:
            cause = (
                f"`{key}: {value}` was guessed for the source `{source.name}`, but this file "
                f"looks like {_settings(key, guess.likely)}: {guess.evidence}"
            )
            fix = (
                f"give the file a source of its own, or set `{key}` and leave it out of "
                "`guessed`, to read every file so"
            )
            raise InputError(cause, place, fix)


def doubt(decision: Decision, place: str) -> InputError:
    cause = f"`{decision.key}` is in doubt: {decision.evidence}"
    return InputError(cause, place, f"set {_settings(decision.key, decision.values)}")


def decide(ballots: Sequence[Ballot], place: str) -> Decision | None:
    """The value that misreads no file and that most look like. None if each speaks for itself."""
    key = ballots[0].guess.key
    offered = dict.fromkeys(value for ballot in ballots for value in ballot.guess.allowed)
    shared = [value for value in offered if all(value in each.guess.allowed for each in ballots)]
    if not shared:
        if all(each.guess.stands_alone for each in ballots):
            return None
        raise _conflict(ballots, place)
    votes = _votes(ballots, shared)
    ranked = [value for value, _ in votes.most_common()] or shared[:1]
    is_clear = votes[ranked[0]] >= _MAJORITY * votes.total()
    values = tuple(ranked[:1] if is_clear else ranked)
    witnesses = dict.fromkeys(_witness(ballots, value).evidence for value in values)
    return Decision(key, values, "; ".join(witnesses))


def _votes(ballots: Sequence[Ballot], values: Sequence[str]) -> Counter[str]:
    """Half by file and half by size, so that neither a few notes nor one long file decides."""
    votes, usual = Counter[str](), sum(each.size for each in ballots) // len(ballots) + 1
    for ballot in ballots:
        chosen = [value for value in ballot.guess.likely if value in values]
        for value in chosen:
            votes[value] += (ballot.size + usual) // len(chosen)
    return votes


def _witness(ballots: Sequence[Ballot], value: str) -> Ballot:
    """A file of middling size among those that speak for this value."""
    backers = [each for each in ballots if value in each.guess.likely] or ballots
    return sorted(backers, key=lambda each: each.size)[len(backers) // 2]


def _conflict(ballots: Sequence[Ballot], place: str) -> InputError:
    key = ballots[0].guess.key
    strictest = min(ballots, key=lambda each: len(each.guess.allowed))
    other = min(ballots, key=lambda each: len({*each.guess.allowed} & {*strictest.guess.allowed}))
    cause = f"no one `{key}` suits all of the source's files: " + "; ".join(
        f"{each.file} looks like {_settings(key, each.guess.likely)} ({each.guess.evidence})"
        for each in (strictest, other)
    )
    return InputError(cause, place, f"give them a source each, or set `{key}` to read all alike")


def _settings(key: str, values: Iterable[str]) -> str:
    return " or ".join(f"`{key}: {value}`" for value in values)
