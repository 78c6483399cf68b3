"""The recipe's `pretrain` section, and the thresholds of the model's gate."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from danlu.recipe.base import Amount, Folder, Gate, Section, recipe_folder
from danlu.recipe.methods import (
    ANNOTATIONS,
    METHOD_SWITCHES,
    SWITCHES,
    AdamW,
    Annotation,
    MaskingSwitches,
    MethodName,
    Switches,
    resolve_switches,
)

Precision = Literal["auto", "fp32", "fp16", "bf16"]
Optimizer = Literal["adamw", "muon"]

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_TIME = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h)")


class _Run(Section):
    """The keys that mean the same for every method."""

    method: MethodName = "roberta"
    """The pretraining method. Its switches and its optimiser default to those of its paper. Left
    out, it follows `init_from`: contrastive for a sentence-transformers model, modernbert or bart
    for one of those, and roberta for any other masked LM."""
    size: Literal["tiny", "small", "base", "large"] | None = None
    """Layers × width: tiny is 2 × 128, small 4 × 256, base 12 × 768 and large 24 × 1024.
    For mass and bart, half of the layers are the decoder's. For modernbert they are 3 × 128,
    7 × 256, 22 × 768 and 28 × 1024. With `init_from`, that model's size is used instead."""
    init_from: str | None = Field(None, min_length=1)
    """A model to continue from: a hub name, which `@REVISION` pins, a Hugging Face folder or a
    ref."""
    steps: Amount | None = None
    """Updates to make. Give at most one of `steps`, `epochs` and `tokens`."""
    epochs: float | None = Field(None, gt=0)
    """The budget as passes over the training text."""
    tokens: Amount | None = None
    """The budget as tokens of text to train on, such as 500M."""
    batch_size: Amount | None = None
    """Sequences an update, over all workers. `8K` is 8,000. A `packing` that gives shorter
    sequences than `full-sentences` takes more of them, to have as many tokens."""
    sequence_length: int | None = Field(None, ge=8, le=8192)
    """The most tokens in a sequence: by default 128 on the CPU and 512 on GPUs, or 256 for
    contrastive."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate. The default follows the size and the batch, and is lower with `init_from`."""
    warmup_steps: Amount | Literal[0] | None = None
    """Updates over which the rate rises, before it falls to zero; by default 6% of them, and no
    more than in the method's paper. For modernbert, at least 40, or a fifth of a shorter run."""
    decay_share: float | None = Field(None, gt=0, le=1)
    """The share of the updates, at the end, in which the rate falls. Until then it stays level: 1,
    or 0.1 for modernbert."""
    optimizer: Optimizer | None = None
    """`muon` moves the blocks' matrices by their momentum made orthogonal, and the rest by AdamW.
    It is the default for a new modernbert, and `adamw` for all else."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    """On hidden states and attention weights. Unless it is given, contrastive has none, a model of
    a stock class has its own, and modernbert has it only if the text is seen over 40 times."""
    validation_tokens: Amount | None = None
    """Held-out tokens scored at each validation. The default grows with the run."""

    @field_validator("init_from")
    @classmethod
    def _locate_folder(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None:
            return None
        is_path = given.startswith(("./", "../", "/", "~")) or "://" in given
        if is_path or (recipe_folder(info) / given).is_dir():
            return TypeAdapter(Folder).validate_python(given, context=info.context)
        return given

    @property
    def budget(self) -> dict[str, float]:
        """Whichever of `steps`, `epochs` and `tokens` is given."""
        given = {"steps": self.steps, "epochs": self.epochs, "tokens": self.tokens}
        return {key: value for key, value in given.items() if value is not None}


def _optional_keys(*sections: type[Section]) -> Callable[[type[Section]], type[Section]]:
    """Gives a class the fields of these sections, as first declared, but None unless given."""
    fields: dict[str, Any] = {}
    for section in sections:
        for name, field in section.model_fields.items():
            optional = field.rebuild_annotation() | None
            fields.setdefault(name, (optional, Field(None, description=field.description)))
    return lambda base: create_model(base.__name__, __base__=base, **fields)


@_optional_keys(*METHOD_SWITCHES.values(), AdamW)
class _Overrides(Section):
    """The keys whose defaults are the method's. Code reads them through `switches` and `adamw`."""


class Execution(Section):
    """How the work is done. Batches and masks depend on none of it."""

    precision: Precision = "auto"
    """`auto` is fp16 on cards before Ampere such as V100, and bf16 after. On a CPU it is fp32, or
    bf16 where the processor has it and a trial step shows it to be faster."""
    micro_batch_size: Amount | None = None
    """Full-length sequences that a worker computes at a time; found automatically. Changing it, or
    any key below, rebuilds nothing."""
    activation_checkpointing: bool = False
    """Computes each layer twice, to use much less memory."""
    compile: bool = True
    """Uses `torch.compile` where it is supported: on Ampere and later cards."""
    checkpoint_every: Annotated[int, Field(gt=0)] | str | None = None
    """Steps, or a time such as 90s, 30m or 2h. By default, as often as costs 3% of the time."""
    keep_checkpoints: int = Field(3, ge=2)
    """How many of the latest checkpoints are kept while training, besides the best."""
    max_bad_steps: int = Field(20, ge=1)
    """Training stops as diverged after this many steps in a row whose loss is not finite, or is
    far above its best."""

    @field_validator("checkpoint_every", mode="before")
    @classmethod
    def _steps_or_time(cls, given: Any) -> Any:
        if given is None or (_seconds(given) or 0) > 0:
            return given
        if re.fullmatch(r"[1-9]\d*", str(given)):
            return int(given)
        raise ValueError("give a number of steps, or a time such as 90s, 30m or 2h")

    @property
    def checkpoint_steps(self) -> int | None:
        return self.checkpoint_every if isinstance(self.checkpoint_every, int) else None

    @property
    def checkpoint_seconds(self) -> float | None:
        return _seconds(self.checkpoint_every)


def _seconds(given: object) -> float | None:
    match = _TIME.fullmatch(str(given).strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


class Pretrain(Execution, _Overrides, _Run):  # pydantic lists the last base's keys first
    """The model and its training. What is left out is chosen to suit the data and the hardware."""

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if len(self.budget) > 1:
            raise ValueError(f"{' and '.join(self.budget)} each set the run's length: keep one")
        if self.steps and (self.warmup_steps or 0) > self.steps:
            raise ValueError("`warmup_steps` is more than `steps`")
        resolve_switches(self.method, self._given(SWITCHES))
        return self

    @property
    def switches(self) -> Switches:
        """The method's switches, with its defaults filled in."""
        return resolve_switches(self.method, self._given(SWITCHES))

    def continuing(self, model_type: str, is_embedder: bool) -> Self:
        """With the defaults for such a start. A switch of a masked LM still asks for one."""
        is_open, switches = "method" not in self.model_fields_set, self._given(SWITCHES)
        if is_embedder and (self.method == "contrastive" or (is_open and not switches)):
            changes = {"method": "contrastive", "trainable": "words"} | self._given(["trainable"])
            return self.model_copy(update=changes)
        if is_open and model_type in ("modernbert", "bart"):
            with suppress(ValueError):
                resolve_switches(model_type, switches)
                return self.model_copy(update={"method": model_type})
        return self

    @property
    def follows_its_start(self) -> bool:
        is_open = "method" not in self.model_fields_set or self.method == "contrastive"
        return bool(self.init_from) and is_open

    @property
    def annotation(self) -> Annotation | None:
        """The kind of annotated span that the masking needs."""
        switches = self.switches
        return ANNOTATIONS.get(switches.masking) if isinstance(switches, MaskingSwitches) else None

    @property
    def execution(self) -> Execution:
        return Execution(**self._given(Execution.model_fields))

    def adamw(self, defaults: AdamW) -> AdamW:
        return defaults.model_copy(update=self._given(AdamW.model_fields))

    def _given(self, keys: Iterable[str]) -> dict[str, Any]:
        return self.model_dump(include=set(keys), exclude_none=True)

    @property
    def method_settings(self) -> dict[str, Any]:
        switches = self.switches
        return {"method": self.method, "packing": switches.packing, "switches": switches.as_json()}

    @property
    def has_decoder(self) -> bool:
        return METHOD_SWITCHES[self.method].has_decoder


class ModelGate(Gate):
    """Thresholds of the model gate."""

    min_loss_drop: float = 0.0001
    """How far the validation loss must fall. A negative value allows it to rise."""
    max_validation_loss: float | None = Field(None, gt=0)
    """The highest final validation loss."""
    max_logit_difference: float = Field(0.001, ge=0)
    """Between the trained model and its export, reloaded by Transformers."""
