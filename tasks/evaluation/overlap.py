"""How many of a task's scored examples the training text holds."""

from collections.abc import Mapping, Sequence
from functools import partial

from danlu.datasets.examples import Example
from danlu.formats.corpus import corpus_shards, read_table
from danlu.io.store import Store
from danlu.storage import Artifact, digest_of
from ray_train.launcher import Json
from tasks.core.stage import Job

_VERSION = 1
_MAX_SHOWN = 5


def measure_overlap(scored: Mapping[str, Sequence[Example]], job: Job) -> dict[str, Json]:
    """By task. Dask is started only for texts that this corpus has not been searched for."""
    corpus = job.inputs["corpus"]
    texts = {name: _texts_of(examples) for name, examples in scored.items()}
    paths = {
        name: f"overlap/{digest_of(_VERSION, corpus.manifest.content, each)}.json"
        for name, each in texts.items()
    }
    if new := {path: texts[name] for name, path in paths.items() if not job.cache.exists(path)}:
        _search(corpus, new, job)
    return {
        name: _summary(scored[name], {texts[name][n] for n in job.cache.read_json(path)})
        for name, path in paths.items()
    }


def _texts_of(examples: Sequence[Example]) -> list[str]:
    return list(dict.fromkeys(text for each in examples for text in (each.text, each.pair) if text))


def _summary(examples: Sequence[Example], found: set[str]) -> Json:
    ids = [each.id for each in examples if each.text in found or each.pair in found]
    return {"examples": len(ids), "share": len(ids) / len(examples), "ids": ids[:_MAX_SHOWN]}


def _search(corpus: Artifact, wanted: Mapping[str, list[str]], job: Job) -> None:
    from danlu.text.overlap import OverlapIndex

    for path, texts in wanted.items():
        job.work.write(path, OverlapIndex.of(texts).encode())
    shards = [shard.path for shard in corpus_shards(corpus.store) if shard.split == "train"]
    search = partial(_search_shard, corpus.store, job.work, list(wanted))
    found = job.engines.map("Looking for the tasks in the corpus", search, shards)
    for path in wanted:
        job.cache.write_json(path, sorted({number for each in found for number in each[path]}))


def _search_shard(
    corpus: Store, work: Store, indexes: list[str], shard: str
) -> dict[str, set[int]]:
    from danlu.text.overlap import OverlapIndex

    documents = read_table(corpus, shard, ["text"])["text"]
    return {
        path: set(OverlapIndex.decode(work.read(path)).find(documents)[1].tolist())
        for path in indexes
    }
