"""The look-ups that read only records: `ls`, `show` and `lineage`."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, TypedDict, cast, get_args

from danlu.errors import InputError, suggest
from danlu.lineage.graph import Direction, Graph, reach
from danlu.lineage.marks import SAW_PURGED, marker, marks_of, words
from danlu.lineage.standing import Marks
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.catalogue import STANDS, Entry, Word
from danlu.storage.records import SourceFileJson
from danlu.storage.refs import KINDS
from danlu.storage.registry import Altered, Status, Summary

STATUSES = (*get_args(Word), "collected", "purged", SAW_PURGED)

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt,
                "=": operator.eq}  # fmt: skip
_CONDITION = re.compile(r"\s*([^<>=]+?)\s*(?:(<=|>=|<|>|=)=?\s*(\S+))?\s*")
_AGE = re.compile(r"(\d{1,4})([hdw])")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


class Listed(Summary, Marks):
    """A row of `ls`. Of the metrics it has only the plain numbers, and an evaluation's `tasks`."""

    drifted: bool


class Shown(Summary, Marks):
    """What `show` gives: these keys, and every field of the manifest."""

    location: str
    shared: dict[str, str]  # the files that are not under `location`, and where each is
    gate: dict[str, Any] | None  # a Judgement
    amendments: list[dict[str, Any]]


class Node(Marks):
    """An artifact in a lineage."""

    status: Status
    altered: Altered | None
    inputs: list[str]
    parent: str | None
    used_by: list[str]
    hub: str | None  # the published model that it was imported from
    fingerprint: str
    sources: dict[str, list[SourceFileJson]]
    created: str


class Lineage(TypedDict):
    ref: str
    direction: Direction
    artifacts: dict[str, Node]  # by ref, nearest first


def ls(
    registry: Registry,
    kind: str | None,
    name: str | None,
    status: str | None,
    since: str | date | None,
    until: str | date | None,
    metrics: Sequence[str],
) -> list[Listed]:
    _require_among(kind, KINDS, "a kind of artifact")
    _require_among(status, STATUSES, "a status")
    first = _moment(since, timedelta(0)) if since else datetime.min.replace(tzinfo=UTC)
    last = _moment(until, timedelta(days=1)) if until else datetime.max.replace(tzinfo=UTC)
    graph = Graph(registry)
    entries = graph.of_kind(*([kind] if kind else KINDS))
    tests = [_test(each, entries) for each in ([metrics] if isinstance(metrics, str) else metrics)]
    marks = marker(graph)
    rows = (
        _listed(entry, marks(entry.ref))
        for entry in entries
        if (not name or fnmatchcase(entry.name, name))
        and first <= datetime.fromisoformat(entry.created) < last
        and all(test(entry) for test in tests)
    )
    return [row for row in rows if not status or _has_status(row, status)]


def _listed(entry: Entry, marks: Marks) -> Listed:
    return {
        "ref": entry.ref,
        "kind": entry.kind,
        "status": entry.status,
        "altered": entry.altered,
        **marks,
        "drifted": marks["standing"] == "drifted",
        "created": datetime.fromisoformat(entry.created).isoformat(timespec="seconds"),
        "size": entry.size,
        "metrics": entry.metrics,
    }


def _has_status(row: Listed, status: str) -> bool:
    return row["standing"] in STANDS if status == "accepted" else status in words(row)


def figures_of(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Picks the plain numbers by name, and each score of an evaluation as `TASK.METRIC`."""
    tasks = metrics.get("tasks")
    scores = {
        f"{task}.{metric}": score
        for task, each in (tasks.items() if isinstance(tasks, dict) else ())
        for metric, score in each.items()
    }
    return {name: v for name, v in {**metrics, **scores}.items() if type(v) in (int, float)}


def metric_of(condition: str) -> str:
    """Returns the metric that a condition such as `validation_loss<3` is about."""
    return re.split("[<>=]", condition)[0].strip()


def _test(condition: str, entries: list[Entry]) -> Callable[[Entry], bool]:
    """Turns a condition on a metric into a filter of entries."""
    name = metric_of(condition)
    try:
        _, sign, given = _CONDITION.fullmatch(condition).groups()  # type: ignore[union-attr]
        bound = float(given or 0)
    except (AttributeError, ValueError):
        fix = "write a metric, or one such as 'validation_loss<3' or 'sst2.accuracy>=80'"
        raise InputError(f"`{condition}` is not a condition on a metric", fix=fix) from None
    figures = {entry.ref: figures_of(entry.metrics) for entry in entries}
    if known := {each for own in figures.values() for each in own}:
        _require_among(name, sorted(known), "a metric of these artifacts")

    def test(entry: Entry) -> bool:
        value = figures[entry.ref].get(name)
        return value is not None and (not sign or _COMPARISONS[sign](value, bound))

    return test


def _require_among(word: str | None, known: Sequence[str], what: str) -> None:
    if word and word not in known:
        raise InputError(f"`{word}` is not {what}", fix=suggest(word, known))


def _moment(given: str | date, into_day: timedelta) -> datetime:
    """Parses a date or an age. A bare date is its whole day, and a time with no zone is local."""
    text = given if isinstance(given, str) else given.isoformat()
    if age := _AGE.fullmatch(text):
        return datetime.now(UTC) - int(age[1]) * _UNITS[age[2]]
    try:
        moment = datetime.fromisoformat(text).astimezone()
        return moment + into_day if len(text) <= len("YYYY-MM-DD") else moment
    except (ValueError, OverflowError):
        fix = "write it as 2026-03-01 or 2026-03-01T08:00, or as an age such as 12h, 7d or 4w"
        raise InputError(f"`{text}` is not a date", fix=fix) from None


def show(registry: Registry, artifact: Artifact) -> Shown:
    gate = None
    if judgement := artifact.judgement:
        docs = judgement.data_docs and registry.store.locate(judgement.data_docs)
        gate = judgement.model_dump(mode="json") | {"data_docs": docs}
    shown: Shown = {
        **artifact.summary(),
        **marks_of(registry, artifact),
        "location": artifact.store.url,
        "shared": artifact.shared,
        "gate": gate,
        "amendments": [each.model_dump(mode="json") for each in artifact.amendments],
    }
    return cast(Shown, artifact.manifest.model_dump(mode="json") | shown)


def lineage(registry: Registry, ref: Ref | str, direction: Direction, depth: int | None) -> Lineage:
    root, graph = str(registry.get(ref).ref), Graph(registry)
    reached = registry.load_all(reach([root], graph.steps(direction), depth))
    marks = marker(graph)
    nodes = {str(each.ref): _node(each, graph, marks(str(each.ref))) for each in reached}
    return Lineage(ref=root, direction=direction, artifacts=nodes)


def _node(artifact: Artifact, graph: Graph, marks: Marks) -> Node:
    manifest = artifact.manifest
    stored = manifest.model_dump(mode="json", include={"sources", "created"})
    return {
        "status": artifact.status,
        "altered": artifact.altered,
        "inputs": [each.ref for each in manifest.inputs.values()],
        "parent": manifest.parent.ref if manifest.parent else None,
        "used_by": graph.made_into(str(artifact.ref)),
        "hub": manifest.settings.get("hub"),
        "fingerprint": manifest.fingerprint,
        "sources": stored["sources"],
        "created": stored["created"],
        **marks,
    }
