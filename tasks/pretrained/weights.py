"""Rewrites a published model's weights as one safetensors file, running none of a pickle's code."""

from pathlib import Path

import safetensors.torch
import torch

from danlu.errors import InputError
from tasks.pretrained.origins import Origin


def convert_weights(files: list[Path], target: Path, origin: Origin) -> int:
    """Returns the number of parameters, counting tied ones once."""
    tensors: dict[str, torch.Tensor] = {}
    for file in files:
        try:
            if file.suffix == ".safetensors":
                tensors |= safetensors.torch.load_file(file)
            elif file.suffix == ".bin":
                loaded = torch.load(file, map_location="cpu", weights_only=True)
                tensors |= {name: tensor.contiguous() for name, tensor in loaded.items()}
        except Exception as error:  # pickle, zip and safetensors each have their own
            cause = f"{file.name} is damaged, or holds more than tensors ({type(error).__name__})"
            raise InputError(cause, origin.place, "download or save the model again") from error
    distinct = {t.data_ptr(): t.numel() for t in tensors.values() if t.is_floating_point()}
    copies = {name: tensor.clone() for name, tensor in tensors.items()}
    safetensors.torch.save_file(copies, target, {"format": "pt"})
    return sum(distinct.values())
