"""The top level of a recipe, with the sections that belong to no one stage."""

import re
from typing import Literal

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator

from danlu.recipe.base import Folder, Gate, Location, Name, Section
from danlu.recipe.corpus import Corpus, CorpusGate
from danlu.recipe.embeddings import Embeddings, EmbeddingsGate
from danlu.recipe.evaluate import Evaluate, EvaluationGate
from danlu.recipe.pretrain import ModelGate, Pretrain
from danlu.recipe.retrain import DriftGate, Retrain, Schedule
from danlu.recipe.tokenizer import Tokenizer, TokenizerGate, TokensGate


class Compute(Section):
    """Where the work runs. Naming an `accelerator` changes results: it chooses larger defaults for
    the model, its training, its evaluation and the verdict. No other key here rebuilds anything,
    though other hardware rounds differently and draws other dropout."""

    dask: str = Field("local", pattern=r"^(local|(tcp|tls)://[^@\s]+)$")
    """`local`, or the address of a Dask scheduler."""
    dask_workers: int | None = Field(None, ge=1)
    """Processes of the local Dask cluster; by default one a core, up to 16."""
    ray: str = Field("local", pattern=r"^(local|https?://[^@\s]+)$")
    """`local`, or the address of a Ray cluster's head, such as `http://head:8265`."""
    workers: int = Field(1, ge=1)
    """Training workers: one a GPU, or an equal share of the cores."""
    accelerator: str | None = Field(None, pattern=r"^[\w.-]+$")
    """A Ray accelerator type, such as V100. Without one the defaults are the CPU's, and the work
    runs on this machine's GPUs if it has any, or on the CPUs of a remote pool."""
    device: Literal["auto", "cpu"] = "auto"
    """`cpu` leaves every GPU alone, and changes no default."""
    network_gbps: float = Field(100, gt=0)
    """Each node's link, in gigabits a second. Only `danlu plan`'s estimate reads it."""

    @field_validator("accelerator")
    @classmethod
    def _require_a_type(cls, given: str | None) -> str | None:
        if given and given.lower() in ("auto", "cpu", "cuda", "gpu", "none"):
            raise ValueError(
                "name a type of card, such as V100, or leave it out to use this machine's GPUs; "
                "`device: cpu` asks for the CPU"
            )
        return given


class Gates(Section):
    """Changing a threshold judges an artifact again and rebuilds nothing."""

    corpus: CorpusGate = Field(default_factory=CorpusGate)
    drift: DriftGate = Field(default_factory=DriftGate)
    pretrained: Gate = Field(default_factory=Gate)
    tokenizer: TokenizerGate = Field(default_factory=TokenizerGate)
    tokens: TokensGate = Field(default_factory=TokensGate)
    model: ModelGate = Field(default_factory=ModelGate)
    embeddings: EmbeddingsGate = Field(default_factory=EmbeddingsGate)
    evaluation: EvaluationGate = Field(default_factory=EvaluationGate)
    finetuned: Gate = Field(default_factory=Gate)
    ablation: Gate = Field(default_factory=Gate)


class Recipe(Section):
    """Only `name` and one source are required."""

    name: Name
    """What the artifacts are called: `corpus/NAME@1`, `model/NAME@1`."""
    workspace: Folder = Field("workspace", validate_default=True)
    """The folder or `s3://bucket/prefix` that holds everything made."""
    seed: int = Field(1, ge=0, lt=2**32)
    """Seeds the holdout, the tokenizer's sample, the weights, the batches and the fine-tuning."""
    corpus: Corpus
    tokenizer: Tokenizer = Field(default_factory=Tokenizer)
    pretrain: Pretrain = Field(default_factory=Pretrain)
    embeddings: Embeddings | None = None
    evaluate: Evaluate = Field(default_factory=Evaluate)
    gates: Gates = Field(default_factory=Gates)
    compute: Compute = Field(default_factory=Compute)
    schedule: Schedule | None = None
    """When `danlu serve` retrains: a cron line such as `0 3 1 * *`, to which a time zone may be
    added, or a section."""
    retrain: Retrain = Field(default_factory=Retrain)
    openlineage: str | None = None
    """A file, or an http(s) endpoint, to which each stage reports OpenLineage events."""

    @field_validator("openlineage")
    @classmethod
    def _locate_events(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None or re.fullmatch(r"https?://[^/@?\s]+(/[^?\s]*)?", given):
            return given
        if "://" in given:
            raise ValueError("give a local file, or an http(s) URL with no credentials or query")
        return TypeAdapter(Location).validate_python(given, context=info.context)
