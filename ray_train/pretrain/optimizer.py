"""AdamW over flat buffers, its schedule, and the loss scale of fp16."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from danlu.recipe.methods import AdamW
from danlu.storage.records import Record
from ray_train.pretrain.job import Optimisation

_ALIGNMENT = 256  # elements: every tensor starts where vector units and tensor cores want it


def learning_rate(settings: Optimisation, step: int) -> float:
    """The rate of the update after `step` others: it rises, may stay level, and falls to zero."""
    rising = (step + 1) / max(1, settings.warmup_steps)
    decay_steps = min(settings.steps - settings.warmup_steps, settings.decay_share * settings.steps)
    falling = (settings.steps - step) / max(1, decay_steps)
    return settings.learning_rate * min(rising, falling, 1)


class FlatAdamW:
    """Moves a model's trained weights and gradients into one buffer each."""

    def __init__(self, model: nn.Module, settings: AdamW) -> None:
        self._settings = settings
        trained = [each for each in model.parameters() if each.requires_grad]
        matrices = [each for each in trained if each.ndim > 1]
        vectors = [each for each in trained if each.ndim == 1]  # these do not decay
        self._decayed = sum(map(_room, matrices))
        self.weights = matrices[0].new_zeros(self._decayed + sum(map(_room, vectors)))
        self.gradients = torch.zeros_like(self.weights)
        self.state = {
            "mean": torch.zeros_like(self.weights),
            "variance": torch.zeros_like(self.weights),
            "updates": self.weights.new_zeros(2),
        }
        self.places: dict[Tensor, slice] = {}
        self._own = [slice(0, self._decayed)]  # the matrices that AdamW updates
        start = 0
        for parameter in matrices + vectors:
            place = self.places[parameter] = slice(start, start + parameter.numel())
            parameter.data = self.weights[place].view_as(parameter).copy_(parameter.data)
            parameter.grad = self.gradients[place].view_as(parameter)
            start += _room(parameter)

    def gradient_norm(self) -> Tensor:
        # In two stages: one fp32 sum over a hundred million squares would lose the small ones.
        norms = torch.linalg.vector_norm(self.gradients.view(-1, _ALIGNMENT), dim=1)
        return torch.linalg.vector_norm(norms.double())

    def step(self, rate: float, gradient_divisor: float) -> None:
        settings, state = self._settings, self.state
        groups = [(self._own, settings.weight_decay), ([slice(self._decayed, None)], 0.0)]
        for (parts, decay), updates in zip(groups, state["updates"], strict=True):
            if not (parts := [part for part in parts if len(self.weights[part])]):
                continue
            buffers = (self.weights, self.gradients, state["mean"], state["variance"])
            weights, gradients, means, variances = ([b[part] for part in parts] for b in buffers)
            adamw(
                weights,
                gradients,
                means,
                variances,
                [],
                [updates, *(updates.clone() for _ in parts[1:])],
                fused=True,
                grad_scale=self.weights.new_full((), gradient_divisor),
                amsgrad=False,
                beta1=0.9,
                beta2=settings.adam_beta2,
                lr=rate,
                weight_decay=decay,
                eps=settings.adam_epsilon,
                maximize=False,
            )


def _room(parameter: Tensor) -> int:
    return parameter.numel() + -parameter.numel() % _ALIGNMENT


class LossScale(Record):
    """fp16's dynamic scale: halved by an overflow, doubled by a long run without one."""

    value: float
    clean_steps: int = 0

    @classmethod
    def for_update(cls, tokens: int) -> "LossScale":
        """The loss is a mean, so each target's gradient shrinks as the update grows."""
        return cls(value=2 ** tokens.bit_length())

    def after(self, overflow: bool) -> "LossScale":
        if overflow:
            return LossScale(value=max(1, self.value / 2))
        if self.clean_steps + 1 == 2000:
            return LossScale(value=self.value * 2)
        return LossScale(value=self.value, clean_steps=self.clean_steps + 1)
