"""Dedup's global step on synthetic signatures: its time, and the memory of a worker."""

import argparse
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.timing import measured, print_table
from danlu.io.store import Store
from danlu.recipe.recipe import Compute
from danlu.text.minhash import PERMUTATIONS
from danlu.text.word_hashes import Hashes
from tasks.corpus.columns import to_binary
from tasks.corpus.dedup import find_duplicates
from tasks.corpus.ranks import Tier, ranks_of
from tasks.engines import Engines
from tasks.engines.mapreduce import Executor, Shuffle

_SHINGLES = 100
_EVERY = 50  # of this many documents one is a copy, and one a near-copy, of a document anywhere


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's last step: distinct numbers give distinct hashes."""
    numbers = (numbers ^ numbers >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> 27) * np.uint64(0x94D049BB133111EB)
    return numbers ^ numbers >> 31


@dataclass(frozen=True)
class _Block:
    """Documents that follow from their numbers, so that none has to be stored."""

    number: int
    records: int
    total: int

    def _documents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's text, and the text that it is nearly the same as."""
        own = rows.astype(np.uint64) + np.uint64(self.number * self.records)
        original = _mixed(own) % np.uint64(self.total // _EVERY) * _EVERY + 2
        return np.where(own % _EVERY == 0, original, own), np.where(own % _EVERY < 2, original, own)

    def _hashes(self, rows: np.ndarray, count: int, unlike: int) -> np.ndarray:
        text, like = self._documents(rows)
        places = np.arange(count, dtype=np.uint64)
        return _mixed(np.where(places < unlike, text[:, None], like[:, None]) * count + places)

    def documents(self) -> pa.Table:
        rows, no = np.arange(self.records), np.zeros(self.records, bool)
        return pa.table(
            {
                "rank": ranks_of(Tier.NEW, self.number, rows),
                "id": pa.array(rows + self.number * self.records).cast(pa.string()),
                "digest": to_binary(self._hashes(rows, 2, unlike=2)),
                "since": no.astype(int),
                **dict.fromkeys(["held", "inherited", "exact_only"], no),
            }
        )

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return self._hashes(rows, PERMUTATIONS // 2, unlike=6).view(np.uint32)

    def shingles(self, rows: np.ndarray) -> Hashes:
        offsets = np.arange(len(rows) + 1) * _SHINGLES
        values = self._hashes(rows, _SHINGLES, unlike=5).ravel()
        return Hashes.from_arrow(pa.chunked_array([pa.LargeListArray.from_arrays(offsets, values)]))


def _count_dropped(duplicates: Shuffle, block: int) -> int:
    reasons = duplicates.receive(block)["reason"]
    return len(reasons) - int(reasons.null_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=20, help="of signatures")
    parser.add_argument("--block", type=int, default=4000, help="documents a shard")
    arguments = parser.parse_args()
    count = round(arguments.millions * 1e6 / arguments.block)
    total = count * arguments.block
    blocks = [_Block(number, arguments.block, total) for number in range(count)]
    tasks = []
    with tempfile.TemporaryDirectory() as folder, Engines(Compute()) as engines:

        def counting(title, function, items):
            tasks.append(len(items))
            return engines.map(title, function, items)

        with measured() as usage:
            duplicates = find_duplicates(blocks, 0.8, Executor(counting, Store(folder)))
        dropped = sum(engines.map("Counting", partial(_count_dropped, duplicates), range(count)))
        files = [path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()]
    rows = [
        ("Signatures", total),
        ("Duplicates planted", 2 * total // _EVERY),
        ("Dropped", dropped),
        ("Tasks", sum(tasks)),
        ("Shuffle files at the end", len(files)),
        ("Shuffle GB at the end", sum(files) / 1e9),
        ("CPU s", usage.cpu_seconds),
        ("Wall s", usage.wall_seconds),
        ("Peak MB, a worker", usage.peak_child_bytes / 1e6),
        ("Peak MB, the driver", usage.peak_own_bytes / 1e6),
    ]
    print_table("Dedup's global step", ["", ""], rows)


if __name__ == "__main__":
    from benchmarks.dedup_scale import main as importable_main  # workers unpickle by module

    importable_main()
