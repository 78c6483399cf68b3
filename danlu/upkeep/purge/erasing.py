"""Carrying a purge out, and saying what it could not reach."""

import sqlite3
import uuid
from pathlib import Path
from typing import TypedDict

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.model import EVALUATION_CACHE, SPARE_WEIGHTS
from danlu.io.store import Checksum
from danlu.lineage.answers import ModelThatSaw
from danlu.lineage.graph import Graph
from danlu.lineage.ledgers import stored_texts
from danlu.lineage.why import current_row, histories_of, models_that_saw, source_file
from danlu.storage import Artifact, Registry, layout, purges
from danlu.storage.node_cache import cache_folder, drop_if_purged
from danlu.storage.records import Alteration, Amendment
from danlu.upkeep.activity import Activity, Leftover, leftovers, manifest_of
from danlu.upkeep.gc import unneeded_bulk
from danlu.upkeep.purge.edits import Edit, edits_for
from danlu.upkeep.purge.finding import Found, find
from danlu.upkeep.purge.pages import Censor, blank_database
from danlu.upkeep.servers import DATABASE, state_folders

_OUT_OF_REACH = (
    "any WARC file that a Reddit source names under `pages`",
    "the weights of the models that saw it, and the words that a tokenizer learnt from it",
    "the node cache of any other machine (DANLU_CACHE), until it next serves this workspace",
    "any other Prefect server, until it meets `danlu serve` or a purge with its PREFECT_API_URL",
    "exports, reports, messages to the webhook, backups, and old versions in a versioned bucket",
)
_EXCERPT, _QUOTED = 100, 30
# The corpus stage's cache is edited, and the others here hold only numbers. Any other is removed.
_KNOWN_CACHES = ("corpus", "checksums", "evaluation", "model")


class PurgedDocument(TypedDict):
    id: str
    source: str
    file: str
    position: str
    url: str | None
    fate: str
    exact_id: str  # picks it from among several texts that share an id
    copy: bool  # whether it goes as a copy of the one that was named
    text: str | None  # its start, until it is erased
    corpora: list[str]


class Purged(TypedDict):
    """What a purge erased, or would erase, and what it cannot reach."""

    deleted: bool
    query: str
    documents: list[PurgedDocument]
    artifacts: list[str]
    files: list[str]
    models: list[ModelThatSaw]
    source_files: list[str]
    servers: list[str]  # the databases of `danlu serve` that are blanked
    out_of_reach: list[str]


def purge(registry: Registry, query: str, name: str | None, delete: bool) -> Purged:
    if activity := Activity(registry) if delete else None:
        _require_idle(registry, activity)
    data, graph = (registry.store / "data").sizes(), Graph(registry)
    found = find(graph, query.encode(errors="replace").decode().strip(), name)
    artifacts = registry.artifacts()
    edits = edits_for(graph, found) + _left_by_gc(registry, data, artifacts)
    unfinished = _unfinished(registry, data, artifacts)
    if activity:
        activity.require_none_began()
        _record(registry, found.record)
        _erase(registry, edits, unfinished)
        _tell_node_caches(registry)
    databases, unreached = _blank_pages(registry, delete)
    amended = {str(ref) for edit in edits for ref, _ in edit.listed}
    return {
        "deleted": delete,
        "query": found.record.query,
        "documents": _documents(graph, found, quote=not delete),
        "artifacts": [ref for ref in graph.entries if ref in amended],
        "files": [edit.path for edit in edits] + [each.path for each in unfinished],
        "models": models_that_saw(graph, found.rows),
        "source_files": sorted({f["location"] for f in map(source_file, found.rows) if f}),
        "servers": databases,
        "out_of_reach": [*unreached, *_OUT_OF_REACH],
    }


def _require_idle(registry: Registry, activity: Activity) -> None:
    for work, lease in activity.running.items():
        cause = f"{lease.holder} is working on {work}, and could store the text again"
        raise InputError(cause, registry.store.url, "wait for it to end, or stop it")


def _left_by_gc(registry: Registry, data: dict[str, int], artifacts: list[Artifact]) -> list[Edit]:
    """Removes the files that an interrupted `gc` has left, which no manifest leads to."""
    collected = [each for each in artifacts if each.altered == "collected"]
    try:
        return [Edit(place, None) for place in unneeded_bulk(registry, data, artifacts, collected)]
    except DanluError as error:  # which must not stop a take-down
        progress.say(f"Files that an interrupted `gc` may have left are not reached: {error.cause}")
        return []


def _unfinished(
    registry: Registry, data: dict[str, int], artifacts: list[Artifact]
) -> list[Leftover]:
    """Lists unfinished work, which may hold text. Training's is only checkpoints, and stays."""
    found = leftovers(registry, data, artifacts)
    return [each for each in found if not each.work.startswith("model/")]


def _record(registry: Registry, record: purges.Purge) -> None:
    """Records the purge first, so that no build takes the text in again if this is cut short."""
    if not any(record.digests == each.digests for each in purges.purges(registry)):
        registry.append(layout.PURGES, record)


def _erase(registry: Registry, edits: list[Edit], unfinished: list[Leftover]) -> None:
    store = registry.store
    with progress.track("Erasing", len(edits)) as bar:
        for edit in edits:
            if edit.change is None:
                store.remove(edit.path)
            elif (after := edit.change(before := store.read(edit.path))) != before:
                for ref, path in edit.listed:
                    _amend(registry, registry.get(ref), path, edit.how, before, after)
                store.write(edit.path, after) if after else store.remove(edit.path)
            bar.advance()
    for each in unfinished:
        for path in filter(None, (manifest_of(registry, each), each.path)):
            store.remove(path)
    for name in store.names("cache"):
        if name not in _KNOWN_CACHES:
            store.remove(f"cache/{name}")
    store.remove(f"{EVALUATION_CACHE}/{SPARE_WEIGHTS}")  # which no mark could warn of
    for top in ("data", "cache"):  # half-written files, which no listing shows
        for path in (store / top).sizes().keys() - set((store / top).walk()):
            store.remove(f"{top}/{path}")


def _tell_node_caches(registry: Registry) -> None:
    """Marks the end, since a node that has seen the record may have fetched an unerased shard."""
    if not registry.store.is_local:
        registry.store.write(f"{layout.PURGES}/{uuid.uuid4().hex[:8]}.done", b"done")
        if cache_folder().is_dir():
            drop_if_purged(registry.store)


def _blank_pages(registry: Registry, delete: bool) -> tuple[list[str], list[str]]:
    """Returns the databases of `danlu serve` that can be reached, and a line for each other."""
    reached, unreached = [], []
    for folder in state_folders(registry):
        database = Path(folder.path, DATABASE)
        left = f"{database} on {folder.host}, until `danlu serve` runs there on this workspace"
        try:
            if folder.is_on_this_host and not database.exists():
                continue
            # SQLite's locks hold only within one machine.
            if not folder.is_on_this_host or folder.workspace != registry.store.url:
                unreached.append(left)
                continue
            if delete:
                with progress.track("Blanking quotations on the pages of `danlu serve`"):
                    blank_database(database, Censor(purges.purges(registry)))
            reached.append(str(database))
        except (OSError, sqlite3.Error) as error:
            unreached.append(f"{left} ({error})")
    return reached, unreached


def _amend(
    registry: Registry, artifact: Artifact, path: str, how: Alteration, before: bytes, after: bytes
) -> None:
    """Records a file's new checksum before it is written, so the next purge can finish this one."""
    listed = artifact.manifest.files[path]
    if listed == Checksum.of(before):
        registry.amend(artifact, Amendment(how=how, files={path: Checksum.of(after)}))
    elif listed != Checksum.of(after):  # a new checksum would hide the damage from `verify`
        progress.say(
            f"{artifact.places[path]} was damaged already, and `danlu verify` will still say so"
        )


def _documents(graph: Graph, found: Found, quote: bool) -> list[PurgedDocument]:
    named = {each.document for each in found.targets}
    histories, documents = histories_of(found.rows), []
    quoted = [each for history in list(histories.values())[:_QUOTED] for each in history]
    texts = stored_texts(graph.registry, quoted) | found.texts if quote else {}
    for document, history in histories.items():
        fields = current_row(graph, history).fields
        text = " ".join(texts.get(fields["digest"], "")[: 4 * _EXCERPT].split())
        documents.append(
            PurgedDocument(
                id=fields["id"],
                source=fields["source"],
                file=fields["file"],
                position=fields["position"],
                url=fields["url"],
                fate=fields["fate"],
                exact_id=f"{fields['own_id'] or fields['id']}~{fields['digest'][:6].hex()}",
                copy=document not in named,
                text=text[:_EXCERPT] or None,
                corpora=[str(each.corpus.ref) for each in history],
            )
        )
    return sorted(documents, key=lambda each: each["copy"])
