"""Danlu's dedup and its peers behind one interface: texts in, the numbers of those dropped out."""

import re
import tempfile
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from danlu.io.store import Store
from danlu.text import minhash
from danlu.text.word_hashes import Hashes
from tasks.corpus.chunks import CHUNK_BYTES, CHUNK_RECORDS
from tasks.corpus.columns import digests, to_binary, to_matrix, values, with_columns
from tasks.corpus.dedup import find_duplicates
from tasks.corpus.ranks import Tier, chunk_of, ranks_of, row_of
from tasks.engines.mapreduce import Executor, Mapper

THRESHOLD = 0.8

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class _Block:
    number: int
    first: int
    records: int
    folder: Path

    def write(self, name: str, table: pa.Table) -> None:
        with pa.ipc.new_file(str(self.folder / f"{name}-{self.number}"), table.schema) as writer:
            writer.write_table(table)

    def read(self, name: str) -> pa.Table:
        path = self.folder / f"{name}-{self.number}"
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()

    def documents(self) -> pa.Table:
        rows, no = np.arange(self.records), np.zeros(self.records, bool)
        return with_columns(
            self.read("signed").select(["digest"]),
            rank=ranks_of(Tier.NEW, self.number, rows),
            id=pa.array(rows + self.first).cast(pa.string()),
            held=no,
            inherited=no,
            exact_only=no,
            since=no.astype(int),
        )

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        return to_matrix(self.read("signed")["signature"], np.uint32)[rows]

    def shingles(self, rows: np.ndarray) -> Hashes:
        return minhash.shingles(self.read("texts")["text"].take(rows))


def _sign(permutations: np.ndarray, block: _Block) -> None:
    texts = block.read("texts")["text"]
    signatures = to_binary(minhash.sign(minhash.shingles(texts), permutations))
    block.write("signed", pa.table({"digest": digests(texts), "signature": signatures}))


def in_process(title: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


def with_danlu(mapper: Mapper, permutations: np.ndarray, texts: Sequence[str]) -> set[int]:
    """The stage's own signing and dedup, with texts and shuffles passing through files."""
    with tempfile.TemporaryDirectory() as folder:
        blocks = _write_blocks(texts, Path(folder))
        mapper("Signing", partial(_sign, permutations), blocks)
        duplicates = find_duplicates(blocks, THRESHOLD, Executor(mapper, Store(folder)))
        judged = pa.concat_tables(map(duplicates.receive, duplicates.numbers))
    ranks = values(judged["rank"].filter(judged["reason"].is_valid()))
    firsts = np.array([block.first for block in blocks])
    return set((firsts[chunk_of(ranks)] + row_of(ranks)).tolist())


def _write_blocks(texts: Sequence[str], folder: Path) -> list[_Block]:
    per_block = min(CHUNK_BYTES * len(texts) // sum(map(len, texts)), CHUNK_RECORDS)
    blocks = []
    for number, first in enumerate(range(0, len(texts), per_block)):
        own = pa.array(texts[first : first + per_block], pa.string())
        blocks.append(_Block(number, first, len(own), folder))
        blocks[-1].write("texts", pa.table({"text": own}))
    return blocks


def _shingles(text: str) -> list[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).lower())
    runs = zip(*(words[skip:] for skip in range(minhash.SHINGLE_WORDS)), strict=False)
    return list(map(" ".join, runs)) or [text]


def with_rensa(texts: Sequence[str]) -> set[int]:
    from rensa import RMinHash, RMinHashLSH

    index = RMinHashLSH(threshold=THRESHOLD, num_perm=minhash.PERMUTATIONS, num_bands=16)
    kept, dropped = dict[int, Any](), set()
    for number, text in enumerate(texts):
        signature = RMinHash(num_perm=minhash.PERMUTATIONS, seed=1)
        signature.update(_shingles(text))
        if any(signature.jaccard(kept[other]) >= THRESHOLD for other in index.query(signature)):
            dropped.add(number)
        else:
            index.insert(number, signature)
            kept[number] = signature
    return dropped


def with_datasketch(texts: Sequence[str]) -> set[int]:
    from datasketch import MinHash, MinHashLSH

    index, dropped = MinHashLSH(threshold=THRESHOLD, num_perm=minhash.PERMUTATIONS), set()
    shingled = ([shingle.encode() for shingle in _shingles(text)] for text in texts)
    for number, signature in enumerate(MinHash.generator(shingled, num_perm=minhash.PERMUTATIONS)):
        if index.query(signature):
            dropped.add(number)
        else:
            index.insert(number, signature)
    return dropped
