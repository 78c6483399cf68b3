"""The text of a ledger's record, from wherever the workspace still has it."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import cached_batches, read_columns
from danlu.lineage.ledgers import Sighting, among, in_parallel, strings, where
from danlu.workspace import Store, Workspace
from danlu.workspace.purges import purged_digests

STORED_OF_LEFT_OUT = 400  # characters, of a record that its reader dropped
UNREADABLE = (OSError, pa.ArrowException)  # what reading a missing or damaged file raises


def quotable_texts(workspace: Workspace, sightings: Iterable[Sighting]) -> dict[bytes, str]:
    """Never what a purge that was cut short has left. A damaged shard is passed over."""
    purged = purged_digests(workspace)
    unpurged = (each for each in sightings if each.fields["digest"] not in purged)
    return stored_texts(workspace, unpurged, ignoring=UNREADABLE)


def stored_texts(
    workspace: Workspace, sightings: Iterable[Sighting], ignoring: tuple[type[Exception], ...] = ()
) -> dict[bytes, str]:
    """By digest. A dropped record's text is only in the cache, and a purged one's is nowhere."""
    homes: dict[bytes, Sighting | None] = {}
    for each in sightings:
        is_held = each.shard in each.corpus.manifest.files
        homes[each.fields["digest"]] = each if is_held else homes.get(each.fields["digest"])
    shards: dict[tuple[Store, str], dict[str, bytes]] = {}
    for digest, home in homes.items():
        if home and home.shard:
            shards.setdefault((home.corpus.store, home.shard), {})[home.fields["id"]] = digest

    def read(shard: tuple[Store, str]) -> dict[bytes, str]:
        with suppress(*ignoring):
            return _from_shard(*shard, shards[shard])
        return {}

    found = in_parallel(read, shards)
    texts = {digest: text for each in found for digest, text in each.items()}
    if missing := homes.keys() - texts.keys():
        search = partial(_from_batch, workspace.store, missing)
        for cached in in_parallel(search, cached_batches(workspace.store)):
            texts |= cached
    return texts


def _from_shard(corpus: Store, path: str, digests: dict[str, bytes]) -> dict[bytes, str]:
    table = read_columns(corpus, path, ["id", "text"])
    rows = where(pc.is_in(table["id"], strings(list(digests)))).tolist()
    found = {digests[table["id"][row].as_py()]: table["text"][row].as_py() for row in rows}
    return {digest: text for digest, text in found.items() if text}


def _from_batch(workspace: Store, wanted: set[bytes], path: str) -> dict[bytes, str]:
    with suppress(FileNotFoundError):  # the cache may be cleared at any time
        digests = read_columns(workspace, path, ["digest"])["digest"]
        if rows := among(digests, wanted).tolist():
            texts = read_columns(workspace, path, ["text"])["text"]
            return {digests[row].as_py(): text for row in rows if (text := texts[row].as_py())}
    return {}
