"""What planning a task needs to know of a model, without loading it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from danlu.formats.model import CONFIG, FOLDER
from danlu.formats.pipeline import Pipeline, read_pipeline
from danlu.storage import Artifact
from ray_train.architectures import has_mask_head
from ray_train.architectures.base import usable_positions

Head = Literal["classify", "tag", "squad", "summarize"]

_HEADS: dict[str, Head] = {
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "tag",
    "ForQuestionAnswering": "squad",
    "ForConditionalGeneration": "summarize",
}


@dataclass(frozen=True)
class ModelFacts:
    """The defaults describe a model that the line has yet to train."""

    has_decoder: bool = False
    width: int = 768
    layers: int = 12
    max_length: int = 512
    head: Head | None = None
    labels: tuple[str, ...] = ()  # of its head
    trained_for: str = ""  # the GLUE task that its configuration names
    predicts_masks: bool = True  # whether it has a trained masked-LM head, or a denoising decoder
    pipeline: Pipeline = field(default_factory=Pipeline)  # sentence-transformers', if it has one

    @classmethod
    def of(cls, model: Artifact) -> Self:
        config = model.store.read_json(CONFIG)
        # Whatever its architecture is called, a model trained here has learnt no task.
        is_imported = model.ref.kind == "pretrained"
        architecture = "".join(config.get("architectures") or []) if is_imported else ""
        labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        head = next((head for end, head in _HEADS.items() if architecture.endswith(end)), None)
        return cls(
            has_decoder=bool(config.get("is_encoder_decoder")),
            width=_first(config, "hidden_size", "d_model", "dim") or cls.width,
            layers=_first(config, "encoder_layers", "num_hidden_layers", "n_layers", "num_layers")
            or cls.layers,
            max_length=model.metrics.get("max_length") or usable_positions(config),
            head=head,
            labels=tuple(labels[number] for number in sorted(labels, key=int)),
            trained_for=config.get("finetuning_task") or "",
            predicts_masks=not is_imported
            or (head in (None, "summarize") and has_mask_head(model.store)),
            pipeline=read_pipeline(model.store / FOLDER),
        )

    @property
    def training_flops(self) -> int:
        """For one token, forward and back."""
        return 72 * self.layers * self.width**2 * (2 if self.has_decoder else 1)


def _first(config: dict[str, Any], *keys: str) -> int | None:
    return next((config[key] for key in keys if config.get(key)), None)
