"""Artifacts chosen by kind, name, status, date and metric."""

import operator
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, get_args

from danlu.errors import InputError, suggest
from danlu.lineage.graph import Direction, Graph, reach
from danlu.lineage.marks import SAW_PURGED, marker, marks_of, words
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.catalogue import STANDS, Entry, Word
from danlu.storage.refs import KINDS
from danlu.wording import number

STATUSES = (*get_args(Word), "collected", "purged", SAW_PURGED)

_HEADLINES = {
    "corpus": ("kept", "{} documents"),
    "drift": ("corpus", "of {}"),
    "novelty": ("new_documents", "{} new documents"),
    "pretrained": ("parameters", "{} parameters"),
    "tokenizer": ("vocab_size", "{} entries"),
    "tokens": ("train_tokens", "{} tokens"),
    "mix": ("train_tokens", "{} tokens"),
    "model": ("validation_loss", "validation loss {}"),
    "embeddings": ("dimensions", "{} dimensions"),
    "evaluation": ("perplexity", "perplexity {}"),
    "verdict": ("answer", "{}"),
    "ablation": ("study", "{}"),
}
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt,
                "=": operator.eq}  # fmt: skip
_CONDITION = re.compile(r"\s*([^<>=]+?)\s*(?:(<=|>=|<|>|=)=?\s*(\S+))?\s*")
_AGE = re.compile(r"(\d{1,4})([hdw])")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def ls(
    workspace: Registry,
    kind: str | None = None,
    name: str | None = None,
    status: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    metrics: Sequence[str] = (),
) -> list[dict[str, Any]]:
    _require_among(kind, KINDS, "a kind of artifact")
    _require_among(status, STATUSES, "a status")
    first = _moment(since, timedelta(0)) if since else datetime.min.replace(tzinfo=UTC)
    last = _moment(until, timedelta(days=1)) if until else datetime.max.replace(tzinfo=UTC)
    graph = Graph(workspace)
    entries = graph.of_kind(*([kind] if kind else KINDS))
    tests = [_test(each, entries) for each in ([metrics] if isinstance(metrics, str) else metrics)]
    listed, marks_of = [], marker(graph)
    for entry in entries:
        created = datetime.fromisoformat(entry.created)
        row = _row(entry, created, marks_of(entry.ref))
        if (
            (not name or fnmatchcase(entry.name, name))
            and (not status or _has_status(row, status))
            and first <= created < last
            and all(test(entry) for test in tests)
        ):
            listed.append(row)
    return listed


def _has_status(row: dict[str, Any], status: str) -> bool:
    return row["standing"] in STANDS if status == "accepted" else status in words(row)


def _row(entry: Entry, created: datetime, marks: dict[str, Any]) -> dict[str, Any]:
    return {
        "ref": entry.ref,
        "kind": entry.kind,
        "status": entry.status,
        "altered": entry.altered,
        **marks,
        "drifted": marks["standing"] == "drifted",
        "created": created.isoformat(timespec="seconds"),
        "size": entry.size,
        "metrics": entry.metrics,
    }


def figures_of(metrics: dict[str, Any]) -> dict[str, float]:
    """Plain numbers by name, and each score of an evaluation as `TASK.METRIC`."""
    tasks = metrics.get("tasks")
    scores = {
        f"{task}.{metric}": score
        for task, each in (tasks.items() if isinstance(tasks, dict) else ())
        for metric, score in each.items()
    }
    return {name: v for name, v in (metrics | scores).items() if type(v) in (int, float)}


def headline(kind: str, metrics: dict[str, Any]) -> str:
    """The figure by which a person tells one version from the next."""
    metric, wording = _HEADLINES.get(kind, ("", ""))
    parts = [wording.format(number(metrics[metric]))] if metric in metrics else []
    if kind == "evaluation":
        scores = figures_of({"tasks": metrics.get("tasks")})
        parts += [f"{name} {score:.1f}" for name, score in list(scores.items())[:1]]
    return ", ".join(parts)


def metric_of(condition: str) -> str:
    return re.split("[<>=]", condition)[0].strip()


def _test(condition: str, entries: list[Entry]) -> Callable[[Entry], bool]:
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
    """A bare date stands for the whole day. Without a zone, times are local, as `ls` shows them."""
    text = given if isinstance(given, str) else given.isoformat()
    if age := _AGE.fullmatch(text):
        return datetime.now(UTC) - int(age[1]) * _UNITS[age[2]]
    try:
        moment = datetime.fromisoformat(text).astimezone()
        return moment + into_day if len(text) <= len("YYYY-MM-DD") else moment
    except (ValueError, OverflowError):
        fix = "write it as 2026-03-01 or 2026-03-01T08:00, or as an age such as 12h, 7d or 4w"
        raise InputError(f"`{text}` is not a date", fix=fix) from None


# MERGED: One artifact, or one with all that it came from or led to, as JSON values.
def show(workspace: Registry, ref: Ref | str) -> dict[str, Any]:
    artifact = workspace.get(ref)
    judgement = artifact.judgement
    docs = judgement and judgement.data_docs and workspace.store.locate(judgement.data_docs)
    return (
        artifact.manifest.model_dump(mode="json")
        | artifact.summary()
        | marks_of(workspace, artifact)
        | {
            "location": artifact.store.url,
            "gate": judgement and judgement.model_dump(mode="json") | {"data_docs": docs},
            "amendments": [each.model_dump(mode="json") for each in artifact.amendments],
        }
    )


def lineage(
    workspace: Registry, ref: Ref | str, direction: Direction = "up", depth: int | None = None
) -> dict[str, Any]:
    root, graph = str(workspace.get(ref).ref), Graph(workspace)
    reached = reach([root], graph.steps(direction), depth)
    artifacts = workspace.load_all(map(Ref.parse, reached))
    marks = marker(graph)
    described = {
        ref: _described(artifact, graph) | marks(ref)
        for ref, artifact in zip(reached, artifacts, strict=True)
    }
    return {"ref": root, "direction": direction, "artifacts": described}


def _described(artifact: Artifact, graph: Graph) -> dict[str, Any]:
    manifest, ref = artifact.manifest, str(artifact.ref)
    return {
        "status": artifact.status,
        "altered": artifact.altered,
        "inputs": [each.ref for each in manifest.inputs.values()],
        "parent": manifest.parent and manifest.parent.ref,
        "used_by": graph.made_into(ref),
        "hub": manifest.settings.get("hub"),
    } | manifest.model_dump(mode="json", include={"sources", "fingerprint", "created"})
