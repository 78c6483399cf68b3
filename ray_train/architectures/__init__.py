"""The architectures that Danlu trains, by their model type in Transformers.

Only `layers` and `weights` import PyTorch, so a plan can size and cost our own without it.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np

from danlu.errors import InputError
from danlu.formats.model import WEIGHTS
from danlu.io.store import Store
from ray_train.architectures.bart import Bart
from ray_train.architectures.base import Architecture, UnlikeError
from ray_train.architectures.bert import Bert, DistilBert, MPNet, Roberta, XlmRoberta
from ray_train.architectures.modernbert import ModernBert
from ray_train.architectures.shape import Shape
from ray_train.architectures.stock import Stock

ARCHITECTURES: dict[str, type[Architecture]] = {
    each.model_type: each
    for each in (Bert, DistilBert, Roberta, XlmRoberta, MPNet, Bart, ModernBert)
}

# How the tensors of a masked-LM head begin, or those of a decoder. A config's `architectures`
# cannot tell: many an embedder calls itself a masked LM, and was saved without that head.
_MASK_HEADS = re.compile(
    r"(cls\.predictions\.transform|(lm_head|(generator_)?predictions)\.dense|vocab_transform)\."
    r"|lm_predictions\.|decoder\.bias|(model\.)?decoder\.(layers|block)\."
)
_WORDS = re.compile(r"((word|tok)_embeddings|embed_tokens|\bembeddings)\.weight$")
_SAMPLES, _ROWS_A_SAMPLE = 16, 64


def architecture_of(shape: Shape) -> Architecture:
    return Stock(shape) if shape.stock else ARCHITECTURES[shape.model_type](shape)


def shape_to_continue(config: Mapping[str, Any], place: str, tokens: int = 0) -> Shape:
    """For our own layers if they compute the same, or else for the model's stock class.

    `place` is where the user named the model, and `tokens` the size of its tokenizer now.
    """
    model_type, unlike = config["model_type"], ""
    if config.get("is_decoder"):
        unlike = "is_decoder"
    elif str(config.get("position_embedding_type")).startswith("relative_key"):
        unlike = "position_embedding_type"  # which Transformers has dropped, and would ignore
    else:
        try:
            if model_type in ARCHITECTURES:
                return ARCHITECTURES[model_type].read_shape(config, tokens)
        except UnlikeError as error:
            [unlike] = error.args
        if Stock.knows(model_type):
            with suppress(AttributeError):  # it is no plain stack of layers, as Perceiver is not
                return Stock.read_shape(config, tokens)
    whose = f" whose config has {unlike} = {config.get(unlike)}" if unlike else ""
    cause = f"a model of type `{model_type}`{whose} cannot be continued"
    raise InputError(cause, place, "choose a masked LM that Transformers knows, or a BART")


def usable_positions(config: Mapping[str, Any]) -> int:
    """The longest sequence that a model reads."""
    return ARCHITECTURES.get(config["model_type"], Stock).usable_positions(config)


def has_mask_head(artifact: Store) -> bool:
    """Whether a model of any type has a pretraining head, by the header of its weights file."""
    with artifact.open_sparsely(WEIGHTS) as weights:
        return any(map(_MASK_HEADS.match, _header(weights)))


def word_spread(artifact: Store) -> float:
    """The root mean square of a model's word embeddings, to two digits, from a sample of rows."""
    with artifact.open_sparsely(WEIGHTS) as weights:
        header = _header(weights)
        entry = next(header[name] for name in header if _WORDS.search(name))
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
