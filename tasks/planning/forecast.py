"""What the line will have made by the time that it trains: as built, or else as expected."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from danlu.formats.model import CONFIG
from danlu.formats.tokenizer import Vocabulary, read_vocabulary
from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.workspace import Workspace
from tasks.corpus.sampling import Volume, sample_source
from tasks.model.settings import ModelSettings, count_steps, find_starting_config, settings_for
from tasks.tokenizer.stage import ROBERTA_VOCAB_SIZE, default_vocab_size

_USUAL_DOCUMENT_BYTES = 4000


@dataclass(frozen=True)
class Forecast:
    text: Volume
    tokens: int
    vocabulary: Vocabulary
    starting_config: dict[str, Any] | None
    assumptions: list[str] = field(default_factory=list)

    def training(self, recipe: Recipe) -> tuple[ModelSettings, int]:
        """The settings that the model stage would choose, and its steps."""
        if recipe.pretrain.init_from and self.starting_config is None:
            sized = recipe.pretrain.model_copy(update={"size": recipe.pretrain.size or "base"})
            recipe = recipe.model_copy(update={"pretrain": sized})
        config = self.starting_config if recipe.pretrain.init_from else None
        settings = settings_for(recipe, self.tokens, self.vocabulary, config)
        per_step = settings.batch_size * settings.sequence_length
        return settings, count_steps(settings.budget, per_step, self.tokens)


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


def _masks_bytes(recipe: Recipe) -> bool:
    """Whether single tokens of a new byte-level BPE are hidden, rather than words."""
    pretrain = recipe.pretrain
    masking = pretrain.method_settings["switches"].get("masking")
    return recipe.tokenizer.level == "byte" and not pretrain.init_from and masking == "subword"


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
) -> dict[str, Any] | None:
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
    return 1 + 3.3 * (math.log(vocab_size / 256) / math.log(ROBERTA_VOCAB_SIZE / 256)) ** 0.6
