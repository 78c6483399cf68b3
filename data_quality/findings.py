"""Turns what Great Expectations returned for a check into words."""

from typing import Any

from danlu.storage.records import Example, Finding
from data_quality.checks import Check
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example

# The first of these columns that a table has says which row is which.
_LABELS = ("id", "files", "shard", "task", "source", "tensor", "token")


def finding_for(
    check: Check, rows: list[Row], results: list[Any], error: str | None, measured: Measurements
) -> Finding:
    """`results` holds the check's own, then those of the expectations that guard it from nulls."""
    error = error or next(filter(None, map(_exception_in, results)), None)
    passed = error is None and all(result.success for result in results)
    offenders = [] if error else [rows[index] for index in _unexpected_rows(results[0])]
    if error:
        observed = f"the check could not run: {error}"
    elif not all(guard.success for guard in results[1:]):
        observed = "a value that is missing or not finite"
    else:
        observed = _observed(check, results[0].result, rows, offenders)
    return Finding(
        check=check.name,
        problem="" if passed or error else check.problem,
        expectation=check.expectation,
        passed=passed,
        expected=check.expected,
        observed=observed,
        setting=check.setting,
        advice=check.advice,
        examples=[] if passed else _examples(check, offenders, measured),
    )


def _exception_in(result: Any) -> str | None:
    # Either one report, or a report for each metric that failed.
    info = result.exception_info or {}
    reports = [info] if "raised_exception" in info else info.values()
    return next((str(r["exception_message"]) for r in reports if r["raised_exception"]), None)


def _unexpected_rows(result: Any) -> list[int]:
    return [i for i in result.result.get("partial_unexpected_index_list") or [] if type(i) is int]


def _observed(check: Check, result: dict[str, Any], rows: list[Row], offenders: list[Row]) -> str:
    if "observed_value" in result:
        return _show(result["observed_value"])
    columns = [name for key, name in check.arguments.items() if key.startswith("column")]
    columns = [name for name in columns if isinstance(name, str)]
    if offenders and columns:
        shown = [
            _show_row(row, columns, labelled=len(rows) > 1) for row in offenders[:MAX_EXAMPLES]
        ]
        others = result.get("unexpected_count", 0) - len(shown)
        return "; ".join(shown) + (f"; and {others:,} more" if others > 0 else "")
    values = [row.get(columns[0]) for row in rows] if columns else []
    numbers = [value for value in values if isinstance(value, int | float)]
    if numbers:
        return " to ".join(dict.fromkeys([_show(min(numbers)), _show(max(numbers))]))
    return f"{result.get('unexpected_count', 0):,} of {len(rows):,} rows unexpected"


def _show_row(row: Row, columns: list[str], labelled: bool) -> str:
    label = next((f" ({row[name]})" for name in _LABELS if name in row and labelled), "")
    return " against ".join(_show(row.get(column)) for column in columns) + label


def _show(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{int(value):,}" if float(value).is_integer() else f"{value:.4g}"
    return example("", str(value)).text


def _examples(check: Check, offenders: list[Row], measured: Measurements) -> list[Example]:
    documents = [example(str(row["id"]), row.get("text") or "") for row in offenders if "id" in row]
    return (measured.examples.get(check.name) or documents)[:MAX_EXAMPLES]
