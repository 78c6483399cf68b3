"""The changes to files that a purge comes down to. Making one twice does no harm."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import CACHE, FETCHED, read_columns
from danlu.formats.tokens import token_shards
from danlu.io.store import Store
from danlu.kinds.mix import read_origin
from danlu.lineage.graph import Graph, reach
from danlu.lineage.ledgers import in_parallel
from danlu.storage import Artifact, Ref, layout
from danlu.storage.records import Alteration
from danlu.text.minhash import SHINGLE_WORDS
from danlu.text.urls import canonical_url
from danlu.text.words import words
from danlu.upkeep.purge import shards
from danlu.upkeep.purge.finding import Found, rows_by_file
from danlu.upkeep.purge.traces import MARK, Traces

_QUOTING = ("text", "note", "observed")

_CRAWL = f"{CACHE}/{FETCHED}"


_MEASUREMENTS = "measurements.json"


@dataclass(frozen=True)
class Edit:
    """A change to one file."""

    path: str  # within the workspace
    change: Callable[[bytes], bytes] | None  # None removes the file or folder
    listed: tuple[tuple[Ref, str], ...] = ()  # each artifact that has the file, and its path there
    how: Alteration = "purged"


def edits_for(graph: Graph, found: Found) -> list[Edit]:
    store = graph.registry.store
    pages = _fetched_pages(store, found.record.urls)
    edits = [
        *_quotations(graph, found),
        *(e for corpus, rows in rows_by_file(found.rows) for e in _rows(graph, corpus, rows)),
        *(Edit(path, partial(_without_pages, urls)) for path, urls in pages.items()),
        *(
            Edit(path, partial(shards.blank_rows, rows, shards.BLANK_IN_CACHE))
            for path, rows in found.batches.items()
        ),
    ]
    merged: dict[str, Edit] = {}  # versions share files, and two names may share an artifact
    for edit in edits:
        known = merged.get(edit.path, edit)
        merged[edit.path] = replace(edit, listed=tuple(dict.fromkeys(known.listed + edit.listed)))
    return list(merged.values())


def _inside(artifact: Artifact, path: str, change: Callable[[bytes], bytes]) -> Edit:
    return Edit(artifact.places[path], change, ((artifact.ref, path),))


def _rows(graph: Graph, corpus: Artifact, rows: dict[str, list[int]]) -> Iterator[Edit]:
    for path in rows.keys() & corpus.manifest.files:
        yield _inside(corpus, path, partial(shards.blank_rows, rows[path], shards.BLANK))
    for tokens in map(graph.registry.get, graph.readers(str(corpus.ref), "tokens", "mix")):
        for shard in token_shards(tokens.store) if tokens.altered != "collected" else ():
            if own := _rows_in_tokens(tokens, shard.path, rows):
                yield _inside(tokens, shard.path, partial(shards.without_documents, own))


def _rows_in_tokens(tokens: Artifact, path: str, rows: dict[str, list[int]]) -> list[int]:
    if tokens.ref.kind == "mix":
        origin, taken = read_origin(tokens.store, path)
        wanted = set(rows.get(origin, ()))
        return [place for place, row in enumerate(taken) if row in wanted]
    stem = PurePosixPath(path).stem
    return next((own for each, own in rows.items() if PurePosixPath(each).stem == stem), [])


@dataclass(frozen=True)
class _Redactor:
    """Blanks the excerpts that figures and findings hold as examples."""

    traces: Traces
    ids: Collection[str]
    short_texts: Collection[str]  # too short to leave a trace

    def redacted(self, record: bytes, within: str | None = None) -> bytes:
        """Blanks a JSON record, or its key `within`. If nothing is quoted, the bytes stay."""
        value = json.loads(record)
        places = list(_excerpts(value[within] if within else value))
        quoted = self.traces.quotations([holder[key] for holder, key in places])
        changed = False
        for (holder, key), is_quoted in zip(places, quoted, strict=True):
            is_named = isinstance(holder.get("id"), str) and holder["id"] in self.ids
            if is_quoted or is_named or any(text in holder[key] for text in self.short_texts):
                holder[key], changed = MARK, True
        return json.dumps(value, indent=1, ensure_ascii=False).encode() if changed else record

    def judgement(self, record: bytes) -> bytes:
        """Blanks a judgement of redacted measurements, whose Data Docs are removed."""
        value = json.loads(self.redacted(record)) | {"data_docs": None}
        return json.dumps(value, indent=1, ensure_ascii=False).encode()


def _excerpts(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        for inner in value:
            yield from _excerpts(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _QUOTING and isinstance(inner, str) and inner not in ("", MARK):
                yield value, key
            else:
                yield from _excerpts(inner)


def _quotations(graph: Graph, found: Found) -> Iterator[Edit]:
    texts = (" ".join(text.split()) for text in found.texts.values())
    short = [text for text in texts if text and len(words(text)) < SHINGLE_WORDS]
    redactor = _Redactor(Traces([found.record]), set(found.record.ids), short)
    refs = reach({str(each.corpus.ref) for each in found.rows}, graph.made_into)
    store = graph.registry.store
    artifacts = graph.registry.load_all(refs)
    for own in store.each(lambda each: list(_quoted_by(each, store, redactor)), artifacts):
        yield from own


def _quoted_by(artifact: Artifact, store: Store, redactor: _Redactor) -> Iterator[Edit]:
    """Edits an artifact's measurements last, for they show that their copies need it too."""

    def is_changed(path: str, change: Callable[[bytes], bytes]) -> bool:
        record = store.read(path)
        return change(record) != record

    ref, manifest = artifact.ref, artifact.manifest
    path = layout.manifest(ref.kind, manifest.fingerprint)
    if is_changed(path, change := partial(redactor.redacted, within="metrics")):
        yield Edit(path, change)
    listed = ((ref, _MEASUREMENTS),)
    measured = Edit(f"{manifest.folder}/{_MEASUREMENTS}", redactor.redacted, listed, "redacted")
    if _MEASUREMENTS in manifest.files and is_changed(measured.path, redactor.redacted):
        folder = layout.judgements(ref, manifest.fingerprint)
        for path in (f"{folder}/{number}.json" for number in store.numbers(folder)):
            if index := json.loads(store.read(path))["data_docs"]:
                yield Edit(index.rpartition("/")[0], None)
            yield Edit(path, redactor.judgement)
        yield measured


def _fetched_pages(store: Store, links: Collection[str]) -> dict[str, set[str]]:
    """Finds, for each WARC file, the canonical URLs at which these links' redirects end."""
    indexes = store.names(f"{_CRAWL}/index") if links else []
    wanted = pa.array(links, pa.large_string())

    def ends_in(index: str) -> list[str]:
        rows = read_columns(store, f"{_CRAWL}/index/{index}")["row"]
        # Each is JSON: a canonical link, which needs no escape, and then its page.
        chosen = rows.filter(pc.is_in(pc.list_element(pc.split_pattern(rows, '"'), 1), wanted))
        return [canonical_url(json.loads(row)[1]["url"]) for row in chosen.to_pylist()]

    pages: dict[str, set[str]] = defaultdict(set)
    for index, ends in zip(indexes, in_parallel(ends_in, indexes), strict=True):
        path = f"{_CRAWL}/{index.removesuffix('.parquet')}.warc.gz"
        if ends and store.exists(path):
            pages[path] |= set(ends)
    return pages


def _without_pages(urls: Collection[str], warc: bytes) -> bytes:
    """Cuts pages out of a WARC file. Its index stays, so none is fetched again.

    Each record is a gzip member of its own, so the others are kept byte for byte.
    """
    from warcio import ArchiveIterator

    records, pieces = ArchiveIterator(io.BytesIO(warc)), []
    for record in records:
        if canonical_url(record.rec_headers.get_header("WARC-Target-URI", "")) not in urls:
            start = records.get_record_offset()
            pieces.append(warc[start : start + records.get_record_length()])
    return b"".join(pieces)
