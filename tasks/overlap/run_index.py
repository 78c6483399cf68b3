"""An index of the runs of words in one shard, which is searched without reading its text."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from danlu.text.compiling import compiled
from danlu.text.overlap import word_runs
from danlu.text.word_hashes import Hashes, Texts, distinct

# A run is known by 48 bits: its bucket, and the 32 that are stored. In 160 GB of text, 1 run in
# 10,000 is then mistaken for another, and a leak takes six in a row.
_BUCKET_SHIFT, _SPARE_BITS = np.uint64(48), np.uint64(16)
_BUCKETS, _SPARE = 1 << 16, 1 << 16
_HEADER = 3 * 8


def leak_runs(texts: Texts) -> Hashes:
    """Hashes each text's runs, to as many bits as an index keeps."""
    runs = word_runs(texts)
    return Hashes(runs.values >> _SPARE_BITS << _SPARE_BITS, runs.starts)


@dataclass(frozen=True)
class ShardRuns:
    """Each run, once for every document that has it: four bytes a word."""

    documents: int
    starts: np.ndarray  # of each bucket
    rests: np.ndarray  # ascending within a bucket

    @classmethod
    def of(cls, texts: Texts) -> Self:
        runs = leak_runs(texts)
        # With its document in its spare bits, one sort brings a document's repeats together.
        owned = runs.values | np.repeat(np.arange(len(runs), dtype=np.uint64) % _SPARE, runs.counts)
        blocks = [distinct(each) for each in np.split(owned, runs.starts[_SPARE:-1:_SPARE])]
        ordered = np.sort(np.concatenate(blocks)) if blocks[1:] else blocks[0]
        firsts = np.arange(_BUCKETS, dtype=np.uint64) << _BUCKET_SHIFT
        starts = np.append(np.searchsorted(ordered, firsts), len(ordered))
        return cls(len(runs), starts, (ordered >> _SPARE_BITS).astype(np.uint32))

    def sharers(self, runs: np.ndarray) -> np.ndarray:
        """Counts the documents that have each of these runs, which are sorted and distinct."""
        counts, rests = np.zeros(len(runs), np.int32), self.rests.view()
        rests.flags.writeable = False  # so that one compiled version serves every array
        _count(runs, self.starts, rests, counts)
        return counts

    def encode(self) -> bytes:
        sizes = pa.compress(np.diff(self.starts).astype("<u4").tobytes(), "zstd", asbytes=True)
        header = np.array([self.documents, len(self.rests), len(sizes)], "<i8")
        return b"".join([header.tobytes(), self.rests.tobytes(), sizes])

    @classmethod
    def decode(cls, data: bytes | memoryview) -> Self:
        """Raises ValueError if a power cut has left the file short."""
        documents, runs, packed = np.frombuffer(data, "<i8", 3).tolist()
        if not packed or len(data) != _HEADER + 4 * runs + packed:
            raise ValueError("the index is not whole")
        sizes = np.frombuffer(pa.decompress(data[-packed:], 4 * _BUCKETS, "zstd"), "<u4")
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        return cls(documents, starts, np.frombuffer(data, "<u4", runs, _HEADER))


@compiled
def _count(runs: np.ndarray, starts: np.ndarray, rests: np.ndarray, counts: np.ndarray) -> None:
    at = 0
    for number in range(len(runs)):
        bucket, rest = (
            np.int64(runs[number] >> _BUCKET_SHIFT),
            np.uint32(runs[number] >> _SPARE_BITS),
        )
        at, end = max(at, starts[bucket]), starts[bucket + 1]
        while at < end and rests[at] < rest:
            at += 1
        while at < end and rests[at] == rest:
            counts[number] += 1
            at += 1
