"""The stage's steps in order. The driver sees chunks and counts, and never the documents."""

from collections import Counter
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
from tasks.corpus import caps, holdout, readers
from tasks.corpus.blocking import TOMBSTONE, Blocker, Tombstones, raise_tombstones
from tasks.corpus.chunks import Chunk
from tasks.corpus.dedup import find_duplicates
from tasks.corpus.dedup.routes import Block
from tasks.corpus.dockets import Docket
from tasks.corpus.funnel import Funnel
from tasks.corpus.history import History, Parent
from tasks.corpus.leaks import settle_sides
from tasks.corpus.memory import remember
from tasks.corpus.reading import permutations, read_sources
from tasks.corpus.screening import EvaluationSets, Screen
from tasks.corpus.writing import Ruling, Written, write_chunk
from tasks.crew import Crew
from tasks.exchange import Exchange
from tasks.stage import Built, Job

_DESCRIBED_FILES = 20


def build_corpus(
    corpus: Corpus,
    seed: int,
    job: Job,
    crew: Crew,
    purges: Sequence[Purge] = (),
    older: Sequence[Artifact] = (),
) -> Built:
    evaluation_sets = None
    if corpus.decontaminate:  # first, so that a bad set is refused before Dask starts
        splits = job.settings.get("evaluation_splits") or []
        evaluation_sets = EvaluationSets.index(corpus.decontaminate, splits, crew.scratch)
    parts = {source.name: readers.parts_of(source, job) for source in corpus.sources}
    reading = read_sources(corpus, parts, job.cache, crew, purges)
    chunks = reading.chunks

    history = History.lay(crew, _parent(job), len(chunks), sum(each.records for each in chunks))
    tombstones = crew.exchange("tombstones", TOMBSTONE, 1)
    screened = crew.scratch / "screened"
    purged = Traces(purges).digests
    screen = Screen(Blocker(corpus.block), purged, evaluation_sets, history, tombstones, screened)
    passed = crew.map("Screening", screen.run, chunks)
    history.resolve(crew)
    tracing, departed = remember(chunks, history.standings, older, job, crew)

    sizes = {source.name: _expected_bytes(source, chunks, passed) for source in corpus.sources}
    draws = holdout.plan_draws(corpus.holdout, seed, sizes)
    dockets = [
        Docket(c, screened, history.standings, tracing, draws[c.source.name]) for c in chunks
    ]
    blocks = [*dockets, *_tombstones(screen, len(dockets), job, crew)]
    verdicts = find_duplicates(blocks, corpus.dedup.threshold, crew)

    ruling = Ruling(verdicts, _cutoffs(corpus, seed, dockets, verdicts, crew))
    ruling, leaked = settle_sides(ruling, dockets, crew)
    if leaked:
        progress.say(
            f"Not held out, since training has their text too: {leaked:,} of the documents"
        )
    banding = Banding.for_threshold(corpus.dedup.threshold)
    written = crew.map("Writing shards", partial(write_chunk, ruling, banding, job.output), dockets)
    job.output.write_json(INDEX, [asdict(shard) for each in written for shard in each.shards])

    metrics = Funnel.joined(each.funnel for each in written).metrics() | {
        "sources": _source_metrics(corpus, chunks, written, job, crew),
        "files_read": reading.files_read,
        "files_reused": reading.files_reused,
        "generation": history.generation,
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


def _tombstones(screen: Screen, number: int, job: Job, crew: Crew) -> list[Block]:
    if not screen.blocker.names_documents:
        return []
    parent = job.parent.store if job.parent else None
    count = raise_tombstones(screen.blocker, screen.tombstones, parent, job.output, crew)
    return [Tombstones(number, count, job.output, permutations(job.cache))] if count else []


def _cutoffs(
    corpus: Corpus, seed: int, dockets: list[Docket], verdicts: Exchange, crew: Crew
) -> dict[str, float]:
    cutoffs = {}
    for source in filter(caps.is_capped, corpus.sources):
        fates = [partial(each.fates, verdicts) for each in dockets if each.chunk.source is source]
        cutoffs[source.name] = caps.find_cutoff(source, fates, seed, crew)
    return cutoffs


def _source_metrics(
    corpus: Corpus, chunks: list[Chunk], written: list[Written], job: Job, crew: Crew
) -> dict[str, Any]:
    samples = [(source, _spaced(job.sources[source.name])) for source in corpus.sources]
    descriptions = crew.map("Describing sources", _describe, samples)
    metrics = {}
    for source, read_as in zip(corpus.sources, descriptions, strict=True):
        funnels = (written[chunk.number].funnel for chunk in chunks if chunk.source is source)
        metrics[source.name] = Funnel.joined(funnels).metrics() | {"read_as": read_as}
    return metrics


def _spaced(files: list[SourceFile]) -> list[SourceFile]:
    return files[:: len(files) // _DESCRIBED_FILES + 1]


def _describe(sample: tuple[Source, list[SourceFile]]) -> list[str]:
    """The formats and layouts that the files were read as, the commonest first."""
    source, files = sample
    found = Counter(readers.describe(file, source) for file in files)
    return [description for description, _ in found.most_common() if description]
