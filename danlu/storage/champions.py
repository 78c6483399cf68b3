"""The champion of a name, and the numbered records of how it has moved."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from danlu.errors import DanluError, InputError, RetryableError, suggest
from danlu.storage import layout
from danlu.storage.records import Record, now
from danlu.storage.registry import Artifact, Registry

# `start`: the model that the line started from. `first`: its first own, with none to beat.
How = Literal["start", "first", "verdict", "promote", "rollback"]


class Move(Record):
    """One change of a name's champion."""

    number: int
    model: str  # a ref, of kind `model` or `pretrained`
    previous: str | None
    how: How
    verdict: str | None = None  # the ref of the one that caused it
    reason: str = ""
    created: datetime = Field(default_factory=now)

    @classmethod
    def after(
        cls, last: "Move | None", model: str, how: How, reason: str = "", verdict: str | None = None
    ) -> Self:
        number, previous = (last.number + 1, last.model) if last else (1, None)
        return cls(
            number=number, model=model, previous=previous, how=how, verdict=verdict, reason=reason
        )


def champion_names(registry: Registry) -> list[str]:
    return registry.store.names(layout.CHAMPIONS)


def moves(registry: Registry, name: str) -> list[Move]:
    """Reads a name's moves, oldest first. The last names the champion."""
    return registry.records(f"{layout.CHAMPIONS}/{name}", Move)


def every_move(registry: Registry) -> dict[str, list[Move]]:
    """Reads the moves of every name, oldest first."""
    return registry.records_by_name(layout.CHAMPIONS, Move)


def champion(registry: Registry, name: str) -> Artifact | None:
    made = moves(registry, name)
    return registry.get(made[-1].model) if made else None


def require_champion(registry: Registry, name: str) -> Artifact:
    if found := champion(registry, name):
        return found
    fix = f"`danlu run` or `danlu promote model/{name}@NUMBER` gives it one"
    if not registry.store.names(f"names/model/{name}"):
        fix = suggest(name, champion_names(registry)) or fix
    raise InputError(f"`{name}` has no champion", registry.store.url, fix)


def record(registry: Registry, name: str, move: Move) -> bool:
    """Writes a move. It returns False, and nothing changes, if another has taken its number."""
    return registry.store.create(f"{layout.CHAMPIONS}/{name}/{move.number}.json", move.encode())


def promote(registry: Registry, name: str, model: Artifact, reason: str = "") -> Move | None:
    """Makes a model the champion by hand. It returns None if the model is that already."""
    model.require_files()
    while True:
        last = next(reversed(moves(registry, name)), None)
        if last and last.model == str(model.ref):
            return None
        if record(registry, name, move := Move.after(last, str(model.ref), "promote", reason)):
            return move


def roll_back(registry: Registry, name: str, reason: str = "") -> Move:
    """Undoes the latest promotion that is not yet undone."""
    current, made = require_champion(registry, name), moves(registry, name)
    standing = _succession(made)
    if len(standing) < 2:
        cause = f"there is no champion before {current.ref} to go back to"
        raise InputError(cause, f"model/{name}@champion", "choose one with `danlu promote REF`")
    registry.get(standing[-2]).require_files()
    move = Move.after(made[-1], standing[-2], "rollback", reason)
    fix = f"see `danlu champions {name}`, and roll back again if you still mean to"
    try:
        if record(registry, name, move):
            return move
    except RetryableError as error:  # unlike any other command, it is not safe just to run again
        cause = f"the rollback may or may not be recorded, since {error.cause}"
        raise DanluError(cause, f"model/{name}@champion", fix) from error
    raise InputError("the champion has just moved", f"model/{name}@champion", fix)


def _succession(made: Sequence[Move]) -> list[str]:
    """Lists the champions that no rollback has removed, oldest first."""
    standing: list[str] = []
    for move in made:
        if move.how == "rollback":
            standing.pop()
        else:
            standing.append(move.model)
    return standing
