"""A gate's suite: the built-in checks, and the user's own."""

import json
from dataclasses import dataclass
from typing import Any, Self

from danlu.errors import InputError
from danlu.recipe.documents import read_yaml
from danlu.storage import digest_of
from data_quality.checks import Check


@dataclass(frozen=True)
class Suite:
    kind: str
    checks: list[Check]
    own_checks: list[Check]

    @classmethod
    def assemble(cls, kind: str, checks: list[Check], own_suite: str | None) -> Self:
        return cls(kind, checks, _read_own_checks(kind, own_suite) if own_suite else [])

    @property
    def key(self) -> str:
        """Changes with any expectation or threshold, but not with their wording."""
        every = [*self.checks, *self.own_checks]
        return digest_of([(c.table, c.where, c.expectation, c.arguments) for c in every])


def _read_own_checks(kind: str, location: str) -> list[Check]:
    document = json.loads(json.dumps(read_yaml(location, "suite"), default=str))
    entries = document.get("expectations") if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise InputError("this suite has no `expectations`", location, "see docs/gates.md")
    return [
        _own_check(kind, entry, f"{location}, expectation {number}")
        for number, entry in enumerate(entries, 1)
    ]


def _own_check(kind: str, entry: Any, place: str) -> Check:
    match entry:
        case {"type": str(expectation), "kwargs": dict(arguments), **rest} if isinstance(
            meta := rest.get("meta") or {}, dict
        ):
            return Check(
                name=str(rest.get("description") or expectation.replace("_", " ")),
                table=str(meta.get("table", "")),
                expectation=expectation,
                arguments=arguments,
                expected=", ".join(f"{key}={value!r}" for key, value in arguments.items()),
                setting=f"gates.{kind}.suite",
                advice="this is an expectation of your own suite",
            )
    raise InputError("an expectation needs a `type` and its `kwargs`", place, "see docs/gates.md")
