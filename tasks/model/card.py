"""The README of an exported model, written from its lineage."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from danlu.formats.model import CARD, FOLDER, HEADS, HEADS_FILE
from danlu.formats.pipeline import Pipeline, read_pipeline
from danlu.recipe.methods import AdamW
from danlu.storage import Artifact
from danlu.workspace import Workspace
from ray_train.methods import METHODS
from tasks.core.stage import Job
from tasks.model.settings import ModelSettings

_CARD = """\
---
{front_matter}
---

# {name}

{architecture} model of {outline}, with {parameters:,} parameters and positions for {max_length} \
tokens. Danlu {verb} it by {method} on {tokens:,} tokens of text, in {steps:,} steps.

{usage}, and whatever is wrong or biased in its text may be so in it.{notes}

## Made from

| Artifact | Content | What it is |
|---|---|---|
{lineage}

## Training

| Setting | Value |
|---|---|
{settings}

## Validation

Under the method's own noise, so these cannot be compared with another method's.

| Loss | Before | After |
|---|---|---|
{losses}
"""
_AS_LANGUAGE_MODEL = """\
```python
from transformers import {auto_class}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("PATH")
model = {auto_class}.from_pretrained("PATH")
```

It has learnt no task yet"""
_AS_EMBEDDER = """\
```python
from sentence_transformers import SentenceTransformer

vectors = SentenceTransformer("PATH").encode(["A first sentence.", "And a second."])
```

Its modules ({pipeline}) were not trained here"""
_NEAREST = 20  # artifacts: a model that is retrained every month has hundreds behind it
_FACTS = {
    "documents": "{:,} documents",
    "train_tokens": "{:,} training tokens",
    "vocab_size": "a vocabulary of {:,}",
    "revision": "revision {}",
}
_SETTINGS = ["method", "seed", "weights", "packing", "sequence_length", "batch_size"]
_SETTINGS += ["optimizer", "learning_rate", "decay_share", "dropout"]


def write_card(name: str, workspace: Workspace, job: Job, metrics: Mapping[str, Any]) -> None:
    nearest = list(job.inputs.values())
    lineage = {str(each.ref): each for each in nearest}
    for artifact in nearest:
        for earlier in artifact.manifest.inputs.values():
            if earlier.ref not in lineage and len(lineage) < _NEAREST:
                lineage[earlier.ref] = workspace.get(earlier.ref)
                nearest.append(lineage[earlier.ref])
    settings, has_heads = ModelSettings.from_json(job.settings), job.output.exists(HEADS)
    pipeline = read_pipeline(job.output / FOLDER)
    job.output.write(CARD, _card(name, settings, metrics, lineage, has_heads, pipeline))


def _card(
    name: str,
    settings: ModelSettings,
    metrics: Mapping[str, Any],
    lineage: Mapping[str, Artifact],
    has_heads_file: bool,
    pipeline: Pipeline,
) -> bytes:
    shape, architecture, stored = settings.shape, settings.architecture, settings.as_json()
    given = {key: stored.get(key) for key in [*_SETTINGS, *AdamW.model_fields]}
    starts = [each.manifest for each in lineage.values() if each.ref.kind == "pretrained"]
    usage = _AS_EMBEDDER if pipeline else _AS_LANGUAGE_MODEL
    task = None if architecture.has_decoder else "fill-mask"
    front_matter = {
        "library_name": "sentence-transformers" if pipeline else "transformers",
        "pipeline_tag": "sentence-similarity" if pipeline else task,
        "base_model": next(filter(None, (each.settings.get("hub") for each in starts)), None),
        "tags": ["danlu", settings.method],
    }
    notes = [METHODS[settings.method].card_note]
    if has_heads_file:
        notes.append(f"`{HEADS_FILE}` holds the pretraining heads that Transformers lacks.")
    return _CARD.format(
        **{key: metrics[key] for key in ("parameters", "tokens", "steps")},
        front_matter="\n".join(f"{k}: {json.dumps(v)}" for k, v in front_matter.items() if v),
        name=name,
        architecture=architecture.title,
        method=settings.paper.title
        + ("" if METHODS[settings.method].makes_embedder else "'s method"),
        outline=shape.outline,
        max_length=shape.max_length,
        verb="continued" if starts else "pretrained",
        usage=usage.format(auto_class=architecture.auto_class, pipeline=pipeline),
        notes="".join(f"\n{note}" for note in notes if note),
        lineage="\n".join(
            f"| `{ref}` | `{each.manifest.content[:12]}` | {', '.join(_facts(each))} |"
            for ref, each in lineage.items()
        ),
        settings="\n".join(
            f"| `{key}` | `{json.dumps(value, ensure_ascii=False)}` |"
            for key, value in (given | stored["switches"]).items()
            if value is not None
        ),
        losses="\n".join(_losses(metrics)),
    ).encode()


def _facts(artifact: Artifact) -> Iterator[str]:
    """Sources go by their names, since a card is published and paths are private."""
    manifest = artifact.manifest
    if hub := manifest.settings.get("hub"):
        yield f"`{hub}`"
    for key, form in _FACTS.items():
        if manifest.metrics.get(key) is not None:
            yield form.format(manifest.metrics[key])
    if artifact.ref.kind == "corpus" and manifest.sources:
        yield "from " + ", ".join(f"`{source}`" for source in manifest.sources)


def _losses(metrics: Mapping[str, Any]) -> Iterator[str]:
    for key in metrics:
        if key.startswith("validation_") and key.endswith("_loss"):
            figures = (metrics[f"initial_{key}"], metrics[key])
            cells = ("not finite" if each is None else f"{each:.3f}" for each in figures)
            yield f"| `{key}` | {' | '.join(cells)} |"
