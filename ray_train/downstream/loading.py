"""A model and its tokenizer, as Transformers loads them."""

from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from danlu.errors import InputError
from ray_train.downstream.assignment import Assignment
from ray_train.downstream.cpu_layers import speed_up
from ray_train.downstream.overflow import require_finite_outputs


def load_tokenizer(assignment: Assignment) -> Any:
    # A `</s>` written in a user's text is only text.
    return AutoTokenizer.from_pretrained(assignment.model, split_special_tokens=True)


def load_model(assignment: Assignment, auto_class: Any, **changes: Any) -> Any:
    """In fp32, on the job's device. `changes` are made to its configuration."""
    try:
        model, report = auto_class.from_pretrained(
            assignment.model,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **changes,
        )
    except ValueError as error:
        cause = f"Transformers cannot fit this model to the task: {str(error).splitlines()[0]}"
        raise InputError(cause, fix="choose another model") from error
    missing = sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
    if assignment.settings.get("mode") != "as-is":  # a new head is expected, and a new pooler
        encoder = {id(weight) for weight in model.base_model.parameters()}
        inside = {name for name, weight in model.named_parameters() if id(weight) in encoder}
        missing = [name for name in missing if name in inside and "pooler" not in name]
    if missing:
        cause = (
            f"{len(missing)} of the model's weights are missing or misshapen, such as {missing[0]}"
        )
        raise InputError(cause, fix="save the model again, with its head")
    if assignment.hardware.device.type == "cpu":
        speed_up(model)
    _watch(model, assignment)
    return model.to(assignment.hardware.device).eval()


def load_with_new_head(assignment: Assignment, auto_class: Any, outputs: int) -> Any:
    """A head that the model came with is for other labels, even if for as many."""
    model = load_model(assignment, auto_class, num_labels=outputs)
    for part in model.children():
        for layer in part.modules() if part is not model.base_model else ():
            if isinstance(layer, nn.Linear):
                # BERT's 0.02 at its width. A narrow head that starts as small barely learns.
                nn.init.normal_(layer.weight, std=0.02 * (768 / layer.in_features) ** 0.5)
                nn.init.zeros_(layer.bias)
    return model


def load_encoder(assignment: Assignment) -> Any:
    model = load_model(assignment, AutoModel)
    if not model.config.is_encoder_decoder:
        return model
    _watch(model.get_encoder(), assignment)
    return model.get_encoder()


def _watch(model: Any, assignment: Assignment) -> None:
    is_fine_tuned = assignment.settings.get("mode") == "fine-tune"
    require_finite_outputs(model, assignment.hardware.precision, is_fine_tuned)
