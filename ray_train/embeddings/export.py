"""An encoder as a sentence-transformers pipeline of stock modules: loading runs no code of ours.

To that end a calibration is rewritten as plain dense layers.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from danlu.formats import pipeline as stock
from danlu.formats.model import AnyPooling
from danlu.formats.pipeline import MODULE_WEIGHTS, Module, numbered, read_pipeline
from danlu.io.store import Store
from ray_train.embeddings.calibration import Glow, Whitening
from ray_train.embeddings.encoder import AVERAGED_STATES, Encoder, Weights

_RELU, _IDENTITY = "torch.nn.modules.activation.ReLU", "torch.nn.modules.linear.Identity"

_Step = tuple[Module, Weights]


class DenseLayer(NamedTuple):
    weight: Tensor
    bias: Tensor
    relu: bool

    @classmethod
    def of(cls, image: Tensor, relu: bool = False) -> Self:
        """The affine map that takes `_basis` to this image."""
        bias = image[-1]
        return cls((image[:-1] - bias).T.float().contiguous(), bias.float(), relu)


def write_modules(
    folder: Path, encoder: Encoder, pooling: AnyPooling, layers: Iterable[DenseLayer]
) -> int:
    """Into a copy of the encoder's folder. Returns how many modules come before the `layers`."""
    store, own = Store(str(folder)), encoder.pipeline
    first = [*(_own_steps(folder, own) if pooling == "own" else _pooling_steps(encoder, pooling))]
    steps = [*first, *map(_dense, layers)]
    for path in own.modules:
        store.remove(path)
    modules = numbered(module for module, _ in steps)
    similarity = own.similarity if pooling == "own" and len(steps) == len(first) else "cosine"
    replace(
        own,
        modules=modules,
        max_length=encoder.max_length,
        similarity=similarity,
        truncate_dim=None,
    ).write(store)
    for path, (_, weights) in zip(modules, steps, strict=True):
        if weights:
            save_file(weights, folder / path / MODULE_WEIGHTS)
    mixes_layers = isinstance(first[0][0], stock.WeightedLayerPooling)
    overrides = {"output_hidden_states": mixes_layers, "dtype": "float32"}
    store.write_json("config.json", store.read_json("config.json") | overrides)
    return len(first)


def read_dense_layers(folder: Path, skipped: int) -> Iterator[DenseLayer]:
    for path, module in [*read_pipeline(Store(str(folder))).modules.items()][skipped:]:
        if isinstance(module, stock.Dense):
            weights = load_file(folder / path / MODULE_WEIGHTS)
            relu = module.activation_function == _RELU
            yield DenseLayer(weights["linear.weight"], weights["linear.bias"], relu)


def _own_steps(folder: Path, pipeline: stock.Pipeline) -> Iterator[_Step]:
    for path, module in pipeline.modules.items():
        yield module, load_file(folder / path / MODULE_WEIGHTS) if module.has_weights else {}
    # sentence-transformers truncates last of all, but a calibration must come after that.
    kept, whole = pipeline.dimensions, replace(pipeline, truncate_dim=None).dimensions
    if kept < whole:
        yield _dense(DenseLayer(torch.eye(kept, whole), torch.zeros(kept), relu=False))


def _pooling_steps(encoder: Encoder, pooling: AnyPooling) -> Iterator[_Step]:
    config = encoder.model.config
    width, layers = config.hidden_size, config.num_hidden_layers
    if len(states := AVERAGED_STATES.get(pooling, ())) > 1:
        weights = torch.zeros(layers + 1)
        weights[list(states)] = 1
        mixing = stock.WeightedLayerPooling(
            word_embedding_dimension=width, layer_start=0, num_hidden_layers=layers
        )
        yield mixing, {"layer_weights": weights}
    mode: stock.Mode = "cls" if pooling == "cls" else "mean"
    yield stock.Pooling(word_embedding_dimension=width, pooling_mode=(mode,)), {}


def _dense(layer: DenseLayer) -> _Step:
    module = stock.Dense(
        in_features=layer.weight.shape[1],
        out_features=layer.weight.shape[0],
        activation_function=_RELU if layer.relu else _IDENTITY,
    )
    return module, {"linear.weight": layer.weight, "linear.bias": layer.bias}


def dense_layers(calibration: Glow | Whitening, dimensions: int) -> Iterator[DenseLayer]:
    exact = deepcopy(calibration).double()
    if isinstance(exact, Glow):
        yield from _flow_layers(exact, dimensions)
    else:
        yield DenseLayer.of(exact(_basis(dimensions)))


def run_layers(layers: Iterable[DenseLayer], x: Tensor) -> Tensor:
    for layer in layers:
        x = torch.nn.functional.linear(x, layer.weight, layer.bias)
        x = x.relu() if layer.relu else x
    return x


def _flow_layers(flow: Glow, dimensions: int) -> Iterator[DenseLayer]:
    """A layer for each ReLU of the couplings; all that lies between two of them is affine.

    A chain has no skip connections, so x rides through each ReLU as relu(x) - relu(-x).
    """
    x = _basis(dimensions)
    for step in flow.steps:
        x = step.shuffle(x)
        hidden = x[:, : step.half_size]
        for layer in step.coupling.hidden:
            parts = [x, -x, layer(hidden)]
            yield DenseLayer.of(torch.cat(parts, 1), relu=True)
            widths = [part.shape[1] for part in parts]
            positive, negative, hidden = _basis(sum(widths)).split(widths, 1)
            x = positive - negative
        x = step.add(x, step.coupling.project(hidden))
    yield DenseLayer.of(x)


def _basis(size: int) -> Tensor:
    """The unit vectors, then the origin. An affine map is known by what it does to these."""
    return torch.eye(size + 1, size, dtype=torch.float64)
