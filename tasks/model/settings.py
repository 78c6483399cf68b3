"""The settings that decide a model, with defaults that suit the data and the kind of hardware.

That is the hardware which the recipe names, never the cores or cards that a machine has, so every
machine gives one fingerprint.
"""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from danlu.errors import InputError, RetryableError
from danlu.formats.model import CONFIG, FOLDER
from danlu.formats.pipeline import Pipeline, WeightedLayerPooling, read_pipeline
from danlu.formats.tokenizer import Vocabulary, read_vocabulary
from danlu.formats.tokens import token_shards
from danlu.recipe import Recipe
from danlu.recipe.methods import METHOD_SWITCHES, AdamW, Switches
from danlu.recipe.pretrain import Optimizer, Precision, Pretrain
from danlu.storage import Artifact
from danlu.storage.records import Record
from ray_train.architectures import architecture_of, shape_to_continue, word_spread
from ray_train.architectures.base import Architecture
from ray_train.architectures.shape import Shape
from ray_train.methods import METHODS
from ray_train.methods.base import Paper, Workload
from tasks.core.stage import Inputs, Settings

# The most that a run spends when the recipe gives it no budget: a few minutes of two cores, or
# a few days of one V100.
_CPU_FLOPS, _GPU_FLOPS = 2e13, 1e19
_EPOCHS, _CONTINUED_EPOCHS = 40, 3
_MIN_STEPS = 20
_BASE_TOKENS = 20_000_000  # a smaller corpus cannot feed a base model

# For `contrastive`. docs/reproductions.md has the trials that they come from.
_PASSAGE, _FEWEST_PASSAGES, _EMBEDDER_EPOCHS = 256, 32, 1
_EMBEDDER_CPU_FLOPS, _EMBEDDER_VALIDATION = 2e14, (16_384, 200_000)
_WORDS_RATE, _WORDS_STEPS = 0.036, 30
_FEWEST_DOCUMENTS = 8


class ModelSettings(Record):
    """All that decides a model besides its inputs, with every default filled in."""

    method: str
    shape: Shape
    seed: int
    weights: dict[str, float] | None
    switches: Switches
    sequence_length: int
    batch_size: int
    budget: dict[str, float]  # one of steps, epochs and tokens
    learning_rate: float
    warmup_steps: int | None  # None is a share of the steps
    dropout: float
    adamw: AdamW
    precision: Precision
    validation_tokens: int
    # Stored only where they are not these, which is how the papers of 2019 train.
    decay_share: float = Field(1, exclude_if=lambda share: share == 1)
    optimizer: Optimizer = Field("adamw", exclude_if=lambda name: name == "adamw")

    def as_json(self) -> Settings:
        """The settings of the manifest, where the packing and AdamW's keys stand at the top."""
        spread: dict[str, Settings] = {
            "switches": {"packing": self.switches.packing, "switches": self.switches.as_json()},
            "adamw": self.adamw.model_dump(),
        }
        stored: Settings = {}
        for key, value in self.model_dump().items():
            stored |= spread.get(key, {key: value})
        return stored

    @classmethod
    def from_json(cls, stored: Settings) -> Self:
        switches = METHOD_SWITCHES[stored["method"]](
            packing=stored["packing"], **stored["switches"]
        )
        adamw = AdamW(**{key: stored[key] for key in AdamW.model_fields})
        return cls.model_validate(stored | {"switches": switches, "adamw": adamw})

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.shape)

    @property
    def paper(self) -> Paper:
        return METHODS[self.method].paper_for(self.shape)

    @property
    def workload(self) -> Workload:
        return METHODS[self.method].workload(self.switches)

    @property
    def tokens_a_step(self) -> int:
        """The tokens of an update in which every sequence is full."""
        return self.batch_size * self.sequence_length

    def steps(self, train_tokens: int) -> int:
        return count_steps(self.budget, self.tokens_a_step, train_tokens)

    def flops_per_token(self) -> float:
        return _flops_per_token(self.shape, self.sequence_length, self.workload)


def resolve_settings(recipe: Recipe, inputs: Inputs) -> ModelSettings:
    counts, kind = inputs["tokens"].metrics, recipe.pretrain.annotation
    if kind and counts.get(kind) == 0:
        raise InputError(
            f"the text has no {kind.replace('_', ' ')} to mask",
            "pretrain.masking",
            "check what `tokenizer.spans` finds in it, or choose another masking",
        )
    if METHODS[recipe.pretrain.method].makes_embedder:
        _require_documents(inputs["tokens"])
    config = None
    if start := inputs.get("pretrained"):
        config = start.store.read_json(CONFIG)
        _require_suited(recipe.pretrain, config["model_type"], read_pipeline(start.store / FOLDER))
    vocabulary = read_vocabulary(inputs["tokenizer"].store)
    return settings_for(recipe, counts["train_tokens"], vocabulary, config, start)


def _require_documents(tokens: Artifact) -> None:
    count = sum(shard.documents for shard in token_shards(tokens.store) if shard.split == "train")
    if count < _FEWEST_DOCUMENTS:
        cause = (
            f"contrastive learns to tell documents apart, and there are only {count} to train on"
        )
        fix = "give more, or cut long ones up with the source's `layout: block`"
        raise InputError(cause, "corpus.sources", fix)


def _require_suited(given: Pretrain, model_type: str, start: Pipeline) -> None:
    suited = given.continuing(model_type, bool(start))
    if suited != given:  # the hub could not be asked beforehand
        cause = f"{given.init_from} has proved to be a start for {suited.method}"
        raise RetryableError(cause, fix="run this again")
    mixes = any(isinstance(each, WeightedLayerPooling) for each in start.modules.values())
    if mixes and METHODS[given.method].makes_embedder:
        cause = "contrastive cannot train an embedder that pools several layers"
        raise InputError(cause, "pretrain.init_from", "start from the model that it was made of")


def settings_for(
    recipe: Recipe,
    train_tokens: int,
    vocabulary: Vocabulary,
    starting_config: Mapping[str, Any] | None,
    start: Artifact | None = None,
) -> ModelSettings:
    given, gpu = recipe.pretrain, recipe.compute.accelerator is not None
    method, switches = METHODS[given.method], given.switches
    length = given.sequence_length or (_PASSAGE if method.makes_embedder else 512 if gpu else 128)
    if starting_config is None:
        suited = ("base" if train_tokens >= _BASE_TOKENS else "small") if gpu else "tiny"
        shape = method.new_shape(switches, given.size or suited, vocabulary.size, length)
    else:
        shape = suitable_shape(given, starting_config, vocabulary.size)
    length, paper = min(length, shape.max_length), method.paper_for(shape)

    cost = _flops_per_token(shape, length, method.workload(switches))
    affordable = (_GPU_FLOPS if gpu else _CPU_FLOPS) / cost
    useful = train_tokens * (_CONTINUED_EPOCHS if given.init_from else _EPOCHS)
    batch_size = given.batch_size or _batch_size(min(affordable, useful), length, gpu, paper)
    if method.makes_embedder:
        affordable = (_GPU_FLOPS if gpu else _EMBEDDER_CPU_FLOPS) / cost
        useful = train_tokens * (_EMBEDDER_EPOCHS if given.init_from else _EPOCHS)
        batch_size = given.batch_size or max(batch_size, _FEWEST_PASSAGES)
    a_step = batch_size * length
    steps = max(1, int(min(affordable, max(useful, _MIN_STEPS * a_step)) / a_step))
    budget = given.budget or {"steps": steps}
    tokens = count_steps(budget, a_step, train_tokens) * a_step
    settings = ModelSettings(
        method=given.method,
        shape=shape,
        seed=recipe.seed,
        weights=recipe.corpus.weights,
        switches=switches,
        sequence_length=length,
        batch_size=batch_size,
        budget=budget,
        learning_rate=given.learning_rate or _rate(shape, paper, batch_size, bool(given.init_from)),
        warmup_steps=given.warmup_steps,
        dropout=_dropout(given, shape, tokens / train_tokens),
        decay_share=given.decay_share or paper.decay_share,
        optimizer=given.optimizer or ("adamw" if given.init_from else method.optimizer),
        adamw=given.adamw(paper.adamw),
        precision=given.precision,
        validation_tokens=given.validation_tokens or min(max(tokens // 100, 4096), 1_000_000),
    )
    return (
        for_embedder(settings, given, tokens // a_step, start)
        if method.makes_embedder
        else settings
    )


def for_embedder(
    settings: ModelSettings, given: Pretrain, steps: int, start: Artifact | None
) -> ModelSettings:
    """The words' rate follows their size, and falls with the steps, so that they wander as far."""
    low, high = _EMBEDDER_VALIDATION
    changes: dict[str, float] = {
        "dropout": given.dropout if "dropout" in given.model_fields_set else 0,
        "validation_tokens": given.validation_tokens
        or min(max(settings.validation_tokens, low), high),
    }
    if start and not given.learning_rate:
        rate = settings.paper.learning_rate
        if settings.switches.as_json()["trainable"] == "words":
            rate = _WORDS_RATE * word_spread(start.store) * min(1, _WORDS_STEPS / steps) ** 0.5
        changes["learning_rate"] = float(f"{rate:.2g}")
    return settings.model_copy(update=changes)


def count_steps(budget: Mapping[str, float], tokens_a_step: float, train_tokens: int) -> int:
    if "steps" in budget:
        return int(budget["steps"])
    tokens = budget.get("tokens") or budget["epochs"] * train_tokens
    return max(1, math.ceil(round(tokens / tokens_a_step, 6)))


def _flops_per_token(shape: Shape, length: int, workload: Workload) -> float:
    rows, targets = workload
    return rows * architecture_of(shape).flops_per_token(round(rows * length), targets / rows)


def _dropout(given: Pretrain, shape: Shape, passes: float) -> float:
    if "dropout" in given.model_fields_set:
        return given.dropout
    is_needed = round(passes) >= METHODS[given.method].passes_for_dropout
    return architecture_of(shape).usual_dropout if is_needed else 0


def _batch_size(tokens: float, length: int, gpu: bool, paper: Paper) -> int:
    """The largest power of two that still leaves the run enough steps to learn in."""
    steps, smallest, largest = (20_000, 32, paper.batch_size) if gpu else (500, 8, 32)
    return int(2 ** int(math.log2(min(max(tokens / length / steps, smallest), largest))))


def _rate(shape: Shape, paper: Paper, batch_size: int, continued: bool) -> float:
    suited = (rate for width, rate in paper.small_rates.items() if shape.hidden_size <= width)
    peak, full_batch = next(suited, (paper.learning_rate, paper.batch_size))
    rate = peak * max(1 / 6, math.sqrt(min(1, batch_size / full_batch)))
    return float(f"{rate / 4 if continued else rate:.2g}")


def suitable_shape(given: Pretrain, config: Mapping[str, Any], tokens: int = 0) -> Shape:
    """That of the model of `init_from`, if the method can continue it."""
    place, method = "pretrain.init_from", METHODS[given.method]
    shape = shape_to_continue(config, place, tokens)
    architecture, trains_decoder = architecture_of(shape), method.architecture.has_decoder
    if trains_decoder and not architecture.has_decoder:
        raise InputError(
            f"{given.method} trains a decoder, and {given.init_from} has none",
            place,
            "start from a BART such as facebook/bart-base, or choose another pretrain.method",
        )
    if architecture.has_decoder and not trains_decoder:
        suited = sorted(name for name, each in METHODS.items() if each.architecture.has_decoder)
        raise InputError(
            f"{given.method} trains an encoder, and {given.init_from} is an encoder-decoder",
            place,
            f"set pretrain.method to {' or '.join(suited)}, or start from an encoder",
        )
    for need in sorted({*method.needs(given.switches)} - {*architecture.offers}):
        cause = f"{given.method} needs {need} here, which {given.init_from} has no place for"
        raise InputError(cause, "pretrain.method", "leave the method and its switches out")
    if shape.stock and given.optimizer == "muon":
        cause = f"muon is for Danlu's own layers, and {given.init_from} has its stock class"
        raise InputError(cause, "pretrain.optimizer", "leave it out")
    if (length := given.sequence_length or 0) > shape.max_length:
        if architecture.can_lengthen:
            return shape.model_copy(update={"max_length": length})
        raise InputError(
            f"the model of `init_from` has positions for {shape.max_length} tokens, not {length}",
            "pretrain.sequence_length",
            f"lower it to {shape.max_length}",
        )
    return shape
