"""Finding a text's near-copies from the ledgers alone, by MinHash."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from danlu.formats.corpus import stored_permutations
from danlu.lineage.ledgers import Sighting, among, keys_of, scan, strings, where
from danlu.text import minhash
from danlu.workspace import Artifact, Workspace

_SPARE = 20  # candidates beyond those wanted, since an estimate may be too high


@dataclass(frozen=True)
class NearCopy:
    sighting: Sighting
    similarity: float  # that of dedup, estimated from the bands
    is_identical: bool


def near_copies(
    workspace: Workspace, corpora: Sequence[Artifact], text: str, count: int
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
        rows = rows[np.unique(keys_of(ledger["digest"])[rows], return_index=True)[1]]
        return rows[np.argsort(-agreeing[rows], stable=True)[: self._most]]

    def compare(self, sighting: Sighting) -> NearCopy:
        if sighting.fields["digest"] in self._digests:
            return NearCopy(sighting, 1.0, is_identical=True)
        agreeing = np.frombuffer(sighting.fields["bands"], np.uint32) == self._keys(sighting.corpus)
        estimate = float(agreeing.mean() ** (1 / _banding(sighting.corpus).rows))
        return NearCopy(sighting, estimate, is_identical=False)

    def _keys(self, corpus: Artifact) -> np.ndarray:
        return np.asarray(_banding(corpus).keys(self._signature)[0].astype(np.uint32))


def _banding(corpus: Artifact) -> minhash.Banding:
    return minhash.Banding.for_threshold(corpus.manifest.settings["dedup"]["threshold"])
