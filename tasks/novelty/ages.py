"""Gives each document of a shard its age."""

import numpy as np
import pyarrow.compute as pc

from danlu.formats.corpus import CorpusShard, read_table
from danlu.formats.novelty import Age, ages_path, read_ages
from danlu.io.store import Store
from data_quality.measurements import Row
from tasks.overlap.exposure import Exposure, Past, has_grown, ledger_number, rows_behind
from tasks.overlap.unseen import SeenRows

# What the metrics call each part of a corpus.
_PARTS = {
    "new": ("train", Age.NEW),
    "old": ("train", Age.OLD),
    "new_held_out": ("holdout", Age.NEW),
    "old_held_out": ("holdout", Age.OLD),
    "spoilt_held_out": ("holdout", Age.SPOILT),
}


def mark_shard(
    recall: Exposure, spoilt: SeenRows, output: Store, shard: CorpusShard
) -> dict[str, int]:
    """Returns the documents and bytes of each part."""
    ledger = rows_behind(recall.ledger(ledger_number(shard.path)), shard)
    pasts = ledger["past"].to_numpy()
    sizes = pc.binary_length(read_table(recall.corpus, shard.path, ["text"])["text"]).to_numpy()
    ages = np.full(len(pasts), Age.NEW, np.uint8)
    if shard.split == "train":
        ages[(pasts == Past.TRAINED) & ~has_grown(ledger, sizes)] = Age.OLD
    else:
        ages[pasts == Past.HELD_OUT] = Age.OLD
        ages[spoilt.get(shard.path, [])] = Age.SPOILT
    output.write(ages_path(shard), ages.tobytes())
    counts: dict[str, int] = {}
    for name, (split, age) in _PARTS.items():
        chosen = sizes[(ages == age) & (split == shard.split)]
        counts |= {f"{name}_documents": len(chosen), f"{name}_bytes": int(chosen.sum())}
    return counts


def inspect_shard(output: Store, shard: CorpusShard) -> Row:
    marks = len(read_ages(output, shard))
    return {"shard": shard.path, "marks": marks, "documents": shard.documents}
