"""From a stage's job to the description that the training workers are sent."""

import math
from collections import Counter
from contextlib import suppress

from danlu import progress
from danlu.formats.tokenizer import read_vocabulary
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.recipe.corpus import source_shares
from danlu.storage import Artifact, digest_of
from danlu.workspace import Workspace
from ray_train.data.shards import (
    PackingIndex,
    Sample,
    Shard,
    Text,
    TrainingText,
    count_tokens,
    list_shards,
)
from ray_train.data.stream import Stream, describe_validation
from ray_train.methods import METHODS
from ray_train.pretrain.job import Folder, Optimisation, TrainingJob
from ray_train.pretrain.requests import IndexShards
from tasks.core.stage import Job
from tasks.model.settings import ModelSettings, count_steps
from tasks.overlap.unseen import unseen_holdout

_WARMUP_SHARE = 0.06
_SHARDS_A_TASK = 64
_ENOUGH_HELD_OUT = 2000  # tokens


def describe_training(recipe: Recipe, job: Job) -> TrainingJob:
    settings, tokens = ModelSettings.from_json(job.settings), job.inputs["tokens"]
    text = full = _indexed_text(job, settings, settings.switches.packing)
    if settings.switches.packing != "full-sentences":
        full = _indexed_text(job, settings, "full-sentences")
    unseen = unseen_holdout(Workspace(recipe.workspace), tokens, job.inputs.get("pretrained"), job)
    held_out = count_tokens(list_shards(unseen.tokens, "holdout")) * (unseen.split == "holdout")
    if unseen.left_out:
        told = "Validation leaves out the held-out documents that an earlier model trained on"
        progress.say(f"{told}: {unseen.left_out:,}")
    if not held_out:
        progress.say("No text is held out, so the validation loss is that of training text")
    elif held_out < _ENOUGH_HELD_OUT:
        progress.say(f"Only {held_out:,} tokens are held out, so the gate judges by training text")
    # An embedder's gain is mostly on the words that it has met, and the verdict judges the rest.
    scarce = (
        0 < held_out < (math.inf if METHODS[settings.method].makes_embedder else _ENOUGH_HELD_OUT)
    )
    return TrainingJob(
        method=settings.method,
        switches=settings.switches,
        shape=settings.shape,
        dropout=settings.dropout,
        optimisation=optimisation_of(settings, text, full),
        execution=recipe.pretrain.execution,
        gpu=job.engines.compute.accelerator is not None,
        text=text,
        validation=_sample(unseen.tokens, settings, unseen.split),
        training_sample=_sample(tokens, settings, "train") if scarce else None,
        tokenizer=_folder(job.inputs["tokenizer"]),
        pretrained=_folder(job.inputs["pretrained"]) if "pretrained" in job.inputs else None,
        work_url=job.work.url,
        # A remote job may outlive this attempt, and the next must find what it wrote.
        output_url=job.output.url if recipe.compute.ray == "local" else job.work.locate("export"),
    )


def optimisation_of(
    settings: ModelSettings, text: TrainingText, full: TrainingText
) -> Optimisation:
    """Shorter sequences come in larger batches, to give an update as many tokens as `full`'s."""
    length, paper = Stream(text).mean_length, settings.paper
    batch_size = round(settings.batch_size * max(1, Stream(full).mean_length / length))
    steps = count_steps(settings.budget, batch_size * length, count_tokens(text.shards))
    warmup = min(math.ceil(_WARMUP_SHARE * steps), paper.warmup_steps)
    warmup = max(warmup, min(paper.shortest_warmup, steps // 5))
    if settings.warmup_steps is not None:
        warmup = min(settings.warmup_steps, steps)
    return Optimisation(
        steps=steps,
        warmup_steps=warmup,
        batch_size=batch_size,
        learning_rate=settings.learning_rate,
        adamw=settings.adamw,
        steps_without_dropout=int(paper.share_without_dropout * steps),
        decay_share=settings.decay_share,
        optimizer=settings.optimizer,
    )


def _indexed_text(job: Job, settings: ModelSettings, packing: str) -> TrainingText:
    tokens, index_url = job.inputs["tokens"], job.cache.locate("packing")
    shards = list_shards(tokens, "train")
    text = Text(
        url=tokens.store.url,
        shards=[],
        vocabulary=read_vocabulary(tokens.store),
        packing=packing,
        sequence_length=settings.sequence_length,
        seed=settings.seed,
    )
    sizes: Counter[str] = Counter()
    for shard in shards:
        sizes[shard.source] += shard.tokens
    return TrainingText(
        **dict(text) | {"shards": shards},
        index_url=index_url,
        indexes=_indexes(job, text, shards, index_url),
        shares=source_shares(settings.weights, sizes) if settings.weights else None,
    )


def _indexes(job: Job, text: Text, shards: list[Shard], index_url: str) -> list[PackingIndex]:
    """They are noted down, since a training job that is still running leaves no room to ask."""
    note = f"indexes-{digest_of(text.packing, [each.checksum.sha256 for each in shards])}.json"
    with suppress(FileNotFoundError):
        known, folder = (
            [PackingIndex(**each) for each in job.work.read_json(note)],
            Store(index_url),
        )
        if all(folder.each(folder.exists, [each.path for each in known])):
            return known
    parts = [
        text.model_copy(update={"shards": shards[start : start + _SHARDS_A_TASK]})
        for start in range(0, len(shards), _SHARDS_A_TASK)
    ]
    with progress.track(f"Packing {text.packing}"):
        results = job.engines.ray.map(
            [IndexShards(text=part, index_url=index_url) for part in parts]
        )
    indexes = [index for result in results for index in result]
    job.work.write_json(note, [index.model_dump() for index in indexes])
    return indexes


def _sample(tokens: Artifact, settings: ModelSettings, split: str) -> Sample:
    length, size = settings.sequence_length, settings.validation_tokens
    return describe_validation(
        tokens, length, settings.seed, size, settings.switches.packing, split
    )


def _folder(artifact: Artifact) -> Folder:
    return Folder(url=artifact.store.url, files=artifact.manifest.files)
