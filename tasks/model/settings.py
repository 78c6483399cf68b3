"""The settings that decide a model, with defaults that suit the data and the kind of hardware.

That is the hardware which the recipe names, never the cores or cards that a machine has, so every
machine gives one fingerprint.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from danlu.errors import DanluError, InputError
from danlu.formats.model import CONFIG
from danlu.formats.tokenizer import Vocabulary, read_vocabulary
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.recipe.methods import METHOD_SWITCHES, AdamW, Switches
from danlu.recipe.pretrain import Precision, Pretrain
from danlu.storage.records import Record
from danlu.workspace import Workspace
from ray_train.architectures import architecture_of, architecture_to_continue, usable_positions
from ray_train.architectures.base import Architecture
from ray_train.architectures.shape import Shape
from ray_train.methods import METHODS
from ray_train.methods.base import Paper, Workload
from tasks.core.models import is_folder, is_ref, name_of
from tasks.core.stage import Inputs, Settings

# The most that a run spends when the recipe gives it no budget: a few minutes of two cores, or
# a few days of one V100.
_CPU_FLOPS, _GPU_FLOPS = 2e13, 1e19
_EPOCHS, _CONTINUED_EPOCHS = 40, 3
_MIN_STEPS = 20
_BASE_TOKENS = 20_000_000  # a smaller corpus cannot feed a base model

# No paper has models this narrow. By the widest that it suits: the peak rate, and its batch.
_SMALL_RATES = {128: (2e-3, 32), 256: (1e-3, 128)}
_HUB_SECONDS = 5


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
    config = inputs["pretrained"].store.read_json(CONFIG) if "pretrained" in inputs else None
    vocabulary = read_vocabulary(inputs["tokenizer"].store)
    return settings_for(recipe, counts["train_tokens"], vocabulary, config)


def settings_for(
    recipe: Recipe,
    train_tokens: int,
    vocabulary: Vocabulary,
    starting_config: Mapping[str, Any] | None,
) -> ModelSettings:
    given, gpu = recipe.pretrain, recipe.compute.accelerator is not None
    method, switches = METHODS[given.method], given.switches
    length = given.sequence_length or (512 if gpu else 128)
    if starting_config is None:
        suited = ("base" if train_tokens >= _BASE_TOKENS else "small") if gpu else "tiny"
        shape = method.new_shape(switches, given.size or suited, vocabulary.size, length)
    else:
        shape = require_suitable(given, starting_config).read_shape(starting_config, vocabulary)
    length, paper = min(length, shape.max_length), method.paper_for(shape)

    cost = _flops_per_token(shape, length, method.workload(switches))
    affordable = (_GPU_FLOPS if gpu else _CPU_FLOPS) / cost
    useful = train_tokens * (_CONTINUED_EPOCHS if given.init_from else _EPOCHS)
    batch_size = given.batch_size or _batch_size(min(affordable, useful), length, gpu, paper)
    a_step = batch_size * length
    steps = max(1, int(min(affordable, max(useful, _MIN_STEPS * a_step)) / a_step))
    budget = given.budget or {"steps": steps}
    tokens = count_steps(budget, a_step, train_tokens) * a_step
    return ModelSettings(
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
        dropout=given.dropout,
        adamw=given.adamw(paper.adamw),
        precision=given.precision,
        validation_tokens=given.validation_tokens or min(max(tokens // 100, 4096), 1_000_000),
    )


def count_steps(budget: Mapping[str, float], tokens_a_step: float, train_tokens: int) -> int:
    if "steps" in budget:
        return int(budget["steps"])
    tokens = budget.get("tokens") or budget["epochs"] * train_tokens
    return max(1, math.ceil(round(tokens / tokens_a_step, 6)))


def _flops_per_token(shape: Shape, length: int, workload: Workload) -> float:
    rows, targets = workload
    return rows * architecture_of(shape).flops_per_token(round(rows * length), targets / rows)


def _batch_size(tokens: float, length: int, gpu: bool, paper: Paper) -> int:
    """The largest power of two that still leaves the run enough steps to learn in."""
    steps, smallest, largest = (20_000, 32, paper.batch_size) if gpu else (500, 8, 32)
    return int(2 ** int(math.log2(min(max(tokens / length / steps, smallest), largest))))


def _rate(shape: Shape, paper: Paper, batch_size: int, continued: bool) -> float:
    suited = (rate for width, rate in _SMALL_RATES.items() if shape.hidden_size <= width)
    peak, full_batch = next(suited, (paper.learning_rate, paper.batch_size))
    rate = peak * max(1 / 6, math.sqrt(min(1, batch_size / full_batch)))
    return float(f"{rate / 4 if continued else rate:.2g}")


def require_suitable(given: Pretrain, config: Mapping[str, Any]) -> type[Architecture]:
    """Returns the architecture of the model of `init_from`, if the method can continue it."""
    place = "pretrain.init_from"
    architecture = architecture_to_continue(config["model_type"], place)
    trains_decoder = METHODS[given.method].architecture.has_decoder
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
    if (length := given.sequence_length or 0) > (most := architecture.usable_positions(config)):
        raise InputError(
            f"the model of `init_from` has positions for {most} tokens, not {length}",
            "pretrain.sequence_length",
            f"lower it to {most}",
        )
    return architecture


def find_starting_config(recipe: Recipe, workspace: Workspace) -> Mapping[str, Any] | None:
    """The config of the model of `init_from`, before anything is built, if it can be had at once.

    If it cannot, importing the model says what is wrong.
    """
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
        ref = model if is_ref(model) else f"model/{name}@champion"
        return workspace.get(ref).store.read(CONFIG)
    if is_folder(model):
        return Store(model).read("config.json")
    with suppress(DanluError):
        imported = workspace.get(f"pretrained/{name_of(model)}@latest")
        if imported.manifest.settings.get("hub") == model:
            return imported.store.read(CONFIG)
    return _from_hub(model)


def _from_hub(model: str) -> bytes:
    """Reads the hub's cache, or makes one short try where its own client would keep trying."""
    from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers

    with suppress(Exception):  # the HTTP client's errors share no base with OSError
        if isinstance(cached := try_to_load_from_cache(model, "config.json"), str):
            return Path(cached).read_bytes()
        url, headers = hf_hub_url(model, "config.json"), build_hf_headers()
        response = get_session().get(url, headers=headers, timeout=_HUB_SECONDS)
        return bytes(response.raise_for_status().content)
    return b""
