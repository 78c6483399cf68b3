"""Judges an artifact's measurements with Great Expectations, and writes its Data Docs pages."""

import html
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from danlu.errors import suggest
from danlu.io.store import Store
from danlu.storage import Artifact, Judgement
from danlu.storage.records import Example, Finding
from data_quality.checks import Check, Suite
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.views import IndexView, PageView

_RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": 20}


def judge(artifact: Artifact, suite: Suite, workspace: Store) -> Judgement:
    """Runs the suite on the artifact's stored measurements, and writes its Data Docs."""
    ref = artifact.ref
    folder = f"data-docs/{ref.kind}/{ref.name}/{ref.number}-{suite.key[:8]}"
    with tempfile.TemporaryDirectory(prefix="danlu-docs-") as site:
        findings = examine(Measurements.read(artifact.store), suite, Path(site), str(ref))
        index = _publish_site(Path(site), workspace, folder)
    return Judgement(key=suite.key, findings=findings, data_docs=index)


def examine(
    measurements: Measurements, suite: Suite, site: Path | None = None, title: str = "gate"
) -> list[Finding]:
    """One finding for each check, in the suite's order."""
    checks = [check for check in suite.checks if _applies(check, measurements)]
    validations = [_Validation.of(check, measurements, guarded=True) for check in checks]
    validations += [
        _Validation.of(check, measurements, guarded=False) for check in suite.own_checks
    ]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    if site:
        _add_site(context, site)
    source = context.data_sources.add_pandas("measurements")
    runnable = [each for each in validations if each.error is None]
    for batch in dict.fromkeys(each.batch for each in runnable):
        together = [each for each in runnable if each.batch == batch]
        _run_checkpoint(context, source, f"{suite.kind} {batch}", together, title)
    if site:
        _build_site(context)
    return [
        finding_for(each.check, each.rows, each.results, each.error, measurements)
        for each in validations
    ]


def _applies(check: Check, measurements: Measurements) -> bool:
    rows = measurements.tables.get(check.table, [])
    return not check.optional or any(check.arguments["column"] in row for row in rows)


@dataclass
class _Validation:
    """A check, the rows that it is about, and what came of it."""

    check: Check
    batch: str
    rows: list[Row]
    expectations: list[Any] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def of(cls, check: Check, measurements: Measurements, guarded: bool) -> "_Validation":
        tables = measurements.tables
        table = check.table or next(iter(tables), "")
        rows = [row for row in tables.get(table, []) if check.where.items() <= row.items()]
        made = cls(check, " ".join([table, *map(str, check.where.values())]), rows)
        if table not in tables:
            made.error = f"there is no table `{table}`; {suggest(table, tables)}"
        elif not rows:
            # Great Expectations would pass most expectations on no rows at all.
            made.error = f"there are no measurements of `{made.batch}`"
        else:
            try:
                made.expectations = _expectations(check, guarded)
            except Exception as error:  # an unknown type and a bad argument share no class
                made.error = f"the expectation is not valid: {' '.join(str(error).split())}"
        return made


def _expectations(check: Check, guarded: bool) -> list[Any]:
    specified = [(check.expectation, check.arguments)]
    if guarded:  # most expectations skip nulls, and a NaN is stored as one
        columns = [value for key, value in check.arguments.items() if key.startswith("column")]
        specified += [("expect_column_values_to_not_be_null", {"column": name}) for name in columns]
    return [
        ExpectationConfiguration(type=kind, kwargs=dict(arguments)).to_domain_obj()
        for kind, arguments in specified
    ]


def _run_checkpoint(
    context: Any, source: Any, name: str, validations: list[_Validation], title: str
) -> None:
    name = "".join(letter if letter.isalnum() else "-" for letter in name)
    # A suite keeps only one of two equal expectations, so results are shared by their content.
    distinct = {_identity(one): one for each in validations for one in each.expectations}
    for identity, expectation in distinct.items():
        expectation.meta = {"key": list(distinct).index(identity)}
    suite = context.suites.add(gx.ExpectationSuite(name, expectations=list(distinct.values())))
    batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe("all")
    definition = gx.ValidationDefinition(name=name, data=batch, suite=suite)
    checkpoint = gx.Checkpoint(
        name=name,
        validation_definitions=[context.validation_definitions.add(definition)],
        result_format=_RESULT_FORMAT,
    )
    outcome = context.checkpoints.add(checkpoint).run(
        batch_parameters={"dataframe": pd.DataFrame(validations[0].rows)},
        run_id=gx.RunIdentifier(run_name=title.replace("/", " ")),
    )
    (validated,) = outcome.run_results.values()
    results = {result.expectation_config.meta["key"]: result for result in validated.results}
    for each in validations:
        keys = [list(distinct).index(_identity(one)) for one in each.expectations]
        each.results = [results[key] for key in keys]


def _identity(expectation: Any) -> str:
    return repr((expectation.expectation_type, expectation.configuration.kwargs))


def _add_site(context: Any, folder: Path) -> None:
    for name in context.get_site_names():
        context.delete_data_docs_site(name)
    context.add_data_docs_site(
        "danlu",
        {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {
                "class_name": "TupleFilesystemStoreBackend",
                "base_directory": str(folder),
            },
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder", **_view(IndexView)},
            "site_section_builders": {
                section: _view(PageView) for section in ("expectations", "validations")
            },
        },
    )


def _view(view: type) -> dict[str, Any]:
    return {"view": {"module_name": view.__module__, "class_name": view.__name__}}


def _build_site(context: Any) -> None:
    # Great Expectations writes unexpected values into its pages as HTML, and ours are documents.
    results = context.validation_results_store
    for key in results.list_keys():
        validation = results.get(key)
        for each in validation.results:
            each.result = _escaped(each.result)
        results.set(key, validation)
    context.build_data_docs()


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return html.escape(value) if isinstance(value, str) else value


def _publish_site(site: Path, workspace: Store, folder: str) -> str:
    """Copies the pages to the workspace, and returns the path of their index."""
    for name in Store(str(site)).walk():
        if not name.startswith("static/fonts/") and not name.endswith(".gif"):  # megabytes, unused
            workspace.upload(site / name, f"{folder}/{name}")
    return f"{folder}/index.html"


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
