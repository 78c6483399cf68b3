"""What an evaluation measures with the line's own text: held-out loss, and overlap."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypedDict

from danlu.datasets.examples import Example
from danlu.formats.corpus import corpus_shards, read_table
from danlu.io.store import Store
from danlu.storage import Artifact, digest_of
from danlu.workspace import Workspace
from ray_train.data.shards import Sample
from ray_train.finetune.job import HeldOutLoss, JobInputs
from tasks.core.stage import Job, Settings
from tasks.downstream.jobs import JobData, JobRunner, ModelJob, Submission

_LARGEST_LOSS = 700  # of which the perplexity is still a float


_OVERLAP_VERSION = 1
_MAX_SHOWN = 5


class HeldOutProbe(NamedTuple):
    """What decides the held-out sequences and their masks."""

    sequence_length: int
    seed: int
    tokens: int

    @classmethod
    def of(cls, model: Artifact) -> Self:
        keys = ("sequence_length", "seed", "validation_tokens")
        return cls(*(model.manifest.settings[key] for key in keys))


@dataclass(frozen=True)
class HeldOutJob(ModelJob[HeldOutLoss]):
    cache_name = "downstream.held_out:held_out_loss"

    sample: Sample

    def run(self, inputs: JobInputs) -> HeldOutLoss:
        from ray_train.finetune.masked_lm import held_out_loss

        return held_out_loss(inputs, self.sample)

    def own_settings(self) -> Settings:
        """The sample counts as data."""
        return {"mode": "as-is", "precision": "fp32"}


class LossMetrics(TypedDict):
    loss: float | None
    perplexity: float | None
    loss_split: str
    spoilt_documents: int


class Overlap(TypedDict):
    """The scored examples of a task that have a text inside the training corpus."""

    examples: int
    share: float
    ids: list[str]  # of the first few


def measure_held_out(workspace: Workspace, job: Job, probe: HeldOutProbe | None) -> LossMetrics:
    """The export's loss on held-out text that neither it nor an ancestor has trained on.

    By the model's own probe, unless one is given.
    """
    from ray_train.data.stream import describe_validation
    from tasks.overlap.unseen import unseen_holdout

    model, tokens = job.inputs["model"], job.inputs["tokens"]
    start, probe = model.manifest.inputs.get("pretrained"), probe or HeldOutProbe.of(model)
    holdout = unseen_holdout(workspace, tokens, workspace.get(start.ref) if start else None, job)
    sample = describe_validation(holdout.tokens, *probe, split=holdout.split)
    shards = [shard.checksum.model_dump() for shard in sample.shards]  # whatever their location
    data = JobData(JobData.of().content, digest_of(holdout.tokens.manifest.content, probe, shards))
    result = JobRunner(model, job).run(Submission("held-out loss", HeldOutJob(sample), data))
    loss = result["loss"] if result["targets"] and result["loss"] < _LARGEST_LOSS else None
    return {
        "loss": loss,
        "perplexity": None if loss is None else math.exp(loss),
        "loss_split": holdout.split,
        "spoilt_documents": holdout.left_out,
    }


def measure_overlap(scored: Mapping[str, Sequence[Example]], job: Job) -> dict[str, Overlap]:
    """By task. Dask is started only for texts that this corpus has not been searched for."""
    corpus = job.inputs["corpus"]
    texts = {name: _texts_of(examples) for name, examples in scored.items()}
    paths = {
        name: f"overlap/{digest_of(_OVERLAP_VERSION, corpus.manifest.content, each)}.json"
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


def _summary(examples: Sequence[Example], found: set[str]) -> Overlap:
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
