"""Finding a document and its copies, in ledgers, shards and the cache. It writes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from xxhash import xxh3_128_digest

from danlu import progress
from danlu.errors import InputError
from danlu.formats.corpus import DOCUMENTS, cached_batches, read_columns
from danlu.io.store import Store
from danlu.lineage.graph import Graph
from danlu.lineage.ledgers import (
    NO_TEXT,
    LedgerRow,
    by_digests,
    by_ids,
    by_url,
    distinct_files,
    in_parallel,
    is_address,
    stored_texts,
)
from danlu.storage import Artifact
from danlu.storage.purges import Purge, purges
from danlu.text.urls import canonical_url
from danlu.upkeep.purge.traces import Traces, trace_of

_THRESHOLD = 0.8  # unless a corpus takes less for a near-duplicate


@dataclass(frozen=True)
class Found:
    """A document and its copies, wherever they are stored."""

    record: Purge
    targets: list[LedgerRow]  # the records that were named
    rows: list[LedgerRow]  # those and their copies, in every corpus
    texts: dict[bytes, str]  # of the targets, where they are still stored
    batches: dict[str, list[int]]  # the rows of each cached batch


def find(graph: Graph, query: str, name: str | None) -> Found:
    registry, corpora = graph.registry, graph.corpora()
    targets = _named(graph.corpora(name) if name else corpora, query)
    texts, named = stored_texts(registry, targets), {each.fields["digest"] for each in targets}
    # From an earlier purge too, so that one that was cut short can be finished.
    earlier = [e for e in purges(registry) if named & set(map(bytes.fromhex, e.digests))]
    traces = {trace.digest: trace for purge in earlier for trace in purge.traces}
    traces |= {digest.hex(): trace_of(digest, text) for digest, text in texts.items()}
    thresholds = (each.corpus.manifest.settings["dedup"]["threshold"] for each in targets)
    record = Purge(
        query=query,
        threshold=min(_THRESHOLD, *thresholds),
        traces=list(traces.values()),
        digests=[*(each.hex() for each in named), *(d for each in earlier for d in each.digests)],
        ids=[],
        urls=[],
    )
    batches, digests = _search(registry.store, corpora, Traces([record]))
    rows = by_digests(corpora, digests)
    urls = filter(None, (each.fields["url"] for each in rows))
    ids = {id_ for each in rows for id_ in (each.fields["id"], each.fields["own_id"]) if id_}
    record = record.model_copy(
        update={
            "digests": sorted(each.hex() for each in digests),
            "ids": sorted(ids),
            "urls": sorted(set(map(canonical_url, urls))),
        }
    )
    return Found(record, targets, rows, texts, batches)


def _named(corpora: list[Artifact], query: str) -> list[LedgerRow]:
    """Finds the rows that a query names. `ID~HASH` picks one of the texts that share an id."""
    own, _, mark = query.rpartition("~")
    found = [
        each
        for each in by_ids(corpora, {query, own} - {""})
        if each.fields["id"] == query or (own and mark == each.fields["digest"][:6].hex())
    ]
    if not found and is_address(query):
        found = by_url(corpora, query)
    if not found:
        fix = "`danlu why` finds a document's id from its text"
        raise InputError(f"no corpus has a document with the id or URL `{query}`", fix=fix)
    if not (found := [each for each in found if each.fields["digest"] != NO_TEXT]):
        fix = "to keep it out of later versions, list it under corpus.block"
        raise InputError(f"no text of `{query}` was ever stored", fix=fix)
    return found


def _search(
    store: Store, corpora: list[Artifact], traces: Traces
) -> tuple[dict[str, list[int]], set[bytes]]:
    """Reads every stored text: MinHash would miss a long document that contains the purged one."""

    def in_batch(path: str) -> dict[int, bytes]:
        batch = read_columns(store, path, ["text", "digest"])
        rows = np.flatnonzero(traces.copies(batch["text"], batch["digest"])).tolist()
        return {row: batch["digest"][row].as_py() for row in rows}

    def in_shard(corpus: Artifact, path: str) -> dict[int, bytes]:
        texts = read_columns(corpus.store, path, ["text"])["text"]
        rows = np.flatnonzero(traces.copies(texts)).tolist()
        return {row: xxh3_128_digest(texts[row].as_py().encode()) for row in rows}

    def run(search: Callable[[], dict[int, bytes]]) -> dict[int, bytes]:
        found = search()
        bar.advance()
        return found

    paths = cached_batches(store)
    searches = [partial(in_batch, path) for path in paths]
    searches += [partial(in_shard, *places[0]) for places in distinct_files(corpora, DOCUMENTS)]
    with progress.track("Looking for copies in stored shards", len(searches)) as bar:
        results = in_parallel(run, searches)
    batches = {path: list(rows) for path, rows in zip(paths, results, strict=False) if rows}
    return batches, traces.digests.union(*(rows.values() for rows in results))


def rows_by_file(rows: list[LedgerRow]) -> Iterator[tuple[Artifact, dict[str, list[int]]]]:
    """Yields each corpus with the numbers of these rows in its ledger's files and its shards."""
    ledgers: dict[str, dict[str, list[LedgerRow]]] = defaultdict(lambda: defaultdict(list))
    for each in rows:
        ledgers[str(each.corpus.ref)][each.path].append(each)
    for by_path in ledgers.values():
        files = defaultdict(list)
        for path, own in by_path.items():
            corpus = own[0].corpus
            fates = read_columns(corpus.store, path, ["fate"])["fate"].to_numpy()
            for each in own:
                files[path].append(each.row)
                if each.shard:  # it has the ledger's rows of one fate, in their order
                    files[each.shard].append(int((fates[: each.row] == fates[each.row]).sum()))
        yield corpus, dict(files)
