"""Freeing space. A collected artifact loses its bulk, and keeps its number, records and ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal, TypedDict

from danlu import progress
from danlu.errors import InputError
from danlu.formats.corpus import CACHE, FETCHED, PERMUTATIONS
from danlu.formats.model import EVALUATION_CACHE, SPARE_WEIGHTS
from danlu.kinds import kind_of
from danlu.kinds.drift import drift_passed
from danlu.lineage.graph import Graph, reach
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import Entry
from danlu.storage.champions import every_move
from danlu.storage.records import Amendment
from danlu.storage.refs import KINDS
from danlu.upkeep.activity import Activity, leftovers, manifest_of

_SPARED = (f"{CACHE}/{FETCHED}/", f"{CACHE}/{PERMUTATIONS}")
_DAY = 86_400

What = Literal["artifact", "unfinished", "cache"]


class Garbage(TypedDict):
    what: What
    name: str  # a ref, or a path within the workspace
    size: int


class Collected(TypedDict):
    """What `gc` freed, or would free."""

    deleted: bool
    size: int
    items: list[Garbage]
    running: list[str]  # the work that was under way, and was spared


@dataclass(frozen=True)
class _Item:
    what: What
    name: str
    size: int
    delete: Callable[[], None]


def gc(registry: Registry, keep: int, idle_days: float, cache: bool, delete: bool) -> Collected:
    if keep < 0 or not idle_days >= 0:
        raise InputError("`keep` and `idle_days` cannot be negative", fix="give 0 or more")
    data = (registry.store / "data").sizes()
    # Leases before artifacts: a build that ends in between has committed by then.
    running = (activity := Activity(registry)).running
    artifacts, graph = registry.artifacts(), Graph(registry)
    whole = _kept(graph, keep, {each for lease in running.values() for each in lease.inputs})
    items = [
        *_artifacts(registry, [a for a in artifacts if a.manifest.fingerprint not in whole], data),
        *_unfinished(registry, artifacts, data, activity, idle_days),
        *(() if running else _cache(registry, cache)),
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
    registry: Registry, artifacts: list[Artifact], data: dict[str, int]
) -> Iterator[_Item]:
    """Goes by the files that are there, not by the manifest, to finish an interrupted `gc`."""
    sizes: Counter[str] = Counter()
    for path, size in data.items():
        sizes["/".join(["data", *path.split("/")[:4]])] += size
    for artifact in artifacts:
        bulk = kind_of(artifact.ref.kind).bulk
        if bulk and (size := sizes.pop(f"{artifact.manifest.folder}/{bulk}", 0)):
            collect = partial(_collect, registry, artifact, bulk)
            yield _Item("artifact", str(artifact.ref), size, collect)


def _collect(registry: Registry, artifact: Artifact, bulk: str) -> None:
    if paths := [path for path in artifact.manifest.files if path.startswith(f"{bulk}/")]:
        registry.amend(artifact, Amendment(how="collected", files=dict.fromkeys(paths)))
    artifact.store.remove(bulk)


def _unfinished(
    registry: Registry,
    artifacts: list[Artifact],
    data: dict[str, int],
    activity: Activity,
    idle_days: float,
) -> Iterator[_Item]:
    done = {f"{each.ref.kind}/{each.manifest.fingerprint}" for each in artifacts}
    found, idle = leftovers(registry, data, artifacts), activity.idle_seconds()
    for each in found:
        is_abandoned = each.work in done or idle.get(each.work, inf) >= idle_days * _DAY
        if is_abandoned and each.work not in activity.running and not manifest_of(registry, each):
            remove = partial(registry.store.remove, each.path)
            yield _Item("unfinished", each.path, each.size, remove)


def _cache(registry: Registry, whole: bool) -> Iterator[_Item]:
    """Without `whole`, only the weights that evaluations kept in case they were to ship."""
    store, top = registry.store, "cache" if whole else f"{EVALUATION_CACHE}/{SPARE_WEIGHTS}"
    folders: dict[str, dict[str, int]] = defaultdict(dict)
    for path, size in (store / top).sizes().items():
        if not f"{top}/{path}".startswith(_SPARED):
            folders[f"cache/{path.partition('/')[0]}" if whole else top][f"{top}/{path}"] = size

    def remove(paths: list[str]) -> None:
        # A dump's list of runs, or the record of some weights, says that the rest is there.
        store.each(store.remove, [path for path in paths if path.endswith(".json")])
        store.each(store.remove, [path for path in paths if not path.endswith(".json")])

    for folder, files in sorted(folders.items()):
        yield _Item("cache", folder, sum(files.values()), partial(remove, list(files)))


def _kept(graph: Graph, versions: int, in_use: Collection[str]) -> set[str]:
    """Lists the fingerprints that must be left whole, given those that running work has in use."""
    entries = graph.entries
    # Every former champion too: a rollback may return to it.
    crowned = [move.model for made in every_move(graph.registry).values() for move in made]
    ancestors = reach((ref for ref in crowned if ref in entries), graph.made_from)
    running = [ref for ref, entry in entries.items() if entry.fingerprint in in_use]
    needed = reach([*running, *_recent(graph, versions), *_parents(graph)], graph.inputs)
    shipped = graph.standings.ever_shipped & entries.keys()
    return {entries[ref].fingerprint for ref in {*ancestors, *needed, *shipped}}


def _recent(graph: Graph, versions: int) -> list[str]:
    """Picks each name's latest version, and the last few of those that stand."""
    lines: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in graph.of_kind(*(kind for kind in KINDS if kind_of(kind).holds_inputs)):
        if not (entry.kind == "pretrained" and entry.inputs):  # a copy of one of our own models
            lines[entry.kind, entry.name].append(entry)
    return [
        entry.ref
        for line in (lines.values() if versions else ())
        for entry in [line[-1], *[each for each in line if graph.is_accepted(each.ref)][-versions:]]
    ]


def _parents(graph: Graph) -> list[str]:
    """Picks the corpus that each name's next one will grow from."""
    accepted = [entry for entry in graph.of_kind("corpus") if entry.status == "accepted"]
    passed = {name: drift_passed(graph.registry, name) for name in {e.name for e in accepted}}
    return list(
        {e.name: e.ref for e in accepted if passed[e.name].get(e.fingerprint, True)}.values()
    )
