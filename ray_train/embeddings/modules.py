"""Runs sentence-transformers' stock modules, from a model's hidden states to a vector."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from danlu.formats.pipeline import (
    MODULE_WEIGHTS,
    Dense,
    LayerNorm,
    Mode,
    Module,
    Normalize,
    Pipeline,
    Pooling,
    WeightedLayerPooling,
)

Weights = dict[str, Tensor]


class Modules:
    def __init__(self, pipeline: Pipeline, folder: Path, device: torch.device) -> None:
        self._kept = pipeline.truncate_dim
        self._steps = [
            (module, _load(folder / path, device) if module.has_weights else {})
            for path, module in pipeline.modules.items()
        ]

    def __call__(self, states: Sequence[Tensor], mask: Tensor, prompt_tokens: int) -> Tensor:
        """`states` are those of every layer, padded on the right."""
        x = states[-1]
        for module, weights in self._steps:
            if isinstance(module, WeightedLayerPooling):
                shares = weights["layer_weights"] / weights["layer_weights"].sum()
                x = torch.einsum(
                    "l,lbtw->btw", shares, torch.stack([*states[module.layer_start :]])
                )
            elif isinstance(module, Pooling):
                pooled = mask.clone()
                pooled[:, : 0 if module.include_prompt else prompt_tokens] = 0
                x = torch.cat([pool_tokens(x, pooled, mode) for mode in module.pooling_mode], 1)
            else:
                x = _transform(x, module, weights)
        return x[:, : self._kept]


def pool_tokens(tokens: Tensor, mask: Tensor, mode: Mode) -> Tensor:
    rows, places = torch.arange(len(mask)), torch.arange(1, mask.shape[1] + 1).to(mask) * mask
    if mode == "cls":
        return tokens[rows, mask.argmax(1)]
    if mode == "lasttoken":
        return tokens[rows, places.argmax(1)]
    if mode == "max":
        return tokens.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    weights = places if mode == "weightedmean" else mask
    total = weights.sum(1, keepdim=True)
    divisor = total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    return (tokens * weights[..., None]).sum(1) / divisor


def _transform(x: Tensor, module: Module, weights: Weights) -> Tensor:
    if isinstance(module, Dense):
        activation = getattr(torch.nn, module.activation_function.rpartition(".")[2])()
        bias = weights["linear.bias"] if module.bias else None
        y: Tensor = activation(F.linear(x, weights["linear.weight"], bias))
        if not module.use_residual:
            return y
        return y + (x if x.shape == y.shape else F.linear(x, weights["residual.weight"]))
    if isinstance(module, LayerNorm):
        return F.layer_norm(x, [module.dimension], weights["norm.weight"], weights["norm.bias"])
    return F.normalize(x) if isinstance(module, Normalize) else x  # dropout is for training


def _load(folder: Path, device: torch.device) -> Weights:
    stored = load_file(folder / MODULE_WEIGHTS)
    return {name: tensor.to(device, torch.float32) for name, tensor in stored.items()}
