"""The corpus stage's steps in order. The driver sees chunks and counts, never the documents."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from danlu import progress
from danlu.formats.corpus import INDEX
from danlu.recipe.corpus import Corpus
from danlu.recipe.sources import Source
from danlu.storage import Artifact, SourceFile
from danlu.storage.purges import Purge
from danlu.text.minhash import Banding
from danlu.upkeep.purge.traces import Traces
from tasks.core.stage import Built, Job
from tasks.corpus import caps, holdout
from tasks.corpus.chunks import Chunk
from tasks.corpus.dedup import find_duplicates
from tasks.corpus.dedup.shuffles import Block
from tasks.corpus.fates import ChunkState, Decisions
from tasks.corpus.history import IdJoin, Parent, match_texts
from tasks.corpus.reading import permutations, read_sources
from tasks.corpus.screening import (
    TOMBSTONE,
    Blocker,
    EvaluationSets,
    Screen,
    Tombstones,
    write_tombstones,
)
from tasks.corpus.sources import parts_of, read_as
from tasks.corpus.writing import Funnel, Written, write_chunk
from tasks.engines.mapreduce import Executor, Shuffle

_DESCRIBED_FILES = 20


def build_corpus(
    corpus: Corpus,
    seed: int,
    job: Job,
    executor: Executor,
    purges: Sequence[Purge] = (),
    older: Sequence[Artifact] = (),
) -> Built:
    """Writes the corpus. `older` are earlier versions whose texts the parent has no list of."""
    evaluation_sets = None
    if corpus.decontaminate:  # first, so that a bad set is refused before Dask starts
        splits = job.settings.get("evaluation_splits") or []
        evaluation_sets = EvaluationSets.index(corpus.decontaminate, splits, executor.scratch)
    parts = {source.name: parts_of(source, job) for source in corpus.sources}
    reading = read_sources(corpus, parts, job.cache, executor, purges)
    chunks = reading.chunks

    by_id = IdJoin.create(executor, _parent(job), len(chunks), sum(each.records for each in chunks))
    tombstones = executor.shuffle("tombstones", TOMBSTONE, 1)
    screened = executor.scratch / "screened"
    purged = Traces(purges).digests
    screen = Screen(Blocker(corpus.block), purged, evaluation_sets, by_id, tombstones, screened)
    passed = executor.map("Screening", screen.run, chunks)
    by_id.resolve(executor)
    matching, departed = match_texts(chunks, by_id.statuses, older, job, executor)

    sizes = {source.name: _expected_bytes(source, chunks, passed) for source in corpus.sources}
    draws = holdout.plan_draws(corpus.holdout, seed, sizes)
    states = [
        ChunkState(c, screened, by_id.statuses, matching, draws[c.source.name]) for c in chunks
    ]
    blocks = [*states, *_tombstones(screen, len(states), job, executor)]
    duplicates = find_duplicates(blocks, corpus.dedup.threshold, executor)

    decisions = Decisions(duplicates, _cutoffs(corpus, seed, states, duplicates, executor))
    decisions, leaked = holdout.settle_split(decisions, states, executor)
    if leaked:
        progress.say(
            f"Not held out, since training has their text too: {leaked:,} of the documents"
        )
    banding = Banding.for_threshold(corpus.dedup.threshold)
    written = executor.map(
        "Writing shards", partial(write_chunk, decisions, banding, job.output), states
    )
    job.output.write_json(INDEX, [asdict(shard) for each in written for shard in each.shards])

    metrics = Funnel.joined(each.funnel for each in written).metrics() | {
        "sources": _source_metrics(corpus, chunks, written, job, executor),
        "files_read": reading.files_read,
        "files_reused": reading.files_reused,
        "generation": by_id.generation,
        "departed": departed,
        "moved_to_training": leaked,
    }
    return Built(metrics, {path: file for each in written for path, file in each.checksums.items()})


def _parent(job: Job) -> Parent | None:
    if job.parent is None:
        return None
    splits_hold = job.parent.manifest.settings["holdout"] == job.settings["holdout"]
    metrics = job.parent.metrics
    return Parent(job.parent.store, metrics["generation"], metrics["records"], splits_hold)


def _expected_bytes(source: Source, chunks: list[Chunk], passed: list[tuple[int, int]]) -> float:
    own = [passed[chunk.number] for chunk in chunks if chunk.source is source]
    return caps.capped_bytes(source, sum(count for count, _ in own), sum(size for _, size in own))


def _tombstones(screen: Screen, number: int, job: Job, executor: Executor) -> list[Block]:
    if not screen.blocker.names_documents:
        return []
    parent = job.parent.store if job.parent else None
    count = write_tombstones(screen.blocker, screen.tombstones, parent, job.output, executor)
    return [Tombstones(number, count, job.output, permutations(job.cache))] if count else []


def _cutoffs(
    corpus: Corpus, seed: int, states: list[ChunkState], duplicates: Shuffle, executor: Executor
) -> dict[str, float]:
    cutoffs = {}
    for source in filter(caps.is_capped, corpus.sources):
        fates = [partial(each.fates, duplicates) for each in states if each.chunk.source is source]
        cutoffs[source.name] = caps.find_cutoff(source, fates, seed, executor)
    return cutoffs


def _source_metrics(
    corpus: Corpus, chunks: list[Chunk], written: list[Written], job: Job, executor: Executor
) -> dict[str, Any]:
    samples = [(source, _spaced(job.sources[source.name])) for source in corpus.sources]
    descriptions = executor.map("Describing sources", _describe, samples)
    metrics = {}
    for source, formats in zip(corpus.sources, descriptions, strict=True):
        funnels = (written[chunk.number].funnel for chunk in chunks if chunk.source is source)
        metrics[source.name] = Funnel.joined(funnels).metrics() | {"read_as": formats}
    return metrics


def _spaced(files: list[SourceFile]) -> list[SourceFile]:
    return files[:: len(files) // _DESCRIBED_FILES + 1]


def _describe(sample: tuple[Source, list[SourceFile]]) -> list[str]:
    return read_as(*sample)
