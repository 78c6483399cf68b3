"""How two artifacts differ: in settings, in the data behind them, and in their figures."""

from collections.abc import Iterator
from typing import Any, Literal, TypedDict, TypeVar

from danlu.errors import InputError
from danlu.kinds import kind_of
from danlu.lineage.graph import Graph, reach
from danlu.lineage.lookups import figures_of
from danlu.storage import Artifact, Registry
from danlu.wording import dotted

Key = TypeVar("Key")
Value = TypeVar("Value")

_LINE = ("corpus", "pretrained", "tokenizer", "tokens", "mix")  # what goes into a model
_MODELS = {"model", "pretrained"}


class FileChange(TypedDict):
    source: str
    file: str
    change: Literal["added", "removed", "changed"]
    sha256: list[str | None]


class DocumentChanges(TypedDict):
    """Counts of the distinct texts in one split."""

    shared: int
    removed: int
    added: int


class Diff(TypedDict):
    """Each list of two holds the first artifact's value, and then the second's."""

    refs: list[str]
    inputs: dict[str, list[str | None]]  # by kind, where they differ
    settings: dict[str, list[Any]]  # by dotted key, where they differ
    files: list[FileChange]
    documents: dict[str, DocumentChanges] | None  # by split; None without a corpus on each side
    figures: dict[str, list[float | None]]
    evaluations: list[str | None]
    scores: dict[str, list[float | None]]


def diff(registry: Registry, first: Artifact, second: Artifact) -> Diff:
    ends = first, second
    kinds = {each.ref.kind for each in ends}
    if len(kinds) > 1 and kinds != _MODELS:
        cause = f"{first.ref} and {second.ref} are of different kinds"
        raise InputError(cause, fix="compare two models, two corpora, or two of any one kind")
    graph = Graph(registry)
    one, other = lines = [_line_of(graph, each) for each in ends]
    shared = [kind for kind in (*_LINE, first.ref.kind) if kind in one and kind in other]
    settings = [{kind: line[kind].manifest.settings for kind in shared} for line in lines]
    evaluations = [_evaluation_of(graph, each) for each in ends]
    return Diff(
        refs=[str(each.ref) for each in ends],
        inputs=_differing(_origins(one, first), _origins(other, second)),
        settings=_differing(*(dict(dotted(each)) for each in settings)),
        files=list(_files(one, other)),
        documents=_documents(one.get("corpus"), other.get("corpus")),
        figures=_paired(_figures(first), _figures(second)),
        evaluations=[str(each.ref) if each else None for each in evaluations],
        scores=_paired(*(figures_of(each.metrics) if each else {} for each in evaluations)),
    )


def _line_of(graph: Graph, artifact: Artifact) -> dict[str, Artifact]:
    """Gathers, by kind, the artifact and the nearest of each kind that went into it."""

    def steps(ref: str) -> list[str]:
        is_start = graph.entries[ref].kind == "pretrained"  # beyond it lies another model's line
        return [] if is_start else graph.inputs(ref)

    nearest = {graph.entries[ref].kind: ref for ref in reversed(reach([str(artifact.ref)], steps))}
    return {kind: graph.registry.get(ref) for kind, ref in nearest.items()}


def _origins(line: dict[str, Artifact], end: Artifact) -> dict[str, str]:
    origins = {kind: str(each.ref) for kind, each in line.items() if each.ref != end.ref}
    if "pretrained" in origins:
        copied = next(iter(line["pretrained"].manifest.inputs.values()), None)
        start = origins.pop("pretrained")
        origins["init_from"] = copied.ref if copied else start
    return origins


def _evaluation_of(graph: Graph, artifact: Artifact) -> Artifact | None:
    """Finds a model's latest evaluation that scores tasks, or else its latest."""
    if artifact.ref.kind == "finetuned":  # which has its own scores
        return artifact
    if not kind_of(artifact.ref.kind).has_weights:
        return None
    found = [graph.entries[ref] for ref in graph.readers(str(artifact.ref), "evaluation")]
    best = max(found, key=lambda e: (bool(e.metrics.get("tasks")), e.created), default=None)
    return graph.registry.get(best.ref) if best else None


def _figures(artifact: Artifact) -> dict[str, float]:
    drops = artifact.metrics.get("dropped_by_reason", {}).items()
    return figures_of(artifact.metrics) | {f"dropped.{reason}": count for reason, count in drops}


def _paired(one: dict[Key, Value], other: dict[Key, Value]) -> dict[Key, list[Value | None]]:
    return {key: [one.get(key), other.get(key)] for key in one | other}


def _differing(one: dict[Key, Value], other: dict[Key, Value]) -> dict[Key, list[Value | None]]:
    return {key: pair for key, pair in _paired(one, other).items() if pair[0] != pair[1]}


def _files(*lines: dict[str, Artifact]) -> Iterator[FileChange]:
    checksums = [
        {
            (source, file.name): file.sha256
            for artifact in line.values()
            for source, files in artifact.manifest.sources.items()
            for file in files
        }
        for line in lines
    ]
    for (source, name), (before, after) in _differing(*checksums).items():
        yield FileChange(
            source=source,
            file=name,
            change="added" if before is None else "removed" if after is None else "changed",
            sha256=[before, after],
        )


def _documents(one: Artifact | None, other: Artifact | None) -> dict[str, DocumentChanges] | None:
    """Compares two corpora's texts by their ledgers, holding 8 bytes for each document."""
    if one is None or other is None:
        return None
    import numpy as np

    from danlu.lineage.ledgers import text_keys

    counts: dict[str, DocumentChanges] = {}
    for fate, split in (("kept", "train"), ("held_out", "holdout")):
        before, after = text_keys(one, fate), text_keys(other, fate)
        shared = len(np.intersect1d(before, after, assume_unique=True))
        counts[split] = {
            "shared": shared,
            "removed": len(before) - shared,
            "added": len(after) - shared,
        }
    return counts
