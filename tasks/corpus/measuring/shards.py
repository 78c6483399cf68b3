"""Reads back one shard of documents."""

import math
import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import CorpusShard, read_table
from danlu.io.store import Store
from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus.columns import values
from tasks.corpus.measuring.mojibake import looks_garbled
from tasks.corpus.measuring.overlaps import Overlaps

_SAMPLE_CHARACTERS = 300


@dataclass(frozen=True)
class MeasuredShard:
    row: Row
    sample: list[Row]
    examples: dict[str, list[Example]]  # by check


def measure_shard(
    corpus: Store, overlaps: Overlaps, seed: int, sampled_share: float, shard: CorpusShard
) -> MeasuredShard:
    documents = read_table(corpus, shard.path, ["id", "text", "source", "split", "language"])
    overlaps.add_documents(shard.path, documents)
    texts = documents["text"].fill_null("")
    sizes, garbled = values(pc.binary_length(texts)), looks_garbled(texts)
    empty = (sizes == 0) | values(pc.utf8_is_space(texts))
    row = {
        "shard": shard.path,
        "source": shard.source,
        "split": shard.split,
        "documents": len(documents),
        "listed_documents": shard.documents,
        "bytes": int(sizes.sum()),
        "longest_bytes": int(sizes.max(initial=0)),
        "empty": int(empty.sum()),
        "mojibake": int(garbled.sum()),
    }
    wanted = min(math.ceil(sampled_share * len(documents)), len(documents))
    picks = random.Random(f"{seed} {shard.path}").sample(range(len(documents)), wanted)
    examples = {
        suite.NOT_EMPTY: _examples(documents, np.flatnonzero(empty)),
        suite.NO_MOJIBAKE: _examples(documents, np.flatnonzero(garbled)),
    }
    return MeasuredShard(row, [_sample_row(_row(documents, pick)) for pick in picks], examples)


def _row(table: pa.Table, number: int) -> Row:
    return dict(table.slice(number, 1).to_pylist()[0])


def _examples(documents: pa.Table, rows: np.ndarray) -> list[Example]:
    chosen = (_row(documents, number) for number in rows[:MAX_EXAMPLES].tolist())
    return [example(row["id"], row["text"] or "") for row in chosen]


def _sample_row(document: Row) -> Row:
    text = document["text"] or ""
    lengths = {"characters": len(text), "bytes": len(text.encode())}
    return document | {"text": text[:_SAMPLE_CHARACTERS]} | lengths
