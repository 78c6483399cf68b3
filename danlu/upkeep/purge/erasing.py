"""Carrying a purge out, and saying what it could not reach."""

import sqlite3
import uuid
from pathlib import Path
from typing import Any

from danlu import progress
from danlu.errors import InputError
from danlu.io.store import Checksum
from danlu.lineage.exposure import models_that_saw
from danlu.lineage.graph import Graph
from danlu.lineage.ledgers import stored_texts
from danlu.lineage.why import histories_of, present, source_file
from danlu.storage import Registry, layout, purges
from danlu.storage.node_cache import cache_folder, drop_if_purged
from danlu.storage.records import Amendment
from danlu.upkeep.activity import Activity, Leftover, leftovers, manifest_of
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


def purge(
    workspace: Registry, query: str, name: str | None = None, delete: bool = False
) -> dict[str, Any]:
    if activity := Activity(workspace) if delete else None:
        _require_idle(workspace, activity)
    data, graph = (workspace.store / "data").sizes(), Graph(workspace)
    found = find(graph, query.encode(errors="replace").decode().strip(), name)
    edits, unfinished = edits_for(graph, found), _unfinished(workspace, data)
    if activity:
        activity.require_none_began()
        _record(workspace, found.record)
        _erase(workspace, edits, unfinished)
        _tell_node_caches(workspace)
    databases, unreached = _blank_pages(workspace, delete)
    amended = {str(edit.amends[0]) for edit in edits if edit.amends}
    return {
        "deleted": delete,
        "query": found.record.query,
        "documents": _documents(graph, found, quote=not delete),
        "artifacts": [ref for ref in graph.entries if ref in amended],
        "files": [edit.path for edit in edits] + [each.path for each in unfinished],
        "models": models_that_saw(graph, found.sightings),
        "source_files": sorted({f["location"] for f in map(source_file, found.sightings) if f}),
        "servers": databases,
        "out_of_reach": [*unreached, *_OUT_OF_REACH],
    }


def _require_idle(workspace: Registry, activity: Activity) -> None:
    for work, lease in activity.running.items():
        cause = f"{lease.holder} is working on {work}, and could store the text again"
        raise InputError(cause, workspace.store.url, "wait for it to end, or stop it")


def _unfinished(workspace: Registry, data: dict[str, int]) -> list[Leftover]:
    """Any of it may hold text, but for training's, which is checkpoints and dear to make."""
    found = leftovers(workspace, data, workspace.artifacts())
    return [each for each in found if not each.work.startswith("model/")]


def _record(workspace: Registry, record: purges.Purge) -> None:
    """First, so that no build takes the text in again, even if the erasing is cut short."""
    if not any(record.digests == each.digests for each in purges.purges(workspace)):
        workspace.append(layout.PURGES, record)


def _erase(workspace: Registry, edits: list[Edit], unfinished: list[Leftover]) -> None:
    store = workspace.store
    with progress.track("Erasing", len(edits)) as bar:
        for edit in edits:
            if edit.change is None:
                store.remove(edit.path)
            elif (after := edit.change(before := store.read(edit.path))) != before:
                if edit.amends:
                    _amend(workspace, edit, before, after)
                store.write(edit.path, after) if after else store.remove(edit.path)
            bar.advance()
    for each in unfinished:
        for path in filter(None, (manifest_of(workspace, each), each.path)):
            store.remove(path)
    for name in store.names("cache"):
        if name not in _KNOWN_CACHES:
            store.remove(f"cache/{name}")
    for top in ("data", "cache"):  # half-written files, which no listing shows
        for path in (store / top).sizes().keys() - set((store / top).walk()):
            store.remove(f"{top}/{path}")


def _tell_node_caches(workspace: Registry) -> None:
    """The record is not enough: a node that has seen it may have fetched a shard not yet erased."""
    if not workspace.store.is_local:
        workspace.store.write(f"{layout.PURGES}/{uuid.uuid4().hex[:8]}.done", b"done")
        if cache_folder().is_dir():
            drop_if_purged(workspace.store)


def _blank_pages(workspace: Registry, delete: bool) -> tuple[list[str], list[str]]:
    """The databases of `danlu serve` that can be reached from here, and a line for each other."""
    reached, unreached = [], []
    for folder in state_folders(workspace):
        database = Path(folder.path, DATABASE)
        left = f"{database} on {folder.host}, until `danlu serve` runs there on this workspace"
        try:
            if folder.is_on_this_host and not database.exists():
                continue
            # SQLite's locks hold only within one machine.
            if not folder.is_on_this_host or folder.workspace != workspace.store.url:
                unreached.append(left)
                continue
            if delete:
                with progress.track("Blanking quotations on the pages of `danlu serve`"):
                    blank_database(database, Censor(purges.purges(workspace)))
            reached.append(str(database))
        except (OSError, sqlite3.Error) as error:
            unreached.append(f"{left} ({error})")
    return reached, unreached


def _amend(workspace: Registry, edit: Edit, before: bytes, after: bytes) -> None:
    """Before the file is written: a purge that is cut short in between is finished by the next."""
    assert edit.amends
    ref, how = edit.amends
    artifact = workspace.get(ref)
    path = edit.path.removeprefix(f"{artifact.manifest.folder}/")
    listed = artifact.manifest.files[path]
    if listed == Checksum.of(before):
        workspace.amend(artifact, Amendment(how=how, files={path: Checksum.of(after)}))
    elif listed != Checksum.of(after):  # a new checksum would hide the damage from `verify`
        progress.say(f"{edit.path} was damaged already, and `danlu verify` will still say so")


def _documents(graph: Graph, found: Found, quote: bool) -> list[dict[str, Any]]:
    named = {each.document for each in found.targets}
    histories, documents = histories_of(found.sightings), []
    quoted = [each for history in list(histories.values())[:_QUOTED] for each in history]
    texts = stored_texts(graph.workspace, quoted) | found.texts if quote else {}
    for document, history in histories.items():
        fields = present(graph, history).fields
        text = " ".join(texts.get(fields["digest"], "")[: 4 * _EXCERPT].split())
        documents.append(
            {key: fields[key] for key in ("id", "source", "file", "position", "url", "fate")}
            | {
                "exact_id": f"{fields['own_id'] or fields['id']}~{fields['digest'][:6].hex()}",
                "copy": document not in named,
                "text": text[:_EXCERPT] or None,
                "corpora": [str(each.corpus.ref) for each in history],
            }
        )
    return sorted(documents, key=lambda each: each["copy"])
