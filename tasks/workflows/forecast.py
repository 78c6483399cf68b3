"""What a run will make and cost, known before it starts. docs/scaling.md states the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from danlu.formats.model import CONFIG
from danlu.formats.tokenizer import Vocabulary, read_vocabulary
from danlu.recipe import Recipe
from danlu.recipe.methods import MaskingSwitches
from danlu.storage import Artifact
from danlu.workspace import Workspace
from ray_train.cards import data_sheet
from tasks.corpus.sampling import Volume, sample_source
from tasks.engines.devices import choose_devices
from tasks.model.cost import card_of, training_cost
from tasks.model.settings import ModelSettings, settings_for
from tasks.model.start import find_starting_config
from tasks.tokenizer.stage import ROBERTA_VOCAB_SIZE, default_vocab_size

_USUAL_DOCUMENT_BYTES = 4000
_PACKED = 0.37  # text in Parquet with zstd
_SIGNATURE_BYTES, _LEDGER_BYTES, _SHUFFLE_BYTES = 560, 180, 1000  # a document
_STARTS_BYTES = 0.45  # a token
_INDEX_BYTES, _HAN_INDEX_BYTES = 4 / 6, 4 / 3  # of the index of runs, for a byte of text
_CORPUS_BYTES_A_SECOND, _TOKENS_BYTES_A_SECOND = 8e6, 24e6  # of a core
_HAN_TOKENS_BYTES_A_SECOND = 7e6
_EARLIER_BYTES_A_SECOND = 200e6  # a retrain searches the ledgers and indexes of this much text
_MONTH = 0.01  # of the text


@dataclass(frozen=True)
class Forecast:
    """What the line will have made by the time that it trains: as built, or else as expected."""

    text: Volume
    tokens: int
    vocabulary: Vocabulary
    starting_config: Mapping[str, Any] | None
    assumptions: list[str] = field(default_factory=list)

    def training(self, recipe: Recipe) -> tuple[ModelSettings, int]:
        """The settings that the model stage would choose, and its steps."""
        if recipe.pretrain.init_from and self.starting_config is None:
            sized = recipe.pretrain.model_copy(update={"size": recipe.pretrain.size or "base"})
            recipe = recipe.model_copy(update={"pretrain": sized})
        config = self.starting_config if recipe.pretrain.init_from else None
        settings = settings_for(recipe, self.tokens, self.vocabulary, config)
        return settings, settings.steps(self.tokens)


def forecast(
    recipe: Recipe, built: Mapping[str, Artifact], text_bytes: int | None = None
) -> Forecast:
    """`built` has the artifacts that exist, by kind. `text_bytes` stands in for the sources."""
    assumptions: list[str] = []
    if "corpus" in built:
        text = Volume.of_corpus(built["corpus"].metrics)
    elif text_bytes:
        text = Volume(text_bytes, text_bytes / _USUAL_DOCUMENT_BYTES)
    else:
        text = _sampled(recipe, assumptions)
    if text.is_chinese and _masks_bytes(recipe):
        assumptions.append(
            "The text is in Chinese characters, and masks will often cover part of one: "
            "set `tokenizer.level: character` and `pretrain.masking: whole-word`"
        )
    config = _starting_config(recipe, built, assumptions)
    if "tokenizer" in built:
        vocabulary = read_vocabulary(built["tokenizer"].store)
        tokens = text.bytes / built["tokenizer"].metrics["bytes_per_token"]
    else:
        size = recipe.tokenizer.vocab_size or default_vocab_size(round(text.bytes))
        if recipe.pretrain.init_from:
            size = (config or {}).get("vocab_size", ROBERTA_VOCAB_SIZE)
        vocabulary = Vocabulary.like_robertas(size)
        tokens = text.bytes / _bytes_per_token(size)
    if "tokens" in built:
        tokens = built["tokens"].metrics["train_tokens"]
    return Forecast(text, max(1, round(tokens)), vocabulary, config, assumptions)


class MonthEstimate(TypedDict):
    """What a retrain costs before it trains, once the text has grown by a hundredth."""

    text_bytes: int
    storage_bytes: int
    data_core_hours: float


class LineEstimate(TypedDict):
    """The size and cost of a whole run, as `plan --json` gives them."""

    text_bytes: int
    documents: int
    tokens: int
    parameters: int
    steps: int
    trained_tokens: int
    epochs: float
    storage_bytes: dict[str, int]
    data_core_hours: float
    month: MonthEstimate
    compute_seconds_a_step: float
    all_reduce_seconds_a_step: float
    hours: float
    gpu_hours: float
    gpu_memory_bytes: int | None
    card_memory_bytes: int | None
    micro_batch_size: int | None
    assumptions: list[str]


def estimate_line(recipe: Recipe, expected: Forecast) -> LineEstimate:
    settings, steps = expected.training(recipe)
    cost, text = training_cost(settings, steps, recipe), expected.text
    trained = steps * settings.tokens_a_step
    parameters, hours = settings.architecture.parameters, cost.seconds / 3600
    compute = choose_devices(recipe).compute
    on_gpus = compute.accelerator is not None
    assumptions = list(expected.assumptions)
    if compute.accelerator and not data_sheet(compute.accelerator):
        assumptions.append(f"The {compute.accelerator}'s speed and memory are taken to be a V100's")
    spaced = text.bytes - text.han_bytes
    index = _INDEX_BYTES * spaced + _HAN_INDEX_BYTES * text.han_bytes
    storage = {
        "corpus": _PACKED * text.bytes + _LEDGER_BYTES * text.documents,
        "cache": _PACKED * text.bytes + _SIGNATURE_BYTES * text.documents + index,
        "tokens": expected.tokens
        * ((2 if expected.vocabulary.size <= 2**16 else 4) + _STARTS_BYTES),
        "model": 4 * parameters,
        "temporary": max(
            _SHUFFLE_BYTES * text.documents,
            12 * parameters * (recipe.pretrain.keep_checkpoints + 2),
        ),
    }
    data_seconds = text.bytes / _CORPUS_BYTES_A_SECOND + spaced / _TOKENS_BYTES_A_SECOND
    data_seconds += text.han_bytes / _HAN_TOKENS_BYTES_A_SECOND
    month: MonthEstimate = {
        "text_bytes": round(_MONTH * text.bytes),
        "storage_bytes": round(
            _MONTH * sum(storage[part] for part in ("corpus", "cache", "tokens"))
        ),
        "data_core_hours": (_MONTH * data_seconds + text.bytes / _EARLIER_BYTES_A_SECOND) / 3600,
    }
    return {
        "text_bytes": round(text.bytes),
        "documents": round(text.documents),
        "tokens": expected.tokens,
        "parameters": parameters,
        "steps": steps,
        "trained_tokens": trained,
        "epochs": trained / expected.tokens,
        "storage_bytes": {part: round(size) for part, size in storage.items()},
        "data_core_hours": data_seconds / 3600,
        "month": month,
        "compute_seconds_a_step": cost.compute_seconds,
        "all_reduce_seconds_a_step": cost.all_reduce_seconds,
        "hours": hours,
        "gpu_hours": hours * compute.workers if on_gpus else 0,
        "gpu_memory_bytes": round(cost.gpu_bytes) if cost.gpu_bytes else None,
        "card_memory_bytes": round(card_of(compute).gigabytes * 1e9) if on_gpus else None,
        "micro_batch_size": cost.micro_batch_size,
        "assumptions": assumptions,
    }


def _masks_bytes(recipe: Recipe) -> bool:
    """Whether single tokens of a new byte-level BPE are hidden, rather than words."""
    switches = recipe.pretrain.switches
    masks_tokens = isinstance(switches, MaskingSwitches) and switches.masking == "subword"
    return masks_tokens and recipe.tokenizer.level == "byte" and not recipe.pretrain.init_from


def _sampled(recipe: Recipe, assumptions: list[str]) -> Volume:
    assumptions.append("The text is extrapolated from a sample, before filters and duplicates")
    total = Volume()
    for source in recipe.corpus.sources:
        if (volume := sample_source(source)) is None:
            size = source.max_bytes or 0
            assumptions.append(
                f"{source.name} has no pages yet, and counts as its max_bytes or none"
            )
            volume = Volume(size, size / _USUAL_DOCUMENT_BYTES)
        total += volume
    return total


def _starting_config(
    recipe: Recipe, built: Mapping[str, Artifact], assumptions: list[str]
) -> Mapping[str, Any] | None:
    if not recipe.pretrain.init_from:
        return None
    if "pretrained" in built:
        return dict(built["pretrained"].store.read_json(CONFIG))
    config = find_starting_config(recipe, Workspace(recipe.workspace))
    if config is None and (model := recipe.pretrain.init_from):
        assumptions.append(f"{model} is taken to be of {recipe.pretrain.size or 'base'} size")
    return config


def _bytes_per_token(vocab_size: int) -> float:
    """1 for bare bytes, and 4.3 at RoBERTa's size."""
    return (
        1 + 3.3 * (math.log(max(1, vocab_size / 256)) / math.log(ROBERTA_VOCAB_SIZE / 256)) ** 0.6
    )
