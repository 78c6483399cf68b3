"""Stops a job at the first output that is not finite: argmax would turn it into a prediction."""

from typing import Any

import torch

from danlu.errors import DanluError, DivergedError

_OUTPUTS = ("logits", "start_logits", "end_logits", "last_hidden_state")


class PrecisionError(DanluError):
    """The model's numbers are too large for fp16. They may fit in another precision."""


def require_finite_outputs(model: Any, precision: str, is_fine_tuned: bool) -> None:
    """From now on, in training, in prediction, and at each step of a search."""

    def check(_model: Any, _given: Any, output: Any) -> None:
        for name in _OUTPUTS:
            values = output.get(name)
            # The extremes show a NaN or an infinity, and need no copy of a large tensor.
            if values is not None and values.numel() and not _has_finite_extremes(values):
                raise _explained(model, name, precision, is_fine_tuned)

    model.register_forward_hook(check)


def _has_finite_extremes(values: torch.Tensor) -> bool:
    return bool(torch.stack(values.detach().aminmax()).isfinite().all())


def _explained(model: Any, output: str, precision: str, is_fine_tuned: bool) -> DanluError:
    symptom = f"its `{output}` are not finite"
    if precision == "fp16" and all(weight.isfinite().all() for weight in model.parameters()):
        fix = "set the task's `precision` to auto, bf16 or fp32"
        return PrecisionError(f"the model overflows in fp16: {symptom}", fix=fix)
    if is_fine_tuned:
        fix = "lower the task's `learning_rate`"
        return DivergedError(
            f"fine-tuning has diverged, or the model was broken: {symptom}", fix=fix
        )
    fix = "choose another model, or train it again at a lower rate"
    return DivergedError(f"the model is broken: {symptom}, even in {precision}", fix=fix)
