"""The `embeddings` section: how a model is pooled and calibrated into a sentence encoder."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from danlu.recipe.base import Amount, Gate, Location, Section

Pooling = Literal["cls", "mean", "last-two", "first-last"]
Calibration = Literal["flow", "whitening", "none"]

WORDS_FIRST = Field(union_mode="left_to_right")  # or a word would be taken for a path


def variant_name(pooling: str, calibration: str) -> str:
    return pooling if calibration == "none" else f"{pooling}+{calibration}"


class Flow(Section):
    """BERT-flow: a Glow with additive couplings. The defaults are the paper's for a task."""

    levels: int = Field(2, ge=1, le=4)
    """After each level but the last, half of the dimensions are set aside."""
    depth: int = Field(3, ge=1, le=16)
    """Steps a level."""
    width: int = Field(32, ge=1)
    """Hidden units of a coupling's network."""
    epochs: float = Field(1, gt=0)
    """Passes over the sentences, 64 to an update."""
    learning_rate: float = Field(1e-3, gt=0)
    """Constant. The paper takes 2e-5 for NLI sentences."""


class Fitting(Section):
    """How calibrations are fitted. They see sentences, never labels."""

    max_sentences: Amount = 20_000
    """The most sentences to fit on. More are sampled by the seed, and the results say so."""
    flow: Flow = Field(default_factory=Flow)
    whitening_dimensions: int | None = Field(None, ge=2)
    """Keep only this many of whitening's strongest directions, such as 256. By default, all."""


class Embeddings(Fitting):
    """A sentence encoder made from the model. Leave the section out, and none is made."""

    pooling: Pooling | None = None
    """`cls` is the first token's last state. The others average over tokens: the last layer
    (`mean`), the last two, or the first and the last. By default the model's own
    sentence-transformers modules, or `first-last` if it has none."""
    calibration: Calibration = "flow"
    """What spreads the vectors evenly: BERT-flow, whitening or nothing."""
    fit_on: Annotated[Literal["corpus"] | Location, WORDS_FIRST] = "corpus"
    """`corpus` is a sample of the training text. Otherwise a file or folder: a similarity task,
    NLI pairs, or text."""
    text_field: str | None = None
    """The column of `fit_on` that holds the text, when it has no usual name."""
    max_length: int | None = Field(None, ge=8)
    """Tokens a sentence; longer ones are cut. By default, as many as the model reads."""

    @model_validator(mode="after")
    def _dimensions_need_whitening(self) -> Self:
        if self.whitening_dimensions and self.calibration != "whitening":
            raise ValueError("only whitening can drop dimensions: set the calibration to it")
        return self


class EmbeddingsGate(Gate):
    """Thresholds of the embeddings gate."""

    min_isotropy_gain: float = Field(1, ge=0)
    """The least factor by which calibration must raise the effective dimensions of held-out
    sentences."""
    max_inverse_error: float = Field(1e-3, gt=0)
    """The largest relative error of a vector that is calibrated and then recovered."""
