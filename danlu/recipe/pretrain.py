import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from danlu.recipe.base import Amount, Folder, Gate, Section, recipe_folder
from danlu.recipe.methods import (
    ENCODER_DECODERS,
    SWITCHES,
    Masking,
    Method,
    Noise,
    Packing,
    resolve_switches,
)

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_TIME = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h)")


class Pretrain(Section):
    """The model and its training. What is left out is chosen to suit the data and the hardware."""

    method: Method = "roberta"
    """The pretraining method. Its switches and its optimiser default to those of its paper."""
    size: Literal["tiny", "small", "base", "large"] | None = None
    """Layers × width: tiny is 2 × 128, small 4 × 256, base 12 × 768 and large 24 × 1024.
    For mass and bart, half of the layers are the decoder's. With `init_from`, that model's size
    is used instead."""
    init_from: str | None = Field(None, min_length=1)
    """A model to continue from: a hub name, a Hugging Face folder or a ref."""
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
    """The most tokens in a sequence: by default 128 on the CPU and 512 on GPUs."""
    packing: Packing | None = None
    """What a sequence holds: sentences that run on across documents (roberta, mpnet), or stop at
    the end of one (spanbert, bart); one sentence (mass); two runs of sentences (bert); or two
    single sentences."""
    static_masks: bool | None = None
    """Gives each sequence ten masks that take turns (bert), instead of a new one at each visit."""
    masking: Masking | None = None
    """For the encoder methods, what is hidden at a time: a token (bert, roberta), a word (mpnet)
    or a span of words (spanbert). `entity` and `noun-phrase` need `tokenizer.spans`."""
    mask_share: float | None = Field(None, gt=0, le=1)
    """The share of the tokens to predict: 0.15, or 0.5 for the fragment of mass."""
    next_sentence: bool | None = None
    """For bert, roberta and spanbert: next-sentence prediction. On when `packing` gives pairs."""
    span_boundary: bool | None = None
    """For bert, roberta and spanbert: also predicts each span from the two tokens around it.
    On for spanbert."""
    position_compensation: bool | None = None
    """For mpnet. False hides where the targets still to come are: XLNet's permuted LM."""
    permutation: bool | None = None
    """For mpnet. False predicts the targets from left to right."""
    output_dependency: bool | None = None
    """For mpnet. False shows no target to another, and so needs no permutation: a masked LM."""
    fragment_tokens: Amount | None = None
    """For mass: the fragment's length as a count, in place of `mask_share`."""
    discrete: bool | None = None
    """For mass: scattered tokens instead of one fragment."""
    feed: bool | None = None
    """For mass: the decoder reads the whole sentence, and not only the fragment."""
    noise: Noise | None = None
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate. The default follows the size and the batch, and is lower with `init_from`."""
    warmup_steps: Amount | Literal[0] | None = None
    """Updates over which the rate rises, before it falls to zero; by default 6% of them, and no
    more than in the method's paper."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    """On hidden states and attention weights."""
    weight_decay: float | None = Field(None, ge=0)
    """Decoupled, and not applied to biases or norms: 0.01, or 0.1 for spanbert."""
    adam_beta2: float | None = Field(None, gt=0, lt=1)
    """Adam's β2: 0.98, or 0.999 for bert and spanbert. Its β1 is 0.9."""
    adam_epsilon: float | None = Field(None, gt=0)
    """Adam's ε: 1e-6, or 1e-8 for spanbert."""
    max_gradient_norm: float | None = Field(None, ge=0)
    """Larger gradients are scaled down to this norm: 1, or 0.1 for bart. 0 leaves them alone."""
    validation_tokens: Amount | None = None
    """Held-out tokens scored at each validation. The default grows with the run."""
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto"
    """`auto` is fp32 on the CPU, fp16 on cards before Ampere such as V100, and bf16 after."""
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

    @field_validator("init_from")
    @classmethod
    def _locate_folder(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None:
            return None
        is_path = given.startswith(("./", "../", "/", "~")) or "://" in given
        if is_path or (recipe_folder(info) / given).is_dir():
            return TypeAdapter(Folder).validate_python(given, context=info.context)
        return given

    @field_validator("checkpoint_every", mode="before")
    @classmethod
    def _steps_or_time(cls, given: Any) -> Any:
        if given is None or (_seconds(given) or 0) > 0:
            return given
        if re.fullmatch(r"[1-9]\d*", str(given)):
            return int(given)
        raise ValueError("give a number of steps, or a time such as 90s, 30m or 2h")

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if len(self.budget) > 1:
            raise ValueError(f"{' and '.join(self.budget)} each set the run's length: keep one")
        if self.steps and (self.warmup_steps or 0) > self.steps:
            raise ValueError("`warmup_steps` is more than `steps`")
        self._switches()
        return self

    def _switches(self) -> dict[str, Any]:
        given = self.model_dump(include=set(SWITCHES), exclude_none=True)
        return resolve_switches(self.method, given)

    @property
    def method_settings(self) -> dict[str, Any]:
        """The `method`, its `packing` and its other `switches`, with the defaults filled in."""
        switches = self._switches()
        return {"method": self.method, "packing": switches.pop("packing"), "switches": switches}

    @property
    def has_decoder(self) -> bool:
        return self.method in ENCODER_DECODERS

    @property
    def budget(self) -> dict[str, float]:
        """Whichever of `steps`, `epochs` and `tokens` is given."""
        given = {"steps": self.steps, "epochs": self.epochs, "tokens": self.tokens}
        return {key: value for key, value in given.items() if value is not None}

    @property
    def checkpoint_steps(self) -> int | None:
        return self.checkpoint_every if isinstance(self.checkpoint_every, int) else None

    @property
    def checkpoint_seconds(self) -> float | None:
        return _seconds(self.checkpoint_every)


def _seconds(given: object) -> float | None:
    match = _TIME.fullmatch(str(given).strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


class ModelGate(Gate):
    """Thresholds of the model gate."""

    min_loss_drop: float = 0.0001
    """How far the validation loss must fall. A negative value allows it to rise."""
    max_validation_loss: float | None = Field(None, gt=0)
    """The highest final validation loss."""
    max_logit_difference: float = Field(0.001, ge=0)
    """Between the trained model and its export, reloaded by Transformers."""
