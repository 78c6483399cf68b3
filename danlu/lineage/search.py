"""Searching the corpora for a passage, with an account of all that was not read.

Stored texts are read. Where one is not stored, the MinHash bands in the ledgers can still find it
as a whole.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_128_digest

from danlu import progress
from danlu.formats.corpus import read_columns, stored_permutations
from danlu.io.arrow import among, digest_keys, integers, mask, strings, where
from danlu.lineage.answers import Coverage, Gap, Match
from danlu.lineage.inventory import TextFile, inventory
from danlu.lineage.ledgers import (
    STORED_OF_LEFT_OUT,
    UNREADABLE,
    LedgerRow,
    first_copies,
    in_parallel,
    quotable_texts,
    scan,
)
from danlu.lineage.passages import Passage
from danlu.storage import Artifact, Registry
from danlu.text import minhash

Texts = dict[bytes, str]  # by digest, where they may be quoted

READ_UNASKED = 1_000_000_000  # bytes of text
_LEAST_SIMILARITY = 0.5
_BYTES_AT_ONCE = 1 << 20
_SPARE = 20  # candidates beyond those wanted, since an estimate may be too high


class Matches:
    """The rows of the ledgers whose texts best match one text."""

    def __init__(
        self,
        registry: Registry,
        corpora: Sequence[Artifact],
        text: str,
        limit: int,
        everything: bool,
    ) -> None:
        self._passage = Passage(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        self._search = _search(registry, corpora, self._passage, limit + 1, everything)
        self._hits = {hit.digest: hit for hit in self._search.hits}
        latest = {each.document: each for each in first_copies(corpora, self._hits, limit + 1)}
        # The best first. There are more than `limit` if more match.
        self.rows = sorted(
            latest.values(), key=lambda e: (self._hits[e.fields["digest"]].rank, not e.shard)
        )

    def is_a_document(self, rows: list[LedgerRow], texts: Texts) -> bool:
        """Tells whether the text is much like one of these as a whole, and not a passage."""
        return any(
            digest not in texts or self._passage.similarity(texts[digest]) >= _LEAST_SIMILARITY
            for digest in {each.fields["digest"] for each in rows}
        )

    def describe(self, row: LedgerRow, texts: Texts, as_document: bool) -> Match:
        hit = self._hits[row.fields["digest"]]
        if (text := texts.get(hit.digest)) is None:
            return {
                "similarity": hit.share,
                "verbatim": hit.verbatim,
                "exact": hit.verbatim,
                "share": 1.0 if hit.verbatim else None,
                "context": [],
            }
        measure = self._passage.similarity if as_document else self._passage.containment
        return {
            "similarity": measure(text),
            "verbatim": hit.verbatim,
            "exact": True,
            "share": hit.share,
            "context": self._passage.quotation(text),
        }

    def coverage(self) -> Coverage:
        found = self._search
        return {
            "passages_searched": "too_large" not in found.gaps,
            "searched": {"texts": found.texts, "bytes": found.bytes, "matches": found.matches},
            "not_searched": [
                {
                    "cause": gap,
                    "count": found.gaps[gap],
                    "bytes": found.unread_bytes if gap == "too_large" else None,
                }
                for gap in get_args(Gap)
                if gap in found.gaps
            ],
        }


@dataclass(frozen=True)
class _Hit:
    """A text that holds the passage, or resembles it."""

    digest: bytes
    share: float  # of the passage's words; or the estimated similarity, if the text is not stored
    verbatim: bool
    whole: bool  # whether the passage is most of the text, too

    @property
    def rank(self) -> tuple[bool, float, bool]:
        return not self.verbatim, -self.share, not self.whole


@dataclass
class _Search:
    """The outcome of searching some files."""

    hits: list[_Hit] = field(default_factory=list)  # the best, and the very best first
    matches: int = 0  # of the texts that were read, whether or not they are among `hits`
    texts: int = 0
    bytes: int = 0
    gaps: Counter[Gap] = field(default_factory=Counter)  # what was not searched, and why
    unread_bytes: int = 0  # of those that are `too_large`

    def add(self, other: "_Search", most: int) -> None:
        self.hits = sorted(self.hits + other.hits, key=lambda hit: hit.rank)[:most]
        self.matches += other.matches
        self.texts += other.texts
        self.bytes += other.bytes
        self.gaps += other.gaps


def _search(
    registry: Registry, corpora: Sequence[Artifact], passage: Passage, most: int, everything: bool
) -> _Search:
    """Finds the `most` best texts. Unless it is to read `everything`, it stops at READ_UNASKED."""
    stored = inventory(registry, corpora)
    totals = accumulate(each.bytes for each in stored.files)
    affordable = sum(everything or total <= READ_UNASKED for total in totals)
    chosen, rest = stored.files[:affordable], stored.files[affordable:]
    found = _Search(gaps=stored.missing, unread_bytes=sum(each.bytes for each in rest))
    if rest:
        found.gaps["too_large"] = sum(each.texts for each in rest)

    def read(file: TextFile) -> _Search:
        try:
            return _search_file(file, passage, most)
        except UNREADABLE:
            gap: Gap = "uncached" if file.is_cached else "damaged"
            return _Search(gaps=Counter({gap: file.texts}))
        finally:
            bar.advance()

    with progress.track("Searching the stored text", len(chosen)) as bar:
        for each in in_parallel(read, chosen):
            found.add(each, most)
    if found.gaps.keys() - {"unreadable", "left_out"}:
        found.add(_search_ledgers(registry, corpora, passage, most, found), most)
    return found


def _search_file(file: TextFile, passage: Passage, most: int) -> _Search:
    found = _Search(texts=file.texts, bytes=file.bytes)
    for texts in _texts_of(file):
        hits, matches = _best_of(texts, passage, most)
        found.add(_Search(hits, matches), most)
    if file.is_cached and (cut := _cut_short(file)):
        found.gaps["left_out"] = cut
    return found


def _texts_of(file: TextFile) -> Iterator[pa.Array]:
    """Yields a little at a time, which keeps the work in the processor's cache."""
    at_once, start = max(_BYTES_AT_ONCE * file.texts // max(file.bytes, 1), 1), 0
    with file.store.open_sparsely(file.path) as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        for batch in parquet.iter_batches(at_once, columns=["text"], use_threads=False):
            rows, start = file.rows[start : start + len(batch)], start + len(batch)
            if rows.any():
                yield batch["text"] if rows.all() else batch["text"].filter(mask(rows))


def _best_of(texts: pa.Array, passage: Passage, most: int) -> tuple[list[_Hit], int]:
    found = passage.overlaps(texts)
    columns = (found.rows, found.shares, found.verbatim, found.whole)
    best = zip(*(column[:most].tolist() for column in columns), strict=True)
    hits = [_Hit(xxh3_128_digest(texts[row].as_py().encode()), *how) for row, *how in best]
    return hits, len(found.rows)


def _cut_short(file: TextFile) -> int:
    """Counts the records that their reader dropped, and of which only the start was stored."""
    batch = read_columns(file.store, file.path, ["reason", "filtered"])
    suspects = where(pc.and_not(batch["reason"].is_valid(), batch["filtered"]))
    if not len(suspects := suspects[file.rows[suspects]]):
        return 0
    texts = read_columns(file.store, file.path, ["text"])["text"]
    return int(np.sum(integers(pc.utf8_length(texts))[suspects] == STORED_OF_LEFT_OUT))


def _search_ledgers(
    registry: Registry, corpora: Sequence[Artifact], passage: Passage, most: int, read: _Search
) -> _Search:
    """Finds whole documents by their hashes, though their text was not read."""
    known = {hit.digest for hit in read.hits}
    copies = _near_copies(registry, corpora, passage.text, most)
    copies = [each for each in copies if each.row.fields["digest"] not in known]
    texts = quotable_texts(registry, [each.row for each in copies])
    hits, _ = _best_of(strings(list(texts.values())), passage, len(texts))
    hits += [
        _Hit(digest, each.similarity, each.is_identical, whole=True)
        for each in copies
        if (digest := each.row.fields["digest"]) not in texts
        and each.similarity >= _LEAST_SIMILARITY
    ]
    return _Search(hits)


@dataclass(frozen=True)
class _NearCopy:
    row: LedgerRow
    similarity: float  # that of dedup, estimated from the bands
    is_identical: bool


def _near_copies(
    registry: Registry, corpora: Sequence[Artifact], text: str, count: int
) -> list[_NearCopy]:
    """Finds a row of each of the likeliest texts, the likeliest first."""
    probe = _Probe(text, stored_permutations(registry.store), count + _SPARE)
    found = sorted(
        scan(corpora, ["digest", "bands"], probe.candidates), key=lambda e: bool(e.shard)
    )
    copies = map(probe.compare, {each.fields["digest"]: each for each in found}.values())
    return sorted(copies, key=lambda e: (not e.is_identical, -e.similarity))[: count + _SPARE]


class _Probe:
    """A text's digest and MinHash, to be compared with the rows of ledgers."""

    def __init__(self, text: str, permutations: np.ndarray, most: int) -> None:
        self._digests = {xxh3_128_digest(each.encode()) for each in (text, text.strip())}
        self._signature = minhash.sign(minhash.shingles(strings([text])), permutations)
        self._most = most

    def candidates(self, corpus: Artifact, ledger: pa.Table) -> np.ndarray:
        bands = ledger["bands"].combine_chunks()
        keys = self._keys(corpus)
        stored = np.frombuffer(bands.buffers()[1], np.uint32, len(bands) * len(keys))
        agreeing = np.bincount(np.flatnonzero(stored.reshape(-1, len(keys)) == keys) // len(keys),
                               minlength=len(bands))  # fmt: skip
        agreeing[where(bands.is_null())] = 0
        agreeing[among(ledger["digest"], self._digests)] = len(keys) + 1
        rows = np.flatnonzero(agreeing)
        rows = rows[np.unique(digest_keys(ledger["digest"])[rows], return_index=True)[1]]
        return rows[np.argsort(-agreeing[rows], stable=True)[: self._most]]

    def compare(self, row: LedgerRow) -> _NearCopy:
        if row.fields["digest"] in self._digests:
            return _NearCopy(row, 1.0, is_identical=True)
        agreeing = np.frombuffer(row.fields["bands"], np.uint32) == self._keys(row.corpus)
        estimate = float(agreeing.mean() ** (1 / _banding(row.corpus).rows))
        return _NearCopy(row, estimate, is_identical=False)

    def _keys(self, corpus: Artifact) -> np.ndarray:
        return np.asarray(_banding(corpus).keys(self._signature)[0].astype(np.uint32))


def _banding(corpus: Artifact) -> minhash.Banding:
    return minhash.Banding.for_threshold(corpus.manifest.settings["dedup"]["threshold"])
