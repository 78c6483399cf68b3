"""Freeing space. A collected artifact loses its bulk, and keeps its number, records and ledger."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal, TypedDict

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.corpus import CACHE, FETCHED, PERMUTATIONS
from danlu.formats.model import EVALUATION_CACHE, SPARE_WEIGHTS
from danlu.kinds import kind_of
from danlu.kinds.drift import drift_passed
from danlu.lineage.graph import Graph, reach
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.catalogue import Entry
from danlu.storage.champions import every_move
from danlu.storage.layout import DERIVED, RUN_INDEXES
from danlu.storage.records import Amendment
from danlu.storage.refs import KINDS
from danlu.storage.registry import each_once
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
    delete: Callable[[], object]


def gc(registry: Registry, keep: int, idle_days: float, cache: bool, delete: bool) -> Collected:
    if keep < 0 or not idle_days >= 0:
        raise InputError("`keep` and `idle_days` cannot be negative", fix="give 0 or more")
    data = (registry.store / "data").sizes()
    # Leases before artifacts: a build that ends in between has committed by then.
    running = (activity := Activity(registry)).running
    artifacts, graph = registry.artifacts(), Graph(registry)
    whole = _kept(graph, keep, {each for lease in running.values() for each in lease.inputs})
    going = each_once(
        a for a in artifacts if a.manifest.fingerprint not in whole or a.altered == "collected"
    )
    items = [
        *_artifacts(registry, going, unneeded_bulk(registry, data, artifacts, going)),
        *_unfinished(registry, artifacts, data, activity, idle_days),
        *(() if running else _cache(registry, cache)),
        *(() if running or cache else _run_indexes(registry, artifacts, whole)),
    ]
    if cache and running:
        progress.say("The cache is left alone while a stage is running")
    if delete and items:
        activity.require_none_began()
        for artifact in filter(_bulk_of, going):
            files = dict.fromkeys(_bulk_of(artifact))
            registry.amend(artifact, Amendment(how="collected", files=files))
        activity.require_none_began()  # a build that begins later will not share their files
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


def unneeded_bulk(
    registry: Registry, data: dict[str, int], artifacts: list[Artifact], going: list[Artifact]
) -> dict[str, int]:
    """Sizes the bulk that no artifact would have, or share, once those `going` are collected.

    It goes by the files that are there, not by manifests, to finish an interrupted `gc`.
    """
    folders = {each.manifest.folder for each in going}
    # An attempt that was cut off just before it claimed a number may yet be taken up.
    cut_off = (e.work for e in leftovers(registry, data, artifacts) if manifest_of(registry, e))
    unnumbered = (registry.find(kind, "-", key) for kind, key in (w.split("/") for w in cut_off))
    staying = [*(a for a in artifacts if a.manifest.folder not in folders), *unnumbered]
    needed = {
        place for each in staying if each and _bulk_of(each) for place in each.places.values()
    }
    bulks = {f"{each.manifest.folder}/{kind_of(each.ref.kind).bulk}" for each in going}
    return {
        place: size
        for path, size in data.items()
        if (place := f"data/{path}") not in needed and "/".join(place.split("/")[:5]) in bulks
    }


def _artifacts(registry: Registry, going: list[Artifact], freed: dict[str, int]) -> Iterator[_Item]:
    """A shared file counts towards the last artifact to have it, and else towards its writer."""
    writers = {each.manifest.folder: each.ref for each in going}
    last: dict[str, Ref] = {}
    for artifact in filter(_bulk_of, going):
        with suppress(DanluError):  # a damaged one can be collected all the same
            last |= dict.fromkeys(artifact.places.values(), artifact.ref)
    places: dict[Ref, list[str]] = defaultdict(list)
    for place in freed:
        places[last.get(place) or writers["/".join(place.split("/")[:4])]].append(place)
    for artifact in going:
        if (own := places[artifact.ref]) or _bulk_of(artifact):
            remove = partial(registry.store.each, registry.store.remove, own)
            yield _Item("artifact", str(artifact.ref), sum(freed[place] for place in own), remove)


def _bulk_of(artifact: Artifact) -> list[str]:
    bulk = kind_of(artifact.ref.kind).bulk
    return [path for path in artifact.manifest.files if bulk and path.startswith(f"{bulk}/")]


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


def _run_indexes(registry: Registry, artifacts: list[Artifact], whole: set[str]) -> Iterator[_Item]:
    """Those of shards that no whole corpus has."""
    corpora = (a for a in artifacts if a.ref.kind == "corpus" and a.manifest.fingerprint in whole)
    needed = {file.sha256 for each in corpora for file in each.manifest.files.values()}
    folder = registry.store / DERIVED / RUN_INDEXES
    if stale := {name: size for name, size in folder.sizes().items() if name not in needed}:
        remove = partial(folder.each, folder.remove, list(stale))
        yield _Item("cache", f"{DERIVED}/{RUN_INDEXES}", sum(stale.values()), remove)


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
