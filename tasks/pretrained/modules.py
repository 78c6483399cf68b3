"""Imports the sentence-transformers pipeline that a model came with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from danlu.errors import InputError
from danlu.formats.pipeline import MODULE_WEIGHTS, Pipeline, WeightedLayerPooling, numbered
from danlu.workspace import Store
from ray_train.embeddings.modules import Modules
from tasks.pretrained.origins import Origin, weights_among
from tasks.pretrained.weights import convert_weights


def import_modules(
    given: Pipeline, source: Path, target: Path, config: Any, max_length: int, origin: Origin
) -> Pipeline:
    """`max_length` is written down, since the tokenizer's own limit changes in training."""
    modules = {
        path: module
        for path, module in given.modules.items()
        # Unless the config asks for the layers' states, sentence-transformers skips this one.
        if config.output_hidden_states or not isinstance(module, WeightedLayerPooling)
    }
    pipeline = replace(given, modules=numbered(modules.values()), max_length=max_length)
    pipeline.write(Store(str(target)))
    for (old, module), new in zip(modules.items(), pipeline.modules, strict=True):
        if module.has_weights:
            names = weights_among(Store(str(source)).names(old))
            files = [source / old / name for name in names]
            convert_weights(files, target / new / MODULE_WEIGHTS, origin)
    _try_out(pipeline, target, config, origin)
    return pipeline


def _try_out(pipeline: Pipeline, folder: Path, config: Any, origin: Origin) -> None:
    states = [torch.ones(1, 2, config.hidden_size)] * (config.num_hidden_layers + 1)
    try:
        vector = Modules(pipeline, folder, torch.device("cpu"))(states, torch.ones(1, 2).long(), 0)
    except (KeyError, RuntimeError) as error:
        cause = f"the weights of the model's modules ({pipeline}) are missing or misshapen: {error}"
        raise InputError(cause, origin.place, "download or save the model again") from error
    if vector.shape[1] != pipeline.dimensions or not vector.isfinite().all():
        cause = f"the model's modules ({pipeline}) give no {pipeline.dimensions} finite numbers"
        raise InputError(cause, origin.place, "download or save the model again")
