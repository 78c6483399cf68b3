"""How two artifacts differ: in settings, in the data behind them, and in their figures."""

from collections.abc import Iterator
from typing import Any

from danlu.errors import InputError
from danlu.lineage.graph import Graph, reach
from danlu.lineage.lookups import figures_of
from danlu.storage import Artifact, Ref, Registry

Json = dict[str, Any]

_LINE = ("corpus", "pretrained", "tokenizer", "tokens", "mix")  # what goes into a model
_MODELS = {"model", "pretrained"}


def diff(workspace: Registry, first: Ref | str, second: Ref | str) -> Json:
    """Every pair in the result is the first's value, then the second's."""
    ends = workspace.get(first), workspace.get(second)
    kinds = {each.ref.kind for each in ends}
    if len(kinds) > 1 and kinds != _MODELS:
        cause = f"{ends[0].ref} and {ends[1].ref} are of different kinds"
        raise InputError(cause, fix="compare two models, two corpora, or two of any one kind")
    graph = Graph(workspace)
    one, other = lines = [_line_of(graph, each) for each in ends]
    shared = [kind for kind in (*_LINE, ends[0].ref.kind) if kind in one and kind in other]
    settings = [{kind: line[kind].manifest.settings for kind in shared} for line in lines]
    evaluations = [_evaluation_of(graph, each) for each in ends]
    return {
        "refs": [str(each.ref) for each in ends],
        "inputs": _differing(*(_origins(line, end) for line, end in zip(lines, ends, strict=True))),
        "settings": _differing(*(dict(_flattened(each)) for each in settings)),
        "files": list(_files(one, other)),
        "documents": _documents(one.get("corpus"), other.get("corpus")),
        "figures": _paired(*(_figures(each) for each in ends)),
        "evaluations": [each and str(each.ref) for each in evaluations],
        "scores": _paired(*(figures_of(each.metrics) if each else {} for each in evaluations)),
    }


def _line_of(graph: Graph, artifact: Artifact) -> dict[str, Artifact]:
    """By kind: the artifact, and the nearest of each kind that went into it."""

    def steps(ref: str) -> list[str]:
        is_start = graph.entries[ref].kind == "pretrained"  # beyond it lies another model's line
        return [] if is_start else graph.inputs(ref)

    nearest = {graph.entries[ref].kind: ref for ref in reversed(reach([str(artifact.ref)], steps))}
    return {kind: graph.workspace.get(ref) for kind, ref in nearest.items()}


def _origins(line: dict[str, Artifact], end: Artifact) -> dict[str, str]:
    origins = {kind: str(each.ref) for kind, each in line.items() if each.ref != end.ref}
    if "pretrained" in origins:
        copied = next(iter(line["pretrained"].manifest.inputs.values()), None)
        start = origins.pop("pretrained")
        origins["init_from"] = copied.ref if copied else start
    return origins


def _evaluation_of(graph: Graph, artifact: Artifact) -> Artifact | None:
    """The latest that scores tasks, or else the latest."""
    if artifact.ref.kind not in (*_MODELS, "embeddings"):
        return None
    found = [graph.entries[ref] for ref in graph.readers(str(artifact.ref), "evaluation")]
    best = max(found, key=lambda e: (bool(e.metrics.get("tasks")), e.created), default=None)
    return graph.workspace.get(best.ref) if best else None


def _figures(artifact: Artifact) -> dict[str, float]:
    drops = artifact.metrics.get("dropped_by_reason", {}).items()
    return figures_of(artifact.metrics) | {f"dropped.{reason}": count for reason, count in drops}


def _flattened(values: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _paired(one: Json, other: Json) -> Json:
    return {key: [one.get(key), other.get(key)] for key in one | other}


def _differing(one: Json, other: Json) -> Json:
    return {key: pair for key, pair in _paired(one, other).items() if pair[0] != pair[1]}


def _files(*lines: dict[str, Artifact]) -> Iterator[Json]:
    checksums: list[dict[Any, str]] = [
        {
            (source, file.name): file.sha256
            for artifact in line.values()
            for source, files in artifact.manifest.sources.items()
            for file in files
        }
        for line in lines
    ]
    for key, (before, after) in _differing(*checksums).items():
        change = "added" if before is None else "removed" if after is None else "changed"
        yield {"source": key[0], "file": key[1], "change": change, "sha256": [before, after]}


def _documents(one: Artifact | None, other: Artifact | None) -> Json | None:
    """Counts of distinct texts, by the ledgers. It holds 8 bytes for each document."""
    if one is None or other is None:
        return None
    import numpy as np

    from danlu.lineage.ledgers import text_keys

    counts = {}
    for fate, split in (("kept", "train"), ("held_out", "holdout")):
        before, after = text_keys(one, fate), text_keys(other, fate)
        shared = len(np.intersect1d(before, after, assume_unique=True))
        counts[split] = {
            "shared": shared,
            "removed": len(before) - shared,
            "added": len(after) - shared,
        }
    return counts
