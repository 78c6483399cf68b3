"""The records that match a text, and what `why` says of each match and of the search."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_128_digest

from danlu import progress
from danlu.formats.corpus import read_columns, stored_permutations
from danlu.io.arrow import among, digest_keys, integers, mask, strings, where
from danlu.lineage.inventory import Gap, Holding, inventory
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


class Matches:
    def __init__(
        self,
        workspace: Registry,
        corpora: Sequence[Artifact],
        text: str,
        limit: int,
        everything: bool,
    ) -> None:
        self._passage = Passage(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        self._search = search(workspace, corpora, self._passage, limit + 1, everything)
        self._hits = {hit.digest: hit for hit in self._search.hits}
        latest = {each.document: each for each in first_copies(corpora, self._hits, limit + 1)}
        # The best first. There are more than `limit` if more match.
        self.records = sorted(
            latest.values(), key=lambda e: (self._hits[e.fields["digest"]].rank, not e.shard)
        )

    def is_a_document(self, records: list[LedgerRow], texts: Texts) -> bool:
        """Whether the text is much like one of these as a whole, and not a passage of them."""
        return any(
            digest not in texts or self._passage.similarity(texts[digest]) >= LEAST_SIMILARITY
            for digest in {each.fields["digest"] for each in records}
        )

    def describe(self, record: LedgerRow, texts: Texts, as_document: bool) -> dict[str, Any]:
        hit = self._hits[record.fields["digest"]]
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
            "context": [asdict(piece) for piece in self._passage.quotation(text)],
        }

    def coverage(self) -> dict[str, Any]:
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


# MERGED: Searching the stored texts for a passage, with an account of all that was not read.
READ_UNASKED = 1_000_000_000  # bytes of text
LEAST_SIMILARITY = 0.5

_BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Hit:
    """A text that holds the passage, or resembles it."""

    digest: bytes
    share: float  # of the passage's words; or the estimated similarity, if the text is not stored
    verbatim: bool
    whole: bool  # whether the passage is most of the text, too

    @property
    def rank(self) -> tuple[bool, float, bool]:
        return not self.verbatim, -self.share, not self.whole


@dataclass
class Search:
    hits: list[Hit] = field(default_factory=list)  # the best, and the very best first
    matches: int = 0  # of the texts that were read, whether or not they are among `hits`
    texts: int = 0
    bytes: int = 0
    gaps: Counter[Gap] = field(default_factory=Counter)  # what was not searched, and why
    unread_bytes: int = 0  # of those that are `too_large`

    def add(self, other: "Search", most: int) -> None:
        self.hits = sorted(self.hits + other.hits, key=lambda hit: hit.rank)[:most]
        self.matches += other.matches
        self.texts += other.texts
        self.bytes += other.bytes
        self.gaps += other.gaps


def search(
    workspace: Registry, corpora: Sequence[Artifact], passage: Passage, most: int, everything: bool
) -> Search:
    """For the `most` best texts. Unless it is to read `everything`, it stops at READ_UNASKED."""
    stored = inventory(workspace, corpora)
    totals = accumulate(each.bytes for each in stored.holdings)
    affordable = sum(everything or total <= READ_UNASKED for total in totals)
    chosen, rest = stored.holdings[:affordable], stored.holdings[affordable:]
    found = Search(gaps=stored.missing, unread_bytes=sum(each.bytes for each in rest))
    if rest:
        found.gaps["too_large"] = sum(each.texts for each in rest)

    def read(holding: Holding) -> Search:
        try:
            return _search_file(holding, passage, most)
        except UNREADABLE:
            gap: Gap = "uncached" if holding.is_cached else "damaged"
            return Search(gaps=Counter({gap: holding.texts}))
        finally:
            bar.advance()

    with progress.track("Searching the stored text", len(chosen)) as bar:
        for each in in_parallel(read, chosen):
            found.add(each, most)
    if found.gaps.keys() - {"unreadable", "left_out"}:
        found.add(_search_ledgers(workspace, corpora, passage, most, found), most)
    return found


def _search_file(holding: Holding, passage: Passage, most: int) -> Search:
    found = Search(texts=holding.texts, bytes=holding.bytes)
    for texts in _texts_of(holding):
        hits, matches = _best_of(texts, passage, most)
        found.add(Search(hits, matches), most)
    if holding.is_cached and (cut := _cut_short(holding)):
        found.gaps["left_out"] = cut
    return found


def _texts_of(holding: Holding) -> Iterator[pa.Array]:
    """A little at a time, which keeps the work in the processor's cache."""
    at_once, start = max(_BYTES_AT_ONCE * holding.texts // max(holding.bytes, 1), 1), 0
    with holding.store.open_sparsely(holding.path) as stream:
        file = pq.ParquetFile(stream, pre_buffer=False)
        for batch in file.iter_batches(at_once, columns=["text"], use_threads=False):
            rows, start = holding.rows[start : start + len(batch)], start + len(batch)
            if rows.any():
                yield batch["text"] if rows.all() else batch["text"].filter(mask(rows))


def _best_of(texts: pa.Array, passage: Passage, most: int) -> tuple[list[Hit], int]:
    found = passage.overlaps(texts)
    columns = (found.rows, found.shares, found.verbatim, found.whole)
    best = zip(*(column[:most].tolist() for column in columns), strict=True)
    hits = [Hit(xxh3_128_digest(texts[row].as_py().encode()), *how) for row, *how in best]
    return hits, len(found.rows)


def _cut_short(holding: Holding) -> int:
    """The records that their reader dropped, and of which only the start was stored."""
    batch = read_columns(holding.store, holding.path, ["reason", "filtered"])
    suspects = where(pc.and_not(batch["reason"].is_valid(), batch["filtered"]))
    if not len(suspects := suspects[holding.rows[suspects]]):
        return 0
    texts = read_columns(holding.store, holding.path, ["text"])["text"]
    return int(np.sum(integers(pc.utf8_length(texts))[suspects] == STORED_OF_LEFT_OUT))


def _search_ledgers(
    workspace: Registry, corpora: Sequence[Artifact], passage: Passage, most: int, read: Search
) -> Search:
    """A whole document can be known by its hashes, though its text was not read."""
    known = {hit.digest for hit in read.hits}
    copies = near_copies(workspace, corpora, passage.text, most)
    copies = [each for each in copies if each.sighting.fields["digest"] not in known]
    texts = quotable_texts(workspace, [each.sighting for each in copies])
    hits, _ = _best_of(strings(list(texts.values())), passage, len(texts))
    hits += [
        Hit(digest, each.similarity, each.is_identical, whole=True)
        for each in copies
        if (digest := each.sighting.fields["digest"]) not in texts
        and each.similarity >= LEAST_SIMILARITY
    ]
    return Search(hits)


# MERGED: Finding a text's near-copies from the ledgers alone, by MinHash.
_SPARE = 20  # candidates beyond those wanted, since an estimate may be too high


@dataclass(frozen=True)
class NearCopy:
    sighting: LedgerRow
    similarity: float  # that of dedup, estimated from the bands
    is_identical: bool


def near_copies(
    workspace: Registry, corpora: Sequence[Artifact], text: str, count: int
) -> list[NearCopy]:
    """A record of each of the likeliest texts, the likeliest first."""
    probe = _Probe(text, stored_permutations(workspace.store), count + _SPARE)
    found = sorted(
        scan(corpora, ["digest", "bands"], probe.candidates), key=lambda e: bool(e.shard)
    )
    copies = map(probe.compare, {each.fields["digest"]: each for each in found}.values())
    return sorted(copies, key=lambda e: (not e.is_identical, -e.similarity))[: count + _SPARE]


class _Probe:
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

    def compare(self, sighting: LedgerRow) -> NearCopy:
        if sighting.fields["digest"] in self._digests:
            return NearCopy(sighting, 1.0, is_identical=True)
        agreeing = np.frombuffer(sighting.fields["bands"], np.uint32) == self._keys(sighting.corpus)
        estimate = float(agreeing.mean() ** (1 / _banding(sighting.corpus).rows))
        return NearCopy(sighting, estimate, is_identical=False)

    def _keys(self, corpus: Artifact) -> np.ndarray:
        return np.asarray(_banding(corpus).keys(self._signature)[0].astype(np.uint32))


def _banding(corpus: Artifact) -> minhash.Banding:
    return minhash.Banding.for_threshold(corpus.manifest.settings["dedup"]["threshold"])
