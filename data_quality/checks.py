"""Checks and suites as plain data, which can be keyed without importing Great Expectations."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from danlu.errors import InputError
from danlu.recipe.documents import read_yaml
from danlu.storage import digest_of


@dataclass(frozen=True)
class Check:
    """One expectation on one table. The gate also fails it on an empty table or a null."""

    name: str  # what should be true, in a few words: "ids are unique"
    table: str
    expectation: str
    arguments: dict[str, Any]
    expected: str
    where: dict[str, Any] = field(default_factory=dict)  # only the rows with these values
    problem: str = ""  # what is wrong if it fails: "ids are repeated"
    setting: str | None = None
    advice: str = ""
    optional: bool = False

    def otherwise(self, problem: str, advice: str = "", setting: str | None = None) -> Self:
        """What a refusal says: what is wrong, what to do, and the recipe key to change."""
        return replace(self, problem=problem, advice=advice, setting=setting)

    def if_measured(self) -> Self:
        """For a column that came after a release, whose artifacts are judged without it."""
        return replace(self, optional=True)

    def only(self, **where: Any) -> Self:
        return replace(self, where=where)


def between(
    name: str, table: str, column: str, low: float | None = None, high: float | None = None
) -> Check:
    """Every row's value lies in the range, ends included."""
    bounds = [f"{sign} {end:g}" for sign, end in (("≥", low), ("≤", high)) if end is not None]
    expected = f"{column} = {low:g}" if low == high else f"{column} {' and '.join(bounds)}"
    arguments = {"column": column, "min_value": low, "max_value": high}
    return Check(name, table, "expect_column_values_to_be_between", arguments, expected)


def zero(name: str, table: str, column: str) -> Check:
    return between(name, table, column, 0, 0)


def equal(name: str, table: str, column: str, other: str) -> Check:
    """Two columns agree in every row."""
    arguments = {"column_A": column, "column_B": other}
    expectation = "expect_column_pair_values_to_be_equal"
    return Check(name, table, expectation, arguments, f"{column} = {other}")


def total_at_least(name: str, table: str, column: str, low: float) -> Check:
    arguments = {"column": column, "min_value": low}
    expected = f"the sum of {column} ≥ {low:g}"
    return Check(name, table, "expect_column_sum_to_be_between", arguments, expected)


@dataclass(frozen=True)
class Suite:
    """What a gate asks: the built-in checks, and the user's own."""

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
