"""A seeded sample of the held-out text of one age."""

from functools import partial

from danlu.formats.corpus import CorpusShard, corpus_shards, read_table
from danlu.io.store import Store
from danlu.kinds.novelty import Age, read_ages
from danlu.text.passages import Passage, draw_passages
from tasks.core.stage import Job

_LONGEST_PASSAGE = 2000  # bytes


def sample_passages(job: Job, age: Age, max_bytes: int, seed: int) -> list[Passage]:
    corpus, novelty = job.inputs["corpus"].store, job.inputs["novelty"]
    if not (size := novelty.metrics[f"{age.name.lower()}_held_out_bytes"]):
        return []
    draw = partial(_draw, corpus, novelty.store, age, max_bytes / size, seed)
    shards = [shard for shard in corpus_shards(corpus) if shard.split == "holdout"]
    drawn = job.engines.map(f"Sampling {age.name.lower()} held-out text", draw, shards)
    return [passage for passages in drawn for passage in passages]


def _draw(
    corpus: Store, novelty: Store, age: Age, share: float, seed: int, shard: CorpusShard
) -> list[Passage]:
    documents = read_table(corpus, shard.path, ["id", "text"])
    of_age = documents.filter(read_ages(novelty, shard) == age)
    return draw_passages(of_age, _LONGEST_PASSAGE, share, seed)
