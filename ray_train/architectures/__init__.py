"""Our models to and from Hugging Face folders. Only `verify` imports Transformers."""

import json
import re

from danlu.formats.model import WEIGHTS
from danlu.io.store import Store

# MERGED: Whether a checkpoint has a pretraining head. It needs no PyTorch.
# How the tensors of a masked-LM head begin, or those of a decoder. `architectures` cannot tell:
# many an embedder calls itself a masked LM, and was saved without that head.
_MASK_HEADS = re.compile(
    r"(cls\.predictions\.transform|(lm_head|(generator_)?predictions)\.dense|vocab_transform)\."
    r"|decoder\.bias|(model\.)?decoder\.(layers|block)\."
)


def has_mask_head(artifact: Store) -> bool:
    """By the names in the header of its safetensors file."""
    with artifact.open_sparsely(WEIGHTS) as weights:
        names = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
    return any(map(_MASK_HEADS.match, names))
