"""The gate's own search for held-out text in training. It reads nothing but the shards."""

from functools import partial

import pyarrow as pa

from danlu.formats.corpus import CorpusShard, corpus_shards, read_table
from danlu.io.store import Store
from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, example
from tasks.crew import Crew
from tasks.leaks import Search, shard_part


def measure_leaks(corpus: Store, crew: Crew) -> tuple[int, list[Example]]:
    """The number of held-out documents that have leaked, and some of them."""
    shards = corpus_shards(corpus)
    held = [shard for shard in shards if shard.split == "holdout"]
    training = [shard_part(corpus, shard) for shard in shards if shard.split == "train"]
    search = Search.run([shard_part(corpus, shard) for shard in held], training, crew)
    return search.weigh(partial(_leaks, corpus, held), crew)


def _leaks(corpus: Store, held: list[CorpusShard], search: Search) -> tuple[int, list[Example]]:
    leaked = search.held_out().leaked(search.sharers())
    if not leaked.any():
        return 0, []
    documents = pa.concat_tables(read_table(corpus, shard.path, ["id", "text"]) for shard in held)
    shown = documents.filter(leaked)[:MAX_EXAMPLES].to_pylist()
    return int(leaked.sum()), [example(row["id"], row["text"]) for row in shown]
