"""Expectations as plain data, so that a suite can be keyed without importing Great Expectations."""

from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Check:
    """One expectation on one table. The gate also fails it on an empty table or a null."""

    name: str  # what should be true, in a few words: "ids are unique"
    table: str
    expectation: str
    arguments: dict[str, Any]
    expected: str
    where: dict[str, Any] = field(default_factory=dict)  # only the rows with these values
    setting: str | None = None
    advice: str = ""
    optional: bool = False

    def fix(self, advice: str, setting: str | None = None) -> Self:
        """What to do on a refusal, and the recipe key to change."""
        return replace(self, advice=advice, setting=setting)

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
