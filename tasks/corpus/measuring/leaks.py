"""The gate's own search for held-out text in training. It reads nothing but the shards."""

from itertools import islice

import numpy as np

from danlu.formats.corpus import corpus_shards, read_table
from danlu.workspace import Store
from danlu.workspace.records import Example
from data_quality.measurements import MAX_EXAMPLES, example
from tasks.crew import Crew
from tasks.leaks import Search, read_held_out, shard_part


def measure_leaks(corpus: Store, crew: Crew) -> tuple[int, list[Example]]:
    """The number of held-out documents that have leaked, and some of them."""
    held, training = (
        [shard for shard in corpus_shards(corpus) if shard.split == split]
        for split in ("holdout", "train")
    )
    text = read_held_out([shard_part(corpus, shard) for shard in held], crew)
    search = Search.run(text, [shard_part(corpus, shard) for shard in training], crew)
    leaked = text.leaked(search.sharers())
    rows = (row for shard in held for row in read_table(corpus, shard.path).to_pylist())
    shown = (row for row, flag in zip(rows, leaked, strict=True) if flag) if leaked.any() else ()
    examples = [example(row["id"], row["text"]) for row in islice(shown, MAX_EXAMPLES)]
    return int(np.count_nonzero(leaked)), examples
