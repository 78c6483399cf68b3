"""A sentence encoder: a model's folder, with sentence-transformers' modules and these files."""

from typing import Literal, Self

from danlu.formats.pipeline import Pipeline
from danlu.recipe.embeddings import Calibration, Flow, Pooling
from danlu.storage.records import Record

# All lie inside the model's folder, so that an export carries them.
DESCRIPTION = "danlu_encoder.json"
CALIBRATION = "calibration.safetensors"  # the flow or the whitening as fitted, with its inverse
DIAGNOSTICS = "diagnostics.json"

AnyPooling = Pooling | Literal["own"]  # `own` is the sentence-transformers pipeline of the model


class Description(Record):
    """How a sentence becomes a vector."""

    format_version: Literal[1] = 1
    pooling: AnyPooling = "mean"
    max_length: int | None = None
    calibration: Calibration = "none"
    flow: Flow | None = None
    whitening_dimensions: int | None = None

    @classmethod
    def of_bare(
        cls, pipeline: Pipeline, pooling: Pooling | None = None, max_length: int | None = None
    ) -> Self:
        """What is done with a model that has not been made into an encoder."""
        return cls(pooling=pooling or ("own" if pipeline else "mean"), max_length=max_length)
