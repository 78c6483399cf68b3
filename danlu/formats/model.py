"""A model or a sentence encoder: a Hugging Face folder with its tokenizer inside."""

from typing import Literal, Self

from danlu.formats.pipeline import Pipeline
from danlu.recipe.embeddings import Calibration, Flow, Pooling
from danlu.storage.records import Record

FOLDER = "hf"  # holds config.json, model.safetensors and the tokenizer's files
CONFIG = f"{FOLDER}/config.json"
WEIGHTS = f"{FOLDER}/model.safetensors"
HEADS_FILE = "heads.safetensors"  # if there are pretraining heads that Transformers lacks
HEADS = f"{FOLDER}/{HEADS_FILE}"
ONNX_FILE = "model.onnx"  # in an export, in place of the weights

# Only for a model trained here.
CARD = f"{FOLDER}/README.md"
HISTORY = "history.jsonl"  # rows with a `step`, and either its training or its validation figures
TENSORBOARD = "tensorboard"

# In the evaluations' cache: weights that were fine-tuned for a score, in case they are to ship.
EVALUATION_CACHE, SPARE_WEIGHTS = "cache/evaluation", "weights"


# Only for a sentence encoder. All lie inside its folder, so that an export carries them.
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
