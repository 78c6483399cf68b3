"""Freeing space. A collected artifact loses its bulk, and keeps its number, records and ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from danlu import progress
from danlu.errors import InputError
from danlu.formats.corpus import CACHE, DOCUMENTS, FETCHED, PERMUTATIONS
from danlu.formats.model import FOLDER
from danlu.kinds.drift import drift_passed
from danlu.lineage.graph import Graph, reach
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import Entry
from danlu.storage.champions import champion_names, moves
from danlu.storage.records import Amendment
from danlu.upkeep.activity import Activity, leftovers, manifest_of

_BULK = {"corpus": DOCUMENTS, "tokens": "shards", "mix": "shards", "model": FOLDER,
         "pretrained": FOLDER, "embeddings": FOLDER}  # fmt: skip
_SPARED = (f"{CACHE}/{FETCHED}/", f"{CACHE}/{PERMUTATIONS}")
_DAY = 86_400


@dataclass(frozen=True)
class _Item:
    what: str  # `artifact`, `unfinished` or `cache`
    name: str  # a ref, or a path within the workspace
    size: int
    delete: Callable[[], None]


def gc(
    workspace: Registry,
    keep: int = 2,
    idle_days: float = 7,
    cache: bool = False,
    delete: bool = False,
) -> dict[str, Any]:
    if keep < 0 or not idle_days >= 0:
        raise InputError("`keep` and `idle_days` cannot be negative", fix="give 0 or more")
    data = (workspace.store / "data").sizes()
    # Leases before artifacts: a build that ends in between has committed by then.
    running = (activity := Activity(workspace)).running
    artifacts, graph = workspace.artifacts(), Graph(workspace)
    whole = kept(graph, keep, {each for lease in running.values() for each in lease.inputs})
    items = [
        *_artifacts(workspace, [a for a in artifacts if a.manifest.fingerprint not in whole], data),
        *_unfinished(workspace, artifacts, data, activity, idle_days),
        *(_cache(workspace) if cache and not running else ()),
    ]
    if cache and running:
        progress.say("The cache is left alone while a stage is running")
    if delete and items:
        activity.require_none_began()
        with progress.track("Deleting", len(items)) as bar:
            for item in items:
                item.delete()
                bar.advance()
    return {
        "deleted": delete,
        "size": sum(item.size for item in items),
        "items": [{"what": item.what, "name": item.name, "size": item.size} for item in items],
        "running": sorted(running),
    }


def _artifacts(
    workspace: Registry, artifacts: list[Artifact], data: dict[str, int]
) -> Iterator[_Item]:
    """By what is there, not by the manifest, so that an interrupted `gc` is finished."""
    sizes: Counter[str] = Counter()
    for path, size in data.items():
        sizes["/".join(["data", *path.split("/")[:4]])] += size
    for artifact in artifacts:
        bulk = _BULK.get(artifact.ref.kind)
        if bulk and (size := sizes.pop(f"{artifact.manifest.folder}/{bulk}", 0)):
            yield _Item("artifact", str(artifact.ref), size, partial(_collect, workspace, artifact))


def _collect(workspace: Registry, artifact: Artifact) -> None:
    bulk = _BULK[artifact.ref.kind]
    if paths := [path for path in artifact.manifest.files if path.startswith(f"{bulk}/")]:
        workspace.amend(artifact, Amendment(how="collected", files=dict.fromkeys(paths)))
    artifact.store.remove(bulk)


def _unfinished(
    workspace: Registry,
    artifacts: list[Artifact],
    data: dict[str, int],
    activity: Activity,
    idle_days: float,
) -> Iterator[_Item]:
    done = {f"{each.ref.kind}/{each.manifest.fingerprint}" for each in artifacts}
    found, idle = leftovers(workspace, data, artifacts), activity.idle_seconds()
    for each in found:
        is_abandoned = each.work in done or idle.get(each.work, inf) >= idle_days * _DAY
        if is_abandoned and each.work not in activity.running and not manifest_of(workspace, each):
            remove = partial(workspace.store.remove, each.path)
            yield _Item("unfinished", each.path, each.size, remove)


def _cache(workspace: Registry) -> Iterator[_Item]:
    store = workspace.store
    folders: dict[str, dict[str, int]] = defaultdict(dict)
    for path, size in (store / "cache").sizes().items():
        if not f"cache/{path}".startswith(_SPARED):
            folders[f"cache/{path.partition('/')[0]}"][f"cache/{path}"] = size

    def remove(paths: list[str]) -> None:
        # A dump's list of runs is what says that the rest of it is there.
        store.each(store.remove, [path for path in paths if path.endswith(".json")])
        store.each(store.remove, [path for path in paths if not path.endswith(".json")])

    for folder, files in sorted(folders.items()):
        yield _Item("cache", folder, sum(files.values()), partial(remove, list(files)))


# MERGED: Which artifacts `gc` must leave whole.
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
