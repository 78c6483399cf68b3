"""Searching the stored texts for a passage, with an account of all that was not read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_128_digest

from danlu import progress
from danlu.formats.corpus import read_columns
from danlu.lineage.inventory import Gap, Holding, inventory
from danlu.lineage.ledgers import in_parallel, mask, numbers_of, strings, where
from danlu.lineage.passages import Passage
from danlu.lineage.resemblance import near_copies
from danlu.lineage.texts import STORED_OF_LEFT_OUT, UNREADABLE, quotable_texts
from danlu.workspace import Artifact, Workspace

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
    workspace: Workspace, corpora: Sequence[Artifact], passage: Passage, most: int, everything: bool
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
    return int(np.sum(numbers_of(pc.utf8_length(texts))[suspects] == STORED_OF_LEFT_OUT))


def _search_ledgers(
    workspace: Workspace, corpora: Sequence[Artifact], passage: Passage, most: int, read: Search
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
