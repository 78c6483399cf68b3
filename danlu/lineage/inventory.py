"""Where the texts of some corpora are stored, and which are stored nowhere.

A text is listed once, however many versions and copies have it, so a search reads it once and can
count what it has not read. Texts go by half their digests, which takes 8 bytes each.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from danlu.formats.corpus import (
    LEDGER,
    PURGED,
    SPLITS,
    cached_batches,
    corpus_shards,
    read_columns,
)
from danlu.io.arrow import among, digest_keys, equals, integers, mask
from danlu.io.store import Store
from danlu.lineage.answers import Gap
from danlu.lineage.ledgers import NO_TEXT, UNREADABLE, digest_of_columns, in_parallel, shard_of
from danlu.storage import Artifact, Registry
from danlu.storage.purges import purged_digests

Textless = Counter[tuple[Gap, str, str]]  # records, by source and file too

_WHY_TEXTLESS: dict[str, Gap] = {"bad_record": "unreadable", PURGED: "purged"}
_COLUMNS = ("digest", "fate", "reason", "source", "file")
_NONE = np.zeros(0, np.uint64)


@dataclass(frozen=True)
class TextFile:
    """A shard or a cached batch, with the rows of it that are to be searched."""

    store: Store
    path: str
    rows: np.ndarray  # a flag for each
    bytes: int
    is_cached: bool = False

    @property
    def texts(self) -> int:
        return int(self.rows.sum())


@dataclass(frozen=True)
class Inventory:
    files: list[TextFile]  # the newest corpus's documents first, and the cache last
    missing: Counter[Gap]


@dataclass(frozen=True)
class _Ledger:
    """One file of a ledger, as keys."""

    documents: dict[str, np.ndarray]  # by fate
    dropped: np.ndarray
    purged: np.ndarray
    textless: Textless


def inventory(registry: Registry, corpora: Sequence[Artifact]) -> Inventory:
    """Lists where the texts of some corpora are. The corpora come oldest first."""
    erased = np.unique(np.frombuffer(b"".join(purged_digests(registry)), np.uint64)[::2])
    files: list[TextFile] = []
    held = collected = dropped = purged = _NONE
    textless = Textless()
    for corpus, ledgers, own_textless in _new_ledgers(reversed(corpora)):
        sizes = {shard.path: shard.bytes for shard in corpus_shards(corpus.store)}
        here, gone = [], []
        for path, ledger in ledgers.items():
            for fate, keys in ledger.documents.items():
                if (shard := shard_of(path, fate)) not in corpus.manifest.files:
                    gone.append(keys)
                elif (rows := ~_are_in(keys, held) & ~_are_in(keys, erased)).any():
                    here.append(keys[rows])
                    size = round(sizes[shard] * rows.mean())
                    files.append(TextFile(corpus.store, shard, rows, size))
                purged = _union(purged, keys[_are_in(keys, erased)])
        held, collected = _union(held, *here), _union(collected, *gone)
        dropped = _union(dropped, *(ledger.dropped for ledger in ledgers.values()))
        purged = _union(purged, *(ledger.purged for ledger in ledgers.values()))
        textless |= own_textless
    purged = _union(purged, dropped[_are_in(dropped, erased)])
    wanted = _union(collected, dropped)
    cached, lost = _in_cache(
        registry.store, wanted[~_are_in(wanted, held) & ~_are_in(wanted, purged)]
    )
    were_documents = int(_are_in(lost, collected).sum())
    missing = Counter[Gap](
        {"collected": were_documents, "uncached": len(lost) - were_documents, "purged": len(purged)}
    )
    for (gap, _, _), count in textless.items():
        missing[gap] += count
    return Inventory(files + cached, +missing)


def _new_ledgers(
    corpora: Iterable[Artifact],
) -> Iterator[tuple[Artifact, dict[str, _Ledger], Textless]]:
    """Yields each corpus with the files that no earlier one has, and its records without text."""
    met: dict[tuple[bytes, bool], Textless] = {}
    for corpus in corpora:
        paths = [path for path in corpus.manifest.files if path.startswith(f"{LEDGER}/")]
        digests = in_parallel(partial(digest_of_columns, corpus.store, columns=_COLUMNS), paths)
        keys = {p: (d, corpus.altered == "collected") for p, d in zip(paths, digests, strict=True)}
        new = [path for path in paths if keys[path] not in met]
        ledgers = dict(zip(new, in_parallel(partial(_read, corpus.store), new), strict=True))
        met |= {keys[path]: ledger.textless for path, ledger in ledgers.items()}
        textless = Textless()
        for path in paths:
            textless.update(met[keys[path]])
        yield corpus, ledgers, textless


def _read(corpus: Store, path: str) -> _Ledger:
    table = read_columns(corpus, path, _COLUMNS)
    keys, fates, reasons = digest_keys(table["digest"]), table["fate"], table["reason"]
    purged, has_text = equals(reasons, PURGED), np.ones(len(keys), bool)
    has_text[among(table["digest"], [NO_TEXT])] = False
    blank = table.filter(mask(~has_text & ~equals(reasons, "empty")))
    places = zip(*(blank[name].to_pylist() for name in ("reason", "source", "file")), strict=True)
    return _Ledger(
        documents={fate: keys[equals(fates, fate)] for fate in SPLITS},
        dropped=keys[equals(fates, "dropped") & has_text],
        purged=keys[purged & has_text],
        textless=Counter((_WHY_TEXTLESS.get(r, "left_out"), s, f) for r, s, f in places),
    )


def _in_cache(store: Store, wanted: np.ndarray) -> tuple[list[TextFile], np.ndarray]:
    """Finds the batches that hold some of these texts, and the texts that none holds."""

    def look(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        try:
            batch = read_columns(store, path, ["digest", "bytes"])
        except UNREADABLE:  # the cache may be cleared at any time
            return np.zeros(0, bool), np.zeros(0, int), np.zeros(0, int)
        keys, sizes = digest_keys(batch["digest"]), integers(batch["bytes"])
        rows = _are_in(keys, wanted) & (sizes > 0)
        return rows, np.searchsorted(wanted, keys[rows]), sizes[rows]

    paths = cached_batches(store) if len(wanted) else []
    files, found = [], np.zeros(len(wanted), bool)
    for path, (rows, places, sizes) in zip(paths, in_parallel(look, paths), strict=True):
        fresh = np.zeros(len(places), bool)
        fresh[np.unique(places, return_index=True)[1]] = True
        fresh &= ~found[places]
        found[places], rows[np.flatnonzero(rows)] = True, fresh
        if fresh.any():
            files.append(TextFile(store, path, rows, int(sizes[fresh].sum()), is_cached=True))
    return files, wanted[~found]


def _union(ordered: np.ndarray, *others: np.ndarray) -> np.ndarray:
    if not any(map(len, others)):
        return ordered
    keys = np.concatenate([ordered, *others])
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])]


def _are_in(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return np.asarray(ordered[np.searchsorted(ordered, keys) % len(ordered)] == keys)
