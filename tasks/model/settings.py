"""The settings that decide a model, with defaults that suit the data and the kind of hardware.

That is the hardware which the recipe names, never the cores or cards that a machine has, so every
machine gives one fingerprint.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from danlu.errors import DanluError, InputError
from danlu.formats import model as model_format
from danlu.formats.model import CONFIG
from danlu.formats.tokenizer import Vocabulary, read_vocabulary
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.recipe.methods import ANNOTATIONS, PAIRS
from danlu.recipe.pretrain import Pretrain
from danlu.storage.records import Record
from danlu.workspace import Workspace
from ray_train.architectures.base import CLASSES, read_shape, usable_positions
from ray_train.architectures.shape import SIZES, Shape
from ray_train.launcher import Json
from ray_train.pretrain.job import Precision
from tasks.core.models import is_folder, is_ref, name_of
from tasks.core.stage import Inputs

# The most that a run spends when the recipe gives it no budget: a few minutes of two cores, or
# a few days of one V100.
_CPU_FLOPS, _GPU_FLOPS = 2e13, 1e19
_EPOCHS, _CONTINUED_EPOCHS = 40, 3
_MIN_STEPS = 20
_BASE_TOKENS = 20_000_000  # a smaller corpus cannot feed a base model

# No paper has models this narrow. By the widest that it suits: the peak rate, and its batch.
_SMALL_RATES = {128: (2e-3, 32), 256: (1e-3, 128)}
_FROM_PAPER = ("weight_decay", "adam_beta2", "adam_epsilon", "max_gradient_norm")


class ModelSettings(Record):
    method: str
    shape: Shape
    seed: int
    weights: dict[str, float] | None
    packing: str
    switches: dict[str, Any]
    sequence_length: int
    batch_size: int
    budget: dict[str, float]  # one of steps, epochs and tokens
    learning_rate: float
    warmup_steps: int | None  # None is a share of the steps
    dropout: float
    weight_decay: float
    adam_beta2: float
    adam_epsilon: float
    max_gradient_norm: float
    precision: Precision
    validation_tokens: int

    def flops_per_token(self) -> float:
        return _flops_per_token(self.shape, self.sequence_length, self.method, self.switches)


def resolve_settings(recipe: Recipe, inputs: Inputs) -> ModelSettings:
    counts, config = inputs["tokens"].metrics, None
    kind = ANNOTATIONS.get(recipe.pretrain.masking or "")
    if kind and counts.get(kind) == 0:
        raise InputError(
            f"the text has no {kind.replace('_', ' ')} to mask",
            "pretrain.masking",
            "check what `tokenizer.spans` finds in it, or choose another masking",
        )
    if "pretrained" in inputs:
        config = inputs["pretrained"].store.read_json(model_format.CONFIG)
    vocabulary = read_vocabulary(inputs["tokenizer"].store)
    return settings_for(recipe, counts["train_tokens"], vocabulary, config)


def settings_for(
    recipe: Recipe, train_tokens: int, vocabulary: Vocabulary, starting_config: Json | None
) -> ModelSettings:
    given, gpu = recipe.pretrain, recipe.compute.accelerator is not None
    length, method = given.sequence_length or (512 if gpu else 128), given.method_settings
    if starting_config is None:
        shape = _new_shape(recipe, train_tokens, vocabulary, length)
    else:
        require_suitable(given, starting_config)
        shape = read_shape(starting_config, vocabulary)
    length, paper = min(length, shape.max_length), paper_for(given.method, shape)
    cost = _flops_per_token(shape, length, given.method, method["switches"])
    affordable = (_GPU_FLOPS if gpu else _CPU_FLOPS) / cost
    useful = train_tokens * (_CONTINUED_EPOCHS if given.init_from else _EPOCHS)
    batch_size = given.batch_size or _batch_size(min(affordable, useful), length, gpu, paper)
    per_step = batch_size * length
    steps = max(1, int(min(affordable, max(useful, _MIN_STEPS * per_step)) / per_step))
    budget = given.budget or {"steps": steps}
    tokens = count_steps(budget, per_step, train_tokens) * per_step
    defaults = {key: getattr(paper, key) for key in _FROM_PAPER} | {
        "batch_size": batch_size,
        "learning_rate": _rate(shape, paper, batch_size, bool(given.init_from)),
        "warmup_steps": None,
        "validation_tokens": min(max(tokens // 100, 4096), 1_000_000),
    }
    as_given = given.model_dump(include=set(ModelSettings.model_fields), exclude_none=True)
    chosen = {
        "shape": shape,
        "seed": recipe.seed,
        "weights": recipe.corpus.weights,
        "sequence_length": length,
        "budget": budget,
    }
    return ModelSettings.model_validate(defaults | as_given | method | chosen)


def count_steps(budget: Mapping[str, float], tokens_a_step: float, train_tokens: int) -> int:
    if "steps" in budget:
        return int(budget["steps"])
    tokens = budget.get("tokens") or budget["epochs"] * train_tokens
    return max(1, math.ceil(round(tokens / tokens_a_step, 6)))


def _new_shape(recipe: Recipe, train_tokens: int, vocabulary: Vocabulary, length: int) -> Shape:
    given, plenty = recipe.pretrain, train_tokens >= _BASE_TOKENS
    suited = ("base" if plenty else "small") if recipe.compute.accelerator else "tiny"
    reads_pairs = given.method_settings["packing"] in PAIRS
    return Shape.of_size(given.size or suited, vocabulary.size, length, given.method, reads_pairs)


def _flops_per_token(shape: Shape, length: int, method: str, switches: Json) -> float:
    rows, targets = workload(method, switches)
    return rows * shape.flops_per_token(round(rows * length), targets / rows)


def workload(method: str, switches: Json) -> tuple[float, float]:
    """For each token of text: the encoder's rows, and the predictions over the vocabulary."""
    share = switches.get("mask_share", 1 if method == "bart" else 0.15)
    if switches.get("output_dependency"):  # two more rows for each target
        return 1 + 2 * share, share
    return 1, share * (2 if switches.get("span_boundary") else 1)


def _batch_size(tokens: float, length: int, gpu: bool, paper: "Paper") -> int:
    """The largest power of two that still leaves the run enough steps to learn in."""
    steps, smallest, largest = (20_000, 32, paper.batch_size) if gpu else (500, 8, 32)
    return int(2 ** int(math.log2(min(max(tokens / length / steps, smallest), largest))))


def _rate(shape: Shape, paper: "Paper", batch_size: int, continued: bool) -> float:
    suited = (rate for width, rate in _SMALL_RATES.items() if shape.hidden_size <= width)
    peak, full_batch = next(suited, (paper.learning_rate, paper.batch_size))
    rate = peak * max(1 / 6, math.sqrt(min(1, batch_size / full_batch)))
    return float(f"{rate / 4 if continued else rate:.2g}")


# MERGED: Whether a method can continue the model of `init_from`, known before anything is built.
_HUB_SECONDS = 5


def require_suitable(given: Pretrain, config: Json) -> None:
    model_type, place = config["model_type"], "pretrain.init_from"
    if model_type not in CLASSES:
        fix = f"choose a model of type {', '.join(CLASSES)}"
        raise InputError(f"a model of type `{model_type}` cannot be continued", place, fix)
    if given.has_decoder and model_type != "bart":
        raise InputError(
            f"{given.method} trains a decoder, and {given.init_from} has none",
            place,
            "start from a BART such as facebook/bart-base, or choose another pretrain.method",
        )
    if model_type == "bart" and not given.has_decoder:
        raise InputError(
            f"{given.method} trains an encoder, and {given.init_from} is an encoder-decoder",
            place,
            "set pretrain.method to bart or mass, or start from an encoder",
        )
    if (length := given.sequence_length or 0) > (most := usable_positions(config)):
        raise InputError(
            f"the model of `init_from` has positions for {most} tokens, not {length}",
            "pretrain.sequence_length",
            f"lower it to {most}",
        )


def find_starting_config(recipe: Recipe, workspace: Workspace) -> Json | None:
    """None if it cannot be had at once. Importing the model then says what is wrong."""
    if (model := recipe.pretrain.init_from) is None:
        return None
    with suppress(DanluError, OSError, ValueError, TypeError):
        config = dict(json.loads(_read_config(model, recipe.name, workspace)))
        config.setdefault("model_type", "bert")  # the first BERTs predate the key
        usable_positions(config)
        return config
    return None


def _read_config(model: str, name: str, workspace: Workspace) -> bytes:
    if model == "champion" or is_ref(model):
        return workspace.get(model if is_ref(model) else f"model/{name}@champion").store.read(
            CONFIG
        )
    if is_folder(model):
        return Store(model).read("config.json")
    with suppress(DanluError):
        imported = workspace.get(f"pretrained/{name_of(model)}@latest")
        if imported.manifest.settings.get("hub") == model:
            return imported.store.read(CONFIG)
    return _from_hub(model)


def _from_hub(model: str) -> bytes:
    """From its cache, or by one short try where the hub's own client would wait and try again."""
    from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers

    with suppress(Exception):  # the HTTP client's errors share no base with OSError
        if isinstance(cached := try_to_load_from_cache(model, "config.json"), str):
            return Path(cached).read_bytes()
        url, headers = hf_hub_url(model, "config.json"), build_hf_headers()
        response = get_session().get(url, headers=headers, timeout=_HUB_SECONDS)
        return bytes(response.raise_for_status().content)
    return b""


# MERGED: How each method's paper optimises it.
@dataclass(frozen=True)
class Paper:
    title: str
    learning_rate: float  # at its batch size
    batch_size: int
    warmup_steps: int = 10_000
    weight_decay: float = 0.01
    adam_beta2: float = 0.98
    adam_epsilon: float = 1e-6
    max_gradient_norm: float = 1  # also where a paper has none: it steadies small batches
    share_without_dropout: float = 0  # of the steps, at the end


PAPERS = {
    "bert": Paper("BERT", 1e-4, 256, adam_beta2=0.999),
    "roberta": Paper("RoBERTa", 6e-4, 8192, warmup_steps=24_000),
    "spanbert": Paper("SpanBERT", 1e-4, 256, weight_decay=0.1, adam_beta2=0.999, adam_epsilon=1e-8),
    # These two give their batch for one GPU, and are taken at eight.
    "mpnet": Paper("MPNet", 5e-4, 2048),
    "mass": Paper("MASS", 5e-4, 1024),
    "bart": Paper("BART", 4e-4, 8192, max_gradient_norm=0.1, share_without_dropout=0.1),
}


def paper_for(method: str, shape: Shape) -> Paper:
    if method == "roberta" and shape.hidden_size > SIZES["base"][1]:
        return replace(PAPERS[method], learning_rate=4e-4, warmup_steps=30_000)
    return PAPERS[method]
