"""The model that is scored or embeds: what a plan knows of it, and how a worker finds it."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from danlu.formats.finetuned import read_learnt
from danlu.formats.model import CONFIG, FOLDER
from danlu.formats.pipeline import Pipeline, read_pipeline
from danlu.io.store import Checksum, Store
from danlu.storage import Artifact
from danlu.storage.node_cache import local_folder
from danlu.storage.records import Record
from danlu.storage.sharing import SharingStore
from ray_train.architectures import has_mask_head, usable_positions
from tasks.core.stage import Inputs

_HEAD = re.compile(r"For[A-Z]\w*$")  # how the name of a Transformers class ends
_IN_PLACE_OF_MASKS = (
    "ForQuestionAnswering",
    "ForSequenceClassification",
    "ForTokenClassification",
)


@dataclass(frozen=True)
class ModelFacts:
    """Read without loading the model. The defaults describe one that is yet to be trained."""

    has_decoder: bool = False
    width: int = 768
    layers: int = 12
    max_length: int = 512
    head: str | None = None  # as Transformers calls it, such as ForTokenClassification
    labels: tuple[str, ...] = ()  # of its head
    trained_for: str = ""  # the GLUE task that its configuration names
    predicts_masks: bool = True  # whether it has a trained masked-LM head, or a denoising decoder
    pipeline: Pipeline = field(default_factory=Pipeline)  # sentence-transformers', if it has one
    learnt: frozenset[bytes] = frozenset()  # digests of the examples that it was fine-tuned on here

    @classmethod
    def of(cls, model: Artifact) -> Self:
        config = model.store.read_json(CONFIG)
        # Whatever its architecture is called, a model pretrained here has learnt no task.
        is_imported = model.ref.kind != "model"
        architecture = "".join(config.get("architectures") or []) if is_imported else ""
        labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        head = found[0] if (found := _HEAD.search(architecture)) else None
        return cls(
            has_decoder=bool(config.get("is_encoder_decoder")),
            width=_first(config, "hidden_size", "d_model", "dim") or cls.width,
            layers=_first(config, "encoder_layers", "num_hidden_layers", "n_layers", "num_layers")
            or cls.layers,
            max_length=model.metrics.get("max_length") or usable_positions(config),
            head=head,
            labels=tuple(labels[number] for number in sorted(labels, key=int)),
            trained_for=config.get("finetuning_task") or "",
            predicts_masks=(head not in _IN_PLACE_OF_MASKS and has_mask_head(model.store))
            if is_imported
            else model.manifest.settings.get("method") != "contrastive",
            pipeline=read_pipeline(model.store / FOLDER),
            learnt=read_learnt(model.store) if model.ref.kind == "finetuned" else frozenset(),
        )

    @property
    def training_flops(self) -> int:
        """For one token, forward and back."""
        return 72 * self.layers * self.width**2 * (2 if self.has_decoder else 1)


class ModelFolder(Record):
    """A Hugging Face folder that any node can open."""

    url: str
    folder: str = ""
    files: dict[str, Checksum] = {}  # needed only to fetch it from S3
    content: str = ""  # under which the results of jobs on it are kept

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        files, content = artifact.manifest.files, artifact.manifest.content
        return cls(url=artifact.store.url, folder=FOLDER, files=files, content=content)

    @property
    def store(self) -> Store:
        return SharingStore(self.url)

    def on_this_node(self) -> AbstractContextManager[Path]:
        return local_folder(self.store, self.files, self.folder)


def model_among(inputs: Inputs) -> Artifact:
    """A stage's model, whether it was pretrained here, fine-tuned or imported."""
    return inputs.get("model") or inputs.get("finetuned") or inputs["pretrained"]


def _first(config: dict[str, Any], *keys: str) -> int | None:
    return next((config[key] for key in keys if config.get(key)), None)
