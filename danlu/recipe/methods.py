"""The settings of each pretraining method, with its paper's choices as their defaults.

A setting is declared here alone: `pretrain` takes each as an optional key, with its docstring, and
the trainer receives these same classes. The methods themselves are in `ray_train.methods`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

from danlu.recipe.base import Amount, Section, Share

Packing = Literal[
    "full-sentences", "doc-sentences", "single-sentence", "segment-pair", "sentence-pair"
]
Masking = Literal["subword", "whole-word", "entity", "noun-phrase", "span"]
Annotation = Literal["entities", "noun_phrases"]

PAIRS = ("segment-pair", "sentence-pair")
ANNOTATIONS: dict[str, Annotation] = {"entity": "entities", "noun-phrase": "noun_phrases"}


class AdamW(Section):
    """The optimizer's settings, besides its rate. A method's paper may choose other defaults."""

    weight_decay: float = Field(0.01, ge=0)
    """Decoupled, and not applied to biases or norms: 0.01, or 0.1 for spanbert. That of
    modernbert follows its size."""
    adam_beta2: float = Field(0.98, gt=0, lt=1)
    """Adam's β2: 0.98, or 0.999 for bert and spanbert. Its β1 is 0.9."""
    adam_epsilon: float = Field(1e-6, gt=0)
    """Adam's ε: 1e-6, or 1e-8 for spanbert."""
    # Also where a paper clips nothing: it steadies small batches.
    max_gradient_norm: float = Field(1.0, ge=0)
    """Larger gradients are scaled down to this norm: 1, or 0.1 for bart. 0 leaves them alone."""


class Switches(Section):
    """The switches that every method has."""

    has_decoder: ClassVar[bool] = False  # whether the method trains an encoder-decoder

    packing: Packing = "full-sentences"
    """What a sequence holds: sentences that run on across documents (roberta, mpnet), or stop at
    the end of one (spanbert, bart, modernbert); one sentence (mass); two runs of sentences (bert);
    or two single sentences."""
    static_masks: bool = False
    """Gives each sequence ten masks that take turns (bert), instead of a new one at each visit."""

    @classmethod
    def from_recipe(cls, given: Mapping[str, Any]) -> Self:
        """Adds what the given keys imply, and raises ValueError if they conflict."""
        return cls(**given)

    def as_json(self) -> dict[str, JsonValue]:
        """The `switches` of a model's manifest, which has the packing beside them."""
        return self.model_dump(exclude={"packing"})


class MaskingSwitches(Switches):
    """The switches of a method that masks an encoder's input."""

    masking: Masking = "subword"
    """For the encoder methods, what is hidden at a time: a token (bert, roberta), a word (mpnet)
    or a span of words (spanbert). `entity` and `noun-phrase` need `tokenizer.spans`."""
    mask_share: float = Field(0.15, gt=0, le=1)
    """The share of the tokens to predict: 0.15, or 0.3 for modernbert, or 0.5 for the fragment of
    mass."""


class MaskedLMSwitches(MaskingSwitches):
    """The switches that BERT, RoBERTa and SpanBERT share. The defaults are RoBERTa's."""

    next_sentence: bool = False
    """For bert, roberta and spanbert: next-sentence prediction. On when `packing` gives pairs."""
    span_boundary: bool = False
    """For bert, roberta and spanbert: also predicts each span from the two tokens around it.
    On for spanbert."""

    @classmethod
    def from_recipe(cls, given: Mapping[str, Any]) -> Self:
        if "packing" in given:
            given = {"next_sentence": given["packing"] in PAIRS, **given}
        elif given.get("next_sentence"):
            given = {"packing": "segment-pair", **given}
        switches = cls(**given)
        if switches.next_sentence and switches.packing not in PAIRS:
            raise ValueError(f"`next_sentence` needs `packing` to be {' or '.join(PAIRS)}")
        return switches


class BertSwitches(MaskedLMSwitches):
    packing: Packing = "segment-pair"
    static_masks: bool = True
    next_sentence: bool = True


class SpanBertSwitches(MaskedLMSwitches):
    packing: Packing = "doc-sentences"
    masking: Masking = "span"
    span_boundary: bool = True


class ModernBertSwitches(MaskedLMSwitches):
    packing: Packing = "doc-sentences"
    mask_share: float = 0.3


class MPNetSwitches(MaskingSwitches):
    masking: Masking = "whole-word"
    position_compensation: bool = True
    """For mpnet. False hides where the targets still to come are: XLNet's permuted LM."""
    permutation: bool = True
    """For mpnet. False predicts the targets from left to right."""
    output_dependency: bool = True
    """For mpnet. False shows no target to another, and so needs no permutation: a masked LM."""

    @classmethod
    def from_recipe(cls, given: Mapping[str, Any]) -> Self:
        switches = cls(**{"permutation": given.get("output_dependency", True), **given})
        if not switches.output_dependency and (
            switches.permutation or not switches.position_compensation
        ):
            raise ValueError(
                "without `output_dependency` the targets have no order and their masks are all "
                "seen: leave out `permutation` and `position_compensation`"
            )
        return switches


class MassSwitches(Switches):
    has_decoder = True

    packing: Packing = "single-sentence"
    mask_share: float = 0.5
    fragment_tokens: Amount | None = None
    """For mass: the fragment's length as a count, in place of `mask_share`."""
    discrete: bool = False
    """For mass: scattered tokens instead of one fragment."""
    feed: bool = False
    """For mass: the decoder reads the whole sentence, and not only the fragment."""

    @classmethod
    def from_recipe(cls, given: Mapping[str, Any]) -> Self:
        if {"mask_share", "fragment_tokens"} <= given.keys():
            raise ValueError("`mask_share` and `fragment_tokens` each set the fragment: keep one")
        return cls(**given)

    def as_json(self) -> dict[str, JsonValue]:
        switches = super().as_json()
        if self.fragment_tokens:
            del switches["mask_share"]
        return switches


class Noise(Section):
    """BART's noises, in any mix. Those left out are off."""

    masking: Share = 0.0
    """The share of the tokens that each become a mask."""
    deletion: Share = 0.0
    """The share of the tokens that vanish, leaving no marker."""
    infilling: Share = 0.0
    """The share of the words that are drawn in spans, each of which becomes one mask."""
    permutation: Share = 0.0
    """The share of the sentences that are shuffled."""
    rotation: Share = 0.0
    """The chance that a text is shifted round, to start at a random token."""

    @model_validator(mode="after")
    def _refuse_mere_copying(self) -> Self:
        if not any(dict(self).values()):
            raise ValueError("with no noise the model would only copy: set one above 0")
        return self


class BartSwitches(Switches):
    has_decoder = True

    packing: Packing = "doc-sentences"
    noise: Noise = Field(default_factory=lambda: Noise(infilling=0.3, permutation=1))


class ContrastiveSwitches(Switches):
    packing: Packing = "doc-sentences"
    trainable: Literal["words", "all"] = "all"
    """For contrastive: only the word embeddings learn (the default when `init_from` is an embedder
    already), or all the weights do."""
    temperature: float = Field(0.05, gt=0)
    """For contrastive: what cosines are divided by in the loss."""

    @classmethod
    def from_recipe(cls, given: Mapping[str, Any]) -> Self:
        switches = cls(**given)
        if switches.packing != "doc-sentences" or switches.static_masks:
            raise ValueError(
                "contrastive reads whole passages of one document, and masks nothing: "
                "leave out `packing` and `static_masks`"
            )
        return switches


METHOD_SWITCHES: dict[str, type[Switches]] = {
    "bert": BertSwitches,
    "roberta": MaskedLMSwitches,
    "spanbert": SpanBertSwitches,
    "mpnet": MPNetSwitches,
    "mass": MassSwitches,
    "bart": BartSwitches,
    "modernbert": ModernBertSwitches,
    "contrastive": ContrastiveSwitches,
}
SWITCHES = frozenset(key for each in METHOD_SWITCHES.values() for key in each.model_fields)

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*METHOD_SWITCHES]


def resolve_switches(method: str, given: Mapping[str, Any]) -> Switches:
    """Every switch of the method: as given, as follows from those given, or as in its paper."""
    own = METHOD_SWITCHES[method]
    for key in sorted(given.keys() - own.model_fields.keys()):
        owners = (name for name, each in METHOD_SWITCHES.items() if key in each.model_fields)
        raise ValueError(f"`{key}` is not a switch of {method}, only of {', '.join(owners)}")
    if given.get("packing") in PAIRS and "next_sentence" not in own.model_fields:
        raise ValueError(f"{method} reads no pairs, so `packing` cannot be {given['packing']}")
    return own.from_recipe(given)
