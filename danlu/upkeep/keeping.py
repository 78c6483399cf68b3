"""Which artifacts `gc` must leave whole."""

from collections import defaultdict
from collections.abc import Collection

from danlu.formats.drift import drift_passed
from danlu.lineage.catalogue import Entry
from danlu.lineage.graph import Graph, reach
from danlu.workspace.champions import champion_names, moves

# An evaluation or a verdict holds no model back. An ablation does, so that it can take more seeds.
_ROOTS = ("corpus", "pretrained", "tokens", "mix", "model", "embeddings", "ablation")


def kept(graph: Graph, versions: int, in_use: Collection[str]) -> set[str]:
    """Fingerprints, since an artifact may have several refs. So is `in_use`."""
    workspace, entries = graph.workspace, graph.entries
    # Every former champion too: a rollback may return to it.
    crowned = [move.model for name in champion_names(workspace) for move in moves(workspace, name)]
    ancestors = reach((ref for ref in crowned if ref in entries), graph.made_from)
    running = [ref for ref, entry in entries.items() if entry.fingerprint in in_use]
    needed = reach([*running, *_recent(graph, versions), *_parents(graph)], graph.inputs)
    return {entries[ref].fingerprint for ref in ancestors | needed}


def _recent(graph: Graph, versions: int) -> list[str]:
    """Those that were turned down crowd out no others, and only the very latest stays itself."""
    lines: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in graph.of_kind(*_ROOTS):
        if not (entry.kind == "pretrained" and entry.inputs):  # a copy of one of our own models
            lines[entry.kind, entry.name].append(entry)
    return [
        entry.ref
        for line in (lines.values() if versions else ())
        for entry in [line[-1], *[each for each in line if graph.is_accepted(each.ref)][-versions:]]
    ]


def _parents(graph: Graph) -> list[str]:
    """The corpus that each name's next one will grow from."""
    accepted = [entry for entry in graph.of_kind("corpus") if entry.status == "accepted"]
    passed = {name: drift_passed(graph.workspace, name) for name in {e.name for e in accepted}}
    return list(
        {e.name: e.ref for e in accepted if passed[e.name].get(e.fingerprint, True)}.values()
    )
