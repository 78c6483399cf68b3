"""The champion of a name, and the numbered records of how it has moved."""

from collections import defaultdict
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

_FOLDER = "champions"


class Move(Record):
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


def champion_names(workspace: Registry) -> list[str]:
    return workspace.store.names(_FOLDER)


def moves(workspace: Registry, name: str) -> list[Move]:
    """Oldest first. The last names the champion."""
    folder = workspace.store / f"{_FOLDER}/{name}"
    return [Move.model_validate_json(folder.read(f"{n}.json")) for n in folder.numbers()]


def every_move(workspace: Registry) -> dict[str, list[Move]]:
    """By name, and oldest first."""
    folder, found = workspace.store / _FOLDER, defaultdict(list)
    places = sorted(filter(None, map(layout.numbered, folder.walk())))
    records = folder.each(folder.read, [f"{name}/{number}.json" for name, number in places])
    for (name, _), move in zip(places, records, strict=True):
        found[name].append(Move.model_validate_json(move))
    return dict(found)


def champion(workspace: Registry, name: str) -> Artifact | None:
    made = moves(workspace, name)
    return workspace.get(made[-1].model) if made else None


def require_champion(workspace: Registry, name: str) -> Artifact:
    if found := champion(workspace, name):
        return found
    fix = f"`danlu run` or `danlu promote model/{name}@NUMBER` gives it one"
    if not workspace.store.names(f"names/model/{name}"):
        fix = suggest(name, champion_names(workspace)) or fix
    raise InputError(f"`{name}` has no champion", workspace.store.url, fix)


def record(workspace: Registry, name: str, move: Move) -> bool:
    """False, and nothing changes, if another move has taken its number."""
    return workspace.store.create(f"{_FOLDER}/{name}/{move.number}.json", move.encode())


def promote(workspace: Registry, name: str, model: Artifact, reason: str = "") -> Move | None:
    """By hand. None if it is the champion already."""
    model.require_files()
    while True:
        last = next(reversed(moves(workspace, name)), None)
        if last and last.model == str(model.ref):
            return None
        if record(workspace, name, move := Move.after(last, str(model.ref), "promote", reason)):
            return move


def roll_back(workspace: Registry, name: str, reason: str = "") -> Move:
    """Undoes the latest promotion that is not yet undone."""
    current, made = require_champion(workspace, name), moves(workspace, name)
    standing = succession(made)
    if len(standing) < 2:
        cause = f"there is no champion before {current.ref} to go back to"
        raise InputError(cause, f"model/{name}@champion", "choose one with `danlu promote REF`")
    workspace.get(standing[-2]).require_files()
    move = Move.after(made[-1], standing[-2], "rollback", reason)
    fix = f"see `danlu champions {name}`, and roll back again if you still mean to"
    try:
        if record(workspace, name, move):
            return move
    except RetryableError as error:  # unlike any other command, it is not safe just to run again
        cause = f"the rollback may or may not be recorded, since {error.cause}"
        raise DanluError(cause, f"model/{name}@champion", fix) from error
    raise InputError("the champion has just moved", f"model/{name}@champion", fix)


def succession(made: Sequence[Move]) -> list[str]:
    """The champions that no rollback has removed, oldest first."""
    standing: list[str] = []
    for move in made:
        if move.how == "rollback":
            standing.pop()
        else:
            standing.append(move.model)
    return standing
