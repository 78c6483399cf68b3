"""The verdict's test of embedders: a held-out sentence searches for the rest of its passage.

It searches among the held-out passages and a sample of the training ones, as an index would hold
both. The score is a rank, which no mere spreading of the cosines can raise.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import fmean

import numpy as np

from danlu.datasets.examples import Example
from danlu.formats.corpus import CorpusShard, corpus_shards, read_table
from danlu.formats.verdict import Role
from danlu.io.store import Store
from danlu.kinds.novelty import Age
from danlu.recipe.retrain import Trial
from danlu.storage import Artifact
from danlu.text.passages import Passage, draw_passages, halve
from danlu.text.sentences import sentence_starts
from ray_train.finetune.job import Schedule, Tuning
from tasks.core.stage import Job
from tasks.downstream.jobs import JobData, JobRunner, Submission
from tasks.downstream.kinds.retrieve import RetrieveJob
from tasks.downstream.model import ModelFacts
from tasks.retrain.ruling import Evidence, paired_interval
from tasks.retrain.text_loss import LONGEST_PASSAGE, sample_passages

NAMES = {Age.NEW: "new pairs", Age.OLD: "old pairs"}

_DEPTH = 10
_OTHERS = 5  # times as much training text as is held out of each age
_MOST_SHARDS = 8
_SHORTEST, _LONGEST = 24, 300  # bytes of a sentence that is a query


@dataclass(frozen=True)
class _Pairs:
    age: Age
    document: str
    queries: list[str]
    rest: str


def weigh_pairs(
    models: Mapping[Role, Artifact], trial: Trial, seed: int, job: Job
) -> Iterator[Evidence]:
    """For the new text, and for the old if any is held out."""
    size, dice = job.settings["max_bytes"], random.Random(seed)
    pairs = [
        made
        for age in NAMES
        for passage in sample_passages(job, age, size, seed)
        if (made := _pairs_of(passage, age, trial.seeds, dice))
    ]
    others = _training_passages(job, _OTHERS * size, seed) if pairs else []
    documents = [each.document for each in pairs] + [each.document for each in others]
    asked = [Example("", query, None, None) for each in pairs for query in each.queries]
    data = JobData.of(
        asked=asked, facts={"texts": [*(e.rest for e in pairs), *(e.text for e in others)]}
    )
    scores = {
        role: [*_reciprocal_ranks(pairs, documents, _search(model, data, job))]
        for role, model in (models.items() if pairs else ())
    }
    for age, name in NAMES.items():
        rows = [row for row, each in enumerate(pairs) if each.age == age]
        if rows or age == Age.NEW:
            yield _evidence(name, rows, documents, scores, trial)


def _pairs_of(passage: Passage, age: Age, count: int, dice: random.Random) -> _Pairs | None:
    """Up to half of its sentences are taken out, wherever they recur."""
    text = passage.text
    bounds = pairwise([*sentence_starts(text), len(text)])
    longest = min(_LONGEST, max(passage.size - 1, 1))
    parts = [
        part for a, b in bounds for part in halve(text[a:b], lambda s: len(s.encode()) <= longest)
    ]
    usable = [*dict.fromkeys(each.strip() for each in parts if len(each.encode()) >= _SHORTEST)]
    queries = dice.sample(usable, min(count, len(usable) // 2))
    rest = "".join(each for each in parts if each.strip() not in queries)
    return _Pairs(age, passage.document, queries, rest) if queries else None


def _training_passages(job: Job, size: int, seed: int) -> list[Passage]:
    corpus = job.inputs["corpus"].store
    shards = [shard for shard in corpus_shards(corpus) if shard.split == "train" and shard.bytes]
    shards = random.Random(seed).sample(shards, min(len(shards), _MOST_SHARDS))
    draw = partial(_draw, corpus, size / sum(shard.bytes for shard in shards), seed)
    return [
        each for drawn in job.engines.map("Sampling training text", draw, shards) for each in drawn
    ]


def _draw(corpus: Store, share: float, seed: int, shard: CorpusShard) -> list[Passage]:
    return draw_passages(
        read_table(corpus, shard.path, ["id", "text"]), LONGEST_PASSAGE, share, seed
    )


def _search(model: Artifact, data: JobData, job: Job) -> list[list[int]]:
    facts = ModelFacts.of(model)
    schedule = Schedule(max_length=facts.pipeline.max_length or min(facts.max_length, 512))
    search = RetrieveJob.of(facts, Tuning("as-is", "fp32", schedule))
    return JobRunner(model, job).run(Submission(f"{model.ref} on pairs", search, data))["epochs"][0]


def _reciprocal_ranks(
    pairs: Sequence[_Pairs], documents: Sequence[str], rankings: list[list[int]]
) -> Iterator[float]:
    """The mean for each passage's queries. Its document's other passages are no rivals."""
    remaining = iter(rankings)
    for own, each in enumerate(pairs):
        scores = []
        for _ in each.queries:
            top = [row for row in next(remaining) if row == own or documents[row] != each.document]
            scores.append(100 / (top.index(own) + 1) if own in top[:_DEPTH] else 0)
        yield fmean(scores)


def _evidence(
    name: str,
    rows: list[int],
    documents: list[str],
    scores: Mapping[Role, list[float]],
    trial: Trial,
) -> Evidence:
    """An example is a document, since its passages are alike; with too few documents, a passage."""
    evidence = Evidence(name, "task", f"mrr@{_DEPTH}", 1)
    by_document = len({documents[row] for row in rows}) >= trial.min_examples
    examples: dict[str | int, list[int]] = defaultdict(list)
    for row in rows:
        examples[documents[row] if by_document else row].append(row)
    if len(examples) < trial.min_examples:
        needed = f"{len(examples)} passages are held out, of the {trial.min_examples} needed"
        evidence.doubt = f"{needed}: raise corpus.holdout.share, or add a `retrieve` task"
        return evidence
    means = {
        role: np.array([fmean(own[row] for row in each) for each in examples.values()])
        for role, own in scores.items()
    }
    gains = means["challenger"] - means["champion"]
    evidence.scores = {role: float(each.mean()) for role, each in means.items()}
    evidence.rows = [
        {"id": documents[each[0]]} | {role: means[role][n] for role in means}
        for n, each in enumerate(examples.values())
    ]
    evidence.gain = float(gains.mean())
    evidence.interval = paired_interval(lambda chosen, _: float(gains[chosen].mean()), len(gains))
    return evidence
