"""The README of a fine-tuned model. A card is published, so it holds no path and no example."""

import json
from collections.abc import Mapping
from typing import Any

from danlu.formats.model import CONFIG
from danlu.formats.tokenizer import TOKENIZER
from danlu.kinds.evaluation import TaskDetails
from danlu.wording import counted
from danlu.workspace import Workspace
from tasks.core.models import forebears
from tasks.core.stage import Job
from tasks.downstream.model import model_among

_CARD = """\
---
{front_matter}
---

# {name}

Danlu fine-tuned this model from {origin}, for {epochs} on {trained:,} examples.
Whatever is wrong or biased in those, or in the text before them, may be so in it.

```python
{usage}
```

## Scores

Of these very weights, on {examples:,} examples ({split}) that chose neither the seed nor the epoch.
The baseline is {baseline}.

| Metric | Score | 95% interval | Baseline |
|---|--:|--:|--:|
{scores}

## Training

| Setting | Value |
|---|---|
{settings}
"""
_PIPELINE = 'from transformers import pipeline\n\npipeline("{}", "PATH", {})("Some text.")'
_AUTO = """\
from transformers import {0}, AutoTokenizer

tokenizer, model = AutoTokenizer.from_pretrained("PATH"), {0}.from_pretrained("PATH")"""
_EMBEDDER = """\
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("PATH")
model.similarity(model.encode_query(["A question?"]), model.encode_document(["An answer."]))"""
_TAGS = {
    "tag": "token-classification",
    "squad": "question-answering",
    "summarize": "summarization",
    "retrieve": "sentence-similarity",
}
_SETTINGS = ("learning_rate", "batch_size", "epochs", "max_length", "weight_decay", "precision")


def card_for(name: str, job: Job, metrics: Mapping[str, Any], workspace: Workspace) -> bytes:
    [(task, scores)], model = metrics["tasks"].items(), model_among(job.inputs)
    about, settings = TaskDetails(**metrics["details"][task]), job.settings["tasks"][task]
    kind, [run] = settings["kind"], metrics["details"][task]["runs"]
    hub = forebears(workspace, model)[-1].manifest.settings.get("hub")
    front_matter = {
        "library_name": "sentence-transformers" if kind == "retrieve" else "transformers",
        "pipeline_tag": _TAGS.get(kind, "text-classification"),
        "base_model": hub,
        "tags": ["danlu"],
    }
    shown = {key: settings[key] for key in _SETTINGS}
    shown |= {"seed": run["seed"], "kept epoch": run.get("best_epoch", about.epochs)}
    rows = (
        (metric, score, *about.interval[metric], about.baseline.scores.get(metric) or 0)
        for metric, score in scores.items()
    )
    return _CARD.format(
        front_matter="\n".join(f"{k}: {json.dumps(v)}" for k, v in front_matter.items() if v),
        name=name,
        origin=f"`{model.ref}`" + (f", which comes from `{hub}`" if hub else ""),
        epochs=counted(about.epochs or 0, "epoch"),
        trained=about.train_examples,
        usage=_usage(kind, job),
        examples=about.examples,
        split=about.split,
        baseline=about.baseline.name,
        scores="\n".join("| {} | {:.2f} | {:.1f} to {:.1f} | {:.2f} |".format(*r) for r in rows),
        settings="\n".join(f"| {key} | {value} |" for key, value in shown.items()),
    ).encode()


def _usage(kind: str, job: Job) -> str:
    match kind:
        case "retrieve":
            return _EMBEDDER
        case "squad":
            return _AUTO.format("AutoModelForQuestionAnswering")
        case "summarize":
            return _AUTO.format("AutoModelForSeq2SeqLM")
        case "tag":  # the pipeline knows where a word starts only in WordPiece
            is_wordpiece = job.output.read_json(TOKENIZER)["model"]["type"] == "WordPiece"
            strategy = "first" if is_wordpiece else "simple"
            return _PIPELINE.format(_TAGS[kind], f'aggregation_strategy="{strategy}"')
    has_several = job.output.read_json(CONFIG)["problem_type"].startswith("multi")
    return _PIPELINE.format("text-classification", "truncation=True" + ", top_k=None" * has_several)
