"""Summarisation by an encoder-decoder: BART's fine-tuning, and beam search."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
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
    writer = Writer(run)
    summaries = writer.encode([each.target for each in run.train])
    search = writer.search([len(ids) for ids in summaries], chosen)
    train = [
        each | {"labels": ids}
        for each, ids in zip(writer.documents(run.train), summaries, strict=True)
    ]
    loop = Loop(writer.model, run, _smoothed_loss, copies=search["num_beams"])
    epochs = loop.run(train, writer.documents(run.asked), partial(writer.write, search))
    return {
        "epochs": run.collect(epochs, partial(writer.save, search)),
        "details": {"search": search},
    }


class Writer:
    """A model with its tokenizer, and what it was published with for summaries."""

    def __init__(self, run: TuningRun) -> None:
        self.tokenizer, self._max_length = run.load.tokenizer(), run.max_length
        self.model = run.load.model(AutoModelForSeq2SeqLM)
        by_task = getattr(self.model.config, "task_specific_params", None) or {}
        self._published = dict(by_task.get("summarization", {}))
        self.prefix = self._published.pop("prefix", None) or ""  # T5 must be asked

    def encode(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        return list(self.tokenizer(texts, truncation=True, max_length=self._max_length).input_ids)

    def documents(self, examples: list[Example]) -> list[Features]:
        texts = [self.prefix + each.text for each in examples]
        return [{"input_ids": ids} for ids in self.encode(texts)]

    def search(self, lengths: list[int], chosen: Mapping[str, float]) -> dict[str, Any]:
        return _search_settings(self.model, self._published, lengths, chosen)

    def write(self, search: dict[str, Any], batch: Batch, _: list[int]) -> list[str]:
        written = self.model.generate(**batch, **search)
        texts = self.tokenizer.batch_decode(written, skip_special_tokens=True)
        return [_NEEDLESS_SPACE.sub("", text).strip() for text in texts]

    def save(self, search: dict[str, Any], folder: Path) -> None:
        """`generate` then searches as the scores did. One beam has no use for beams' settings."""
        unused = ("length_penalty", "early_stopping") if search["num_beams"] == 1 else ()
        self.model.generation_config.update(**search | dict.fromkeys(unused))
        self.model.config.task_specific_params = {"summarization": search | {"prefix": self.prefix}}
        self.model.save_pretrained(folder)
        self.tokenizer.model_max_length = self._max_length
        self.tokenizer.save_pretrained(folder)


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
