"""The architectures that Danlu trains, by their model type in Transformers.

Only `layers` and `weights` import PyTorch, so a plan can size and cost a model without it.
"""

import json
import re
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from danlu.errors import InputError
from danlu.formats.model import WEIGHTS
from danlu.io.store import Store
from ray_train.architectures.bart import Bart
from ray_train.architectures.base import Architecture
from ray_train.architectures.bert import Bert, DistilBert, MPNet, Roberta, XlmRoberta
from ray_train.architectures.shape import Shape

ARCHITECTURES: dict[str, type[Architecture]] = {
    each.model_type: each for each in (Bert, DistilBert, Roberta, XlmRoberta, MPNet, Bart)
}

# How the tensors of a masked-LM head begin, or those of a decoder. A config's `architectures`
# cannot tell: many an embedder calls itself a masked LM, and was saved without that head.
_MASK_HEADS = re.compile(
    r"(cls\.predictions\.transform|(lm_head|(generator_)?predictions)\.dense|vocab_transform)\."
    r"|decoder\.bias|(model\.)?decoder\.(layers|block)\."
)
_SAMPLES, _ROWS_A_SAMPLE = 16, 64


def architecture_of(shape: Shape) -> Architecture:
    return ARCHITECTURES[shape.model_type](shape)


def architecture_to_continue(model_type: str, place: str) -> type[Architecture]:
    """The architecture of a published model. `place` is where the user named that model."""
    if model_type not in ARCHITECTURES:
        fix = f"choose a model of type {', '.join(ARCHITECTURES)}"
        raise InputError(f"a model of type `{model_type}` cannot be continued", place, fix)
    return ARCHITECTURES[model_type]


def usable_positions(config: Mapping[str, Any]) -> int:
    """The longest sequence that a model reads. Other types are taken to count as RoBERTa does."""
    return ARCHITECTURES.get(config["model_type"], Roberta).usable_positions(config)


def has_mask_head(artifact: Store) -> bool:
    """Whether a model of any type has a pretraining head, by the header of its weights file."""
    with artifact.open_sparsely(WEIGHTS) as weights:
        return any(map(_MASK_HEADS.match, _header(weights)))


def word_spread(artifact: Store) -> float:
    """The root mean square of a model's word embeddings, to two digits, from a sample of rows."""
    with artifact.open_sparsely(WEIGHTS) as weights:
        header = _header(weights)
        entry = next(header[name] for name in header if name.endswith("word_embeddings.weight"))
        (start, stop), rows, body = entry["data_offsets"], entry["shape"][0], weights.tell()
        size, data = (stop - start) // rows, b""
        for row in range(0, rows, -(-rows // _SAMPLES)):
            weights.seek(body + start + row * size)
            data += weights.read(min(_ROWS_A_SAMPLE, rows - row) * size)
    if entry["dtype"] == "BF16":  # the upper half of a float32, which NumPy lacks
        values = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    else:
        values = np.frombuffer(data, f"<f{int(entry['dtype'][1:]) // 8}")
    return float(f"{np.sqrt(np.square(values, dtype=float).mean()):.2g}")


def _header(weights: IO[bytes]) -> dict[str, Any]:
    return dict(json.loads(weights.read(int.from_bytes(weights.read(8), "little"))))
