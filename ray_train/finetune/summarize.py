"""Summarisation by an encoder-decoder: BART's fine-tuning, and beam search."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForSeq2SeqLM

from danlu.datasets.examples import Example
from danlu.text.words import UNSPACED_CLASS
from ray_train.finetune.job import Predictions
from ray_train.finetune.loop import (
    IGNORED,
    Batch,
    Features,
    Loop,
    TuningRun,
    tuning_job,
)

_LABEL_SMOOTHING = 0.1
# BART's on CNN/DailyMail, but for its least length, which would suit few other data.
_SEARCH = {"num_beams": 4, "length_penalty": 2.0, "no_repeat_ngram_size": 3, "early_stopping": True}
_LENGTHS = {"min_length": 0, "max_length": 142}
# WordPiece puts spaces between Chinese characters.
_NEEDLESS_SPACE = re.compile(f"(?<=[{UNSPACED_CLASS}，。、！？]) (?=[{UNSPACED_CLASS}，。、！？])")


@tuning_job
def summarize(run: TuningRun, chosen: Mapping[str, float]) -> Predictions:
    """`chosen` are the settings of the search that the task gives, by Transformers' names."""
    tokenizer = run.load.tokenizer()
    model = run.load.model(AutoModelForSeq2SeqLM)
    published = dict(
        (getattr(model.config, "task_specific_params", None) or {}).get("summarization", {})
    )
    prefix = published.pop("prefix", None) or ""  # T5 must be asked

    def encode(texts: list[str]) -> list[list[int]]:
        return (
            tokenizer(texts, truncation=True, max_length=run.max_length)["input_ids"]
            if texts
            else []
        )

    def documents(examples: list[Example]) -> list[Features]:
        return [{"input_ids": ids} for ids in encode([prefix + each.text for each in examples])]

    summaries = encode([each.target for each in run.train])
    train = [
        each | {"labels": ids} for each, ids in zip(documents(run.train), summaries, strict=True)
    ]
    search = _search_settings(model, published, [len(ids) for ids in summaries], chosen)

    def write(batch: Batch, _: list[int]) -> list[str]:
        texts = tokenizer.batch_decode(model.generate(**batch, **search), skip_special_tokens=True)
        return [_NEEDLESS_SPACE.sub("", text).strip() for text in texts]

    loop = Loop(model, run, _smoothed_loss, copies=search["num_beams"])
    return {
        "epochs": loop.run(train, documents(run.asked), write),
        "details": {"search": search},
    }


def _search_settings(
    model: Any, published: dict[str, Any], lengths: list[int], chosen: Mapping[str, float]
) -> dict[str, Any]:
    """From weakest to strongest: BART's, the model's own, its training summaries', the task's."""
    search: dict[str, Any] = _SEARCH | _LENGTHS
    own = model.generation_config.to_diff_dict() | published
    search |= {key: value for key, value in own.items() if key in search and value is not None}
    if lengths:
        shortest, longest = np.percentile(lengths, [5, 99])
        search |= {"min_length": int(shortest), "max_length": int(longest) + 2}
    search |= chosen
    search["max_length"] = min(
        search["max_length"], getattr(model.config, "max_position_embeddings", 1024)
    )
    search["min_length"] = min(search["min_length"], search["max_length"] - 1)
    return search | {"do_sample": False, "num_return_sequences": 1}


def _smoothed_loss(model: Any, batch: Batch) -> Tensor:
    labels = batch.pop("labels")
    shifted = model.prepare_decoder_input_ids_from_labels(labels)
    logits = model(**batch, decoder_input_ids=shifted, use_cache=False).logits
    wanted = labels != IGNORED
    return F.cross_entropy(logits[wanted].float(), labels[wanted], label_smoothing=_LABEL_SMOOTHING)
