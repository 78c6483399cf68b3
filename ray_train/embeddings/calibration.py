"""Calibrations: invertible maps that spread sentence vectors evenly, fitted without labels.

BERT-flow (Li et al., 2020) is a Glow that maps the vectors to a standard Gaussian. Whitening
(Su et al., 2021) is the linear map that gives them zero mean and unit covariance.
"""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from danlu.formats.model import CALIBRATION, Description
from danlu.recipe.embeddings import Flow

_BATCH_SIZE = 64  # the paper's 32 pairs
_LOG_SCALE_FACTOR = 3  # Glow's: it makes scales learn faster than shifts
# A dimension with less than this share of the usual spread is constant, as three of MiniLM's are.
# Standardising it would magnify each update of its shift until the flow overflowed.
_DEAD_SHARE = 1e-2


# As a share of the mean variance. A final LayerNorm leaves one direction with rounding error only.
_VARIANCE_FLOOR = 1e-4


class ActNorm(nn.Module):
    """A shift and a scale for each dimension, which standardise the first training batch."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(size))
        self.log_scale = nn.Parameter(torch.zeros(size))
        self._initialised = False

    @property
    def scale(self) -> Tensor:
        return (_LOG_SCALE_FACTOR * self.log_scale).exp()

    def forward(self, x: Tensor) -> Tensor:
        if self.training and not self._initialised:
            self.shift.data = -x.detach().mean(0)
            spread = x.detach().std(0, correction=0)
            usual = spread.median()
            spread = spread.where(spread > _DEAD_SHARE * usual, usual)
            self.log_scale.data = -(spread + 1e-6).log() / _LOG_SCALE_FACTOR
            self._initialised = True
        return (x + self.shift) * self.scale

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.scale - self.shift


class Coupling(nn.Module):
    """The network whose output is added to one half, given the other. It starts at zero."""

    def __init__(self, given: int, changed: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(_hidden_layer(size, width) for size in (given, width))
        self.output = nn.Linear(width, changed)
        self.log_scale = nn.Parameter(torch.zeros(changed))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu()
        return self.project(x)

    def project(self, hidden: Tensor) -> Tensor:
        return self.output(hidden) * (_LOG_SCALE_FACTOR * self.log_scale).exp()


def _hidden_layer(given: int, width: int) -> nn.Module:
    linear = nn.Linear(given, width, bias=False)
    nn.init.normal_(linear.weight, std=0.05)
    return nn.Sequential(linear, ActNorm(width))


class Step(nn.Module):
    """Normalises the leading `size` dimensions, reverses them, and shifts one half by the other.

    Any further dimensions were set aside by an earlier level, and pass through.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.size, self.half_size = size, size // 2
        self.norm = ActNorm(size)
        self.coupling = Coupling(self.half_size, size - self.half_size, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.shuffle(x)
        return self.add(x, self.coupling(x[:, : self.half_size]))

    def shuffle(self, x: Tensor) -> Tensor:
        return torch.cat([self.norm(x[:, : self.size]).flip(1), x[:, self.size :]], 1)

    def add(self, x: Tensor, shift: Tensor) -> Tensor:
        return x + nn.functional.pad(shift, (self.half_size, x.shape[1] - self.size))

    def inverse(self, y: Tensor) -> Tensor:
        y = self.add(y, -self.coupling(y[:, : self.half_size]))
        return torch.cat([self.norm.inverse(y[:, : self.size].flip(1)), y[:, self.size :]], 1)


class Glow(nn.Module):
    """BERT-flow's normalising flow."""

    def __init__(self, dimensions: int, shape: Flow) -> None:
        super().__init__()
        sizes = [dimensions >> level for level in range(shape.levels) for _ in range(shape.depth)]
        self.steps = [Step(size, shape.width) for size in sizes]
        self.chain = nn.Sequential(*self.steps)

    def forward(self, x: Tensor) -> Tensor:
        return self.chain(x)

    def inverse(self, z: Tensor) -> Tensor:
        for step in reversed(self.steps):
            z = step.inverse(z)
        return z

    def log_determinant(self) -> Tensor:
        """The same for every input, since reversals and additive couplings preserve volume."""
        return _LOG_SCALE_FACTOR * torch.cat([step.norm.log_scale for step in self.steps]).sum()

    def bits_per_dimension(self, x: Tensor) -> Tensor:
        log_prior = -0.5 * (self(x).square() + math.log(2 * math.pi)).sum(1).mean()
        return -(log_prior + self.log_determinant()) / (x.shape[1] * math.log(2))


def fit_flow(vectors: Tensor, settings: Flow, seed: int) -> Glow:
    """Maximises the vectors' likelihood. They are shuffled: file order costs 2 to 3 points."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        flow = Glow(vectors.shape[1], settings)
        epochs = [torch.randperm(len(vectors)) for _ in range(math.ceil(settings.epochs))]
    order = torch.cat(epochs)[: max(_BATCH_SIZE, round(settings.epochs * len(vectors)))]
    weights = [*flow.parameters()]
    optimizer = torch.optim.AdamW(weights, settings.learning_rate, eps=1e-6, fused=True)
    for batch in order.split(_BATCH_SIZE):
        optimizer.zero_grad()
        flow.bits_per_dimension(vectors[batch]).backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
    return flow.eval().requires_grad_(False)


class Whitening(nn.Module):
    mean: Tensor
    axes: Tensor  # the principal directions as columns, strongest first
    deviations: Tensor

    def __init__(self, dimensions: int, kept: int | None = None) -> None:
        super().__init__()
        kept = min(kept or dimensions, dimensions)
        self.register_buffer("mean", torch.zeros(dimensions))
        self.register_buffer("axes", torch.eye(dimensions, kept))
        self.register_buffer("deviations", torch.ones(kept))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.axes / self.deviations

    def inverse(self, z: Tensor) -> Tensor:
        """Exact unless dimensions were dropped; then it gives the part that was kept."""
        return (z * self.deviations) @ self.axes.T + self.mean


def fit_whitening(vectors: Tensor, kept: int | None = None) -> Whitening:
    whitening = Whitening(vectors.shape[1], kept)
    kept = len(whitening.deviations)
    variances, axes = torch.linalg.eigh(vectors.double().T.cov())
    floored = variances.clamp(min=_VARIANCE_FLOOR * variances.mean())
    whitening.mean.copy_(vectors.mean(0))
    whitening.axes.copy_(axes.flip(1)[:, :kept])
    whitening.deviations.copy_(floored.flip(0)[:kept].sqrt())
    return whitening


Calibrator = Glow | Whitening


def fit_calibrator(description: Description, vectors: Tensor, seed: int) -> Calibrator | None:
    """The one that an encoder's description asks for, if it asks for one."""
    if description.flow:
        return fit_flow(vectors, description.flow, seed)
    if description.calibration == "whitening":
        return fit_whitening(vectors, description.whitening_dimensions)
    return None


def load_calibrator(folder: Path, description: Description, dimensions: int) -> Calibrator | None:
    if description.calibration == "none":
        return None
    calibrator = (
        Glow(dimensions, description.flow)
        if description.flow
        else Whitening(dimensions, description.whitening_dimensions)
    )
    calibrator.load_state_dict(load_file(folder / CALIBRATION))
    return calibrator.eval().requires_grad_(False)
