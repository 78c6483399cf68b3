"""Loads a model with Transformers, speeds it up on a CPU, and watches it for overflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoModel, AutoTokenizer

from danlu.errors import DanluError, DivergedError, InputError
from ray_train.architectures.layers.operations import speed_up
from ray_train.architectures.layers.stock import in_the_encoder
from ray_train.finetune.job import Mode
from ray_train.hardware import Hardware
from ray_train.onnx_runtime import OnnxModel, is_onnx

_OUTPUTS = ("logits", "start_logits", "end_logits", "last_hidden_state")


class PrecisionError(DanluError):
    """The model's numbers are too large for fp16. They may fit in another precision."""


@dataclass(frozen=True)
class Loader:
    """Loads one folder's model in fp32, with the head that is asked for, on the job's device."""

    folder: Path
    hardware: Hardware
    mode: Mode

    def __post_init__(self) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()

    def tokenizer(self) -> Any:
        # A `</s>` written in a user's text is only text.
        return AutoTokenizer.from_pretrained(self.folder, split_special_tokens=True)

    def model(self, auto_class: Any, **changes: Any) -> Any:
        """`changes` are made to its configuration."""
        if is_onnx(self.folder):
            return OnnxModel(self.folder)
        try:
            model, report = auto_class.from_pretrained(
                self.folder,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **changes,
            )
        except ValueError as error:
            cause = f"Transformers cannot fit this model to the task: {str(error).splitlines()[0]}"
            raise InputError(cause, fix="choose another model") from error
        misshapen = (name for name, *_ in report["mismatched_keys"])
        self._require_weights(model, sorted({*report["missing_keys"], *misshapen}))
        if self.hardware.device.type == "cpu":
            speed_up(model)
        model.register_forward_hook(self._require_finite)
        return model.to(self.hardware.device).eval()

    def model_with_new_head(self, auto_class: Any, outputs: int) -> Any:
        """A head that the model came with is for other labels, even if for as many."""
        model = self.model(auto_class, num_labels=outputs)
        for part in model.children():
            for layer in part.modules() if part is not model.base_model else ():
                if isinstance(layer, nn.Linear):
                    # BERT's 0.02 at its width. A narrow head that starts as small barely learns.
                    nn.init.normal_(layer.weight, std=0.02 * (768 / layer.in_features) ** 0.5)
                    if layer.bias is not None:
                        nn.init.zeros_(layer.bias)
        return model

    def encoder(self) -> Any:
        model = self.model(AutoModel)
        if not model.config.is_encoder_decoder:
            return model
        model.get_encoder().register_forward_hook(self._require_finite)
        return model.get_encoder()

    def _require_weights(self, model: Any, missing: list[str]) -> None:
        if self.mode != "as-is":
            missing = in_the_encoder(model, missing)
        if missing:
            cause = f"{len(missing)} of the model's weights are missing or misshapen"
            fix = "save the model again, with its head"
            raise InputError(f"{cause}, such as {missing[0]}", fix=fix)

    def _require_finite(self, model: Any, _given: Any, output: Any) -> None:
        """At every step of the job, since argmax would turn a NaN into a prediction."""
        for name in _OUTPUTS:
            values = output.get(name)
            if values is not None and values.numel() and not _has_finite_extremes(values):
                raise self._explained(model, f"its `{name}` are not finite")

    def _explained(self, model: Any, symptom: str) -> DanluError:
        precision = self.hardware.precision
        if precision == "fp16" and all(weight.isfinite().all() for weight in model.parameters()):
            fix = "set the task's `precision` to auto, bf16 or fp32"
            return PrecisionError(f"the model overflows in fp16: {symptom}", fix=fix)
        if self.mode == "fine-tune":
            cause = f"fine-tuning has diverged, or the model was broken: {symptom}"
            return DivergedError(cause, fix="lower the task's `learning_rate`")
        fix = "choose another model, or train it again at a lower rate"
        return DivergedError(f"the model is broken: {symptom}, even in {precision}", fix=fix)


def name_labels(model: Any, labels: list[str]) -> None:
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: number for number, label in enumerate(labels)}


def _has_finite_extremes(values: torch.Tensor) -> bool:
    """The extremes show a NaN or an infinity, and need no copy of a large tensor."""
    return bool(torch.stack(values.detach().aminmax()).isfinite().all())
