"""Searching the ledgers of many corpora at once, and fetching the texts of the rows found."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_128, xxh3_128_digest

from danlu.formats.corpus import (
    LEDGER,
    SPLITS,
    cached_batches,
    chunk_of_path,
    read_columns,
    shard_path,
)
from danlu.io.arrow import among, digest_keys, equals, strings, where
from danlu.io.store import Store
from danlu.lineage.answers import Origin
from danlu.storage import Artifact, Registry
from danlu.storage.purges import purged_digests
from danlu.text.urls import canonical_url, host_of

Item = TypeVar("Item")
Result = TypeVar("Result")
Place = tuple[Artifact, str]  # a corpus, and a path in it
DocumentKey = tuple[str, str, str, bytes]  # a source, a file, an id and a digest
Chooser = Callable[[Artifact, pa.Table], np.ndarray]  # gives the numbers of the rows it wants

NO_TEXT = xxh3_128_digest(b"")
STORED_OF_LEFT_OUT = 400  # characters, of a record that its reader dropped
UNREADABLE = (OSError, pa.ArrowException)  # what reading a missing or damaged file raises

_READERS = 8  # each holds a shard's columns in memory


class Fields(Origin):
    """The columns of a ledger that look-ups read. docs/corpus.md describes them all."""

    details: str | None
    fate: str
    reason: str | None
    note: str | None
    duplicate_of: str | None
    similarity: float | None
    digest: bytes
    bands: bytes


@dataclass(frozen=True)
class LedgerRow:
    """A record in the ledger of one corpus."""

    corpus: Artifact
    path: str
    row: int
    fields: Fields

    @property
    def document(self) -> DocumentKey:
        """What stays the same about it from one version of a corpus to the next."""
        fields = self.fields
        return fields["source"], fields["file"], fields["own_id"] or fields["id"], fields["digest"]

    @property
    def shard(self) -> str | None:
        """The shard that holds its text, unless it was dropped."""
        fate = self.fields["fate"]
        return shard_of(self.path, fate) if fate in SPLITS else None


def shard_of(ledger: str, fate: str) -> str:
    """Names the shard that has a ledger's rows of one fate, in their order."""
    return shard_path(chunk_of_path(ledger), SPLITS[fate])


def distinct_files(corpora: Iterable[Artifact], folder: str) -> list[list[Place]]:
    """Groups the places of each file in a folder: a corpus's versions share most of theirs."""
    places = defaultdict(list)
    for corpus in corpora:
        for path, checksum in corpus.manifest.files.items():
            if path.startswith(f"{folder}/"):
                places[checksum.sha256].append((corpus, path))
    return list(places.values())


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(function, items))


def scan(corpora: Sequence[Artifact], columns: Sequence[str], choose: Chooser) -> list[LedgerRow]:
    """Finds the rows that `choose` picks by some columns, in the order of the corpora.

    Only a file with a chosen row is read whole.
    """

    def search(versions: list[list[Place]]) -> list[LedgerRow]:
        """One shard's versions mostly differ only in columns that are not searched."""
        found, chosen = [], dict[bytes, list[int]]()
        for places in versions:
            corpus, path = places[0]
            key = digest_of_columns(corpus.store, path, columns) if versions[1:] else b""
            if key not in chosen:
                chosen[key] = choose(corpus, read_columns(corpus.store, path, columns)).tolist()
            rows = zip(chosen[key], _rows_of(corpus.store, path, chosen[key]), strict=True)
            found += [LedgerRow(*place, row, fields) for row, fields in rows for place in places]
        return found

    shards = defaultdict(list)
    for places in distinct_files(corpora, LEDGER):
        shards[places[0][0].ref.name, places[0][1]].append(places)
    order = {corpus.ref: place for place, corpus in enumerate(corpora)}
    found = [each for own in in_parallel(search, shards.values()) for each in own]
    return sorted(found, key=lambda each: (order[each.corpus.ref], each.path, each.row))


def digest_of_columns(store: Store, path: str, columns: Sequence[str]) -> bytes:
    """Hashes columns' bytes as stored, which takes a fraction of the time to decode them."""
    digest = xxh3_128()
    with store.open_sparsely(path) as stream:
        layout = pq.ParquetFile(stream).metadata
        for group in map(layout.row_group, range(layout.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema in columns:
                    stream.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
                    digest.update(stream.read(chunk.total_compressed_size))
    return digest.digest()


def _rows_of(store: Store, path: str, rows: list[int]) -> list[Fields]:
    table = read_columns(store, path) if rows else None
    return [table.slice(row, 1).to_pylist()[0] for row in rows] if table else []


def by_ids(corpora: Sequence[Artifact], ids: Collection[str]) -> list[LedgerRow]:
    """Finds rows by id. A renamed document answers to both of its ids."""
    wanted = strings(list(ids))

    def choose(_: Artifact, ledger: pa.Table) -> np.ndarray:
        return where(pc.or_(pc.is_in(ledger["id"], wanted), pc.is_in(ledger["own_id"], wanted)))

    return scan(corpora, ["id", "own_id"], choose) if ids else []


def is_address(query: str) -> bool:
    return len(query.split()) == 1 and "." in host_of(query)


def by_url(corpora: Sequence[Artifact], url: str) -> list[LedgerRow]:
    """Finds rows by their URL, however it is spelt."""
    wanted = canonical_url(url)
    # Making a URL canonical is slow, so it is spent only on those that have all these words.
    words = re.findall(r"[^\W_]+", unquote(re.sub(r"^https://|xn--[\w-]+", "", wanted)))
    patterns = [f"{word}|{quote(word)}" for word in sorted(set(words), key=len, reverse=True)]

    def choose(_: Artifact, ledger: pa.Table) -> np.ndarray:
        urls, rows = ledger["url"], np.arange(len(ledger))
        for pattern in patterns:
            matches = pc.match_substring_regex(urls, pattern, ignore_case=True)
            urls, rows = urls.filter(matches), rows[where(matches)]
        same = [bool(each) and canonical_url(each) == wanted for each in urls.to_pylist()]
        return rows[np.array(same, bool)]

    return scan(corpora, ["url"], choose)


def by_digests(corpora: Sequence[Artifact], digests: Collection[bytes]) -> list[LedgerRow]:
    if not digests:
        return []
    return scan(corpora, ["digest"], lambda _, ledger: among(ledger["digest"], digests))


def first_copies(
    corpora: Sequence[Artifact], digests: Collection[bytes], most: int
) -> list[LedgerRow]:
    """Finds rows by digest, but only `most` dropped copies a file: a page may have a million."""

    def choose(_: Artifact, ledger: pa.Table) -> np.ndarray:
        rows = among(ledger["digest"], digests)
        keys, dropped = digest_keys(ledger["digest"])[rows], equals(ledger["fate"], "dropped")[rows]
        copies = (rows[dropped & (keys == key)][:most] for key in np.unique(keys))
        return np.concatenate([rows[~dropped], *copies])

    return scan(corpora, ["digest", "fate"], choose) if digests else []


def text_keys(corpus: Artifact, fate: str) -> np.ndarray:
    """Gives the key of each text with one fate. No two of a corpus's documents share one."""

    def keys(path: str) -> np.ndarray:
        ledger = read_columns(corpus.store, path, ["fate", "digest"])
        return np.asarray(digest_keys(ledger["digest"])[equals(ledger["fate"], fate)])

    paths = [path for path in corpus.manifest.files if path.startswith(f"{LEDGER}/")]
    return np.concatenate([np.zeros(0, np.uint64), *in_parallel(keys, paths)])


def quotable_texts(registry: Registry, rows: Iterable[LedgerRow]) -> dict[bytes, str]:
    """Fetches texts, passing over damaged shards and what an interrupted purge has left."""
    purged = purged_digests(registry)
    unpurged = (each for each in rows if each.fields["digest"] not in purged)
    return stored_texts(registry, unpurged, ignoring=UNREADABLE)


def stored_texts(
    registry: Registry, rows: Iterable[LedgerRow], ignoring: tuple[type[Exception], ...] = ()
) -> dict[bytes, str]:
    """Fetches texts by digest. A dropped one is only in the cache, and a purged one nowhere."""
    homes: dict[bytes, LedgerRow | None] = {}
    for each in rows:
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
        search = partial(_from_batch, registry.store, missing)
        for cached in in_parallel(search, cached_batches(registry.store)):
            texts |= cached
    return texts


def _from_shard(corpus: Store, path: str, digests: dict[str, bytes]) -> dict[bytes, str]:
    table = read_columns(corpus, path, ["id", "text"])
    rows = where(pc.is_in(table["id"], strings(list(digests)))).tolist()
    found = {digests[table["id"][row].as_py()]: table["text"][row].as_py() for row in rows}
    return {digest: text for digest, text in found.items() if text}


def _from_batch(store: Store, wanted: set[bytes], path: str) -> dict[bytes, str]:
    with suppress(FileNotFoundError):  # the cache may be cleared at any time
        digests = read_columns(store, path, ["digest"])["digest"]
        if rows := among(digests, wanted).tolist():
            texts = read_columns(store, path, ["text"])["text"]
            return {digests[row].as_py(): text for row in rows if (text := texts[row].as_py())}
    return {}
