"""A pretrained model: one imported from a hub or a folder, or a copy of one of the workspace's.

An import must find out whether a WordPiece tokenizer keeps case and accents: unless
tokenizer_config.json says otherwise Transformers drops both, whatever the vocabulary holds.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from danlu.formats.tokenizer import TOKENIZER
from danlu.io.store import Store
from danlu.kinds.model import Weights
from danlu.storage import Artifact

METRIC = "lower_case"  # of an import. Those of release 0.1 lack it

_SPECIAL = re.compile(r"\[.*\]|<.*>")
_TELLING_SHARE = 0.03  # less may be a few words that were added later
_OBEY_THEIR_FILE = ("PreTrainedTokenizerFast", "TokenizersBackend")


class Pretrained(Weights):
    model_type: str = ""
    parameters: int = 0

    made_of = "model", "pretrained"
    key_figure = "parameters", "{} parameters"


def casing_of(folder: Store) -> dict[str, bool]:
    """What `from_pretrained` must be told about a model's folder. Empty if it needs nothing."""
    config = _json_object(folder, "tokenizer_config.json")
    if "do_lower_case" in config or config.get("tokenizer_class") in _OBEY_THEIR_FILE:
        return {}
    if saved := _json_object(folder, "tokenizer.json"):
        normalizer = saved.get("normalizer") or {}
        if normalizer.get("lowercase") is False:
            return {"do_lower_case": False}
        return {"strip_accents": False} if normalizer.get("strip_accents") is False else {}
    if not folder.exists("vocab.txt"):
        return {}
    return _needs_of(folder.read("vocab.txt").decode(errors="replace").split())


def is_miscased(imported: Artifact) -> bool:
    """Whether release 0.1 gave an import a tokenizer that cannot reach much of its vocabulary."""
    sources = [file.name for file in imported.manifest.sources.get("model", [])]
    if METRIC in imported.metrics or imported.manifest.inputs or "tokenizer_config.json" in sources:
        return False
    saved = _json_object(imported.store, TOKENIZER)
    normalizer = saved.get("normalizer") or {}
    needs = _needs_of(saved["model"]["vocab"]) if normalizer.get("lowercase") else {}
    return "do_lower_case" in needs or (bool(needs) and normalizer["strip_accents"] is not False)


def _needs_of(vocabulary: Iterable[str]) -> dict[str, bool]:
    tokens = [t for t in vocabulary if t.lower() != t.upper() and not _SPECIAL.fullmatch(t)]
    if sum(token != token.lower() for token in tokens) > _TELLING_SHARE * len(tokens):
        return {"do_lower_case": False}
    accented = sum(not unicodedata.is_normalized("NFD", token) for token in tokens)
    return {"strip_accents": False} if accented > _TELLING_SHARE * len(tokens) else {}


def _json_object(folder: Store, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(folder.read(name)))
    except (FileNotFoundError, ValueError, TypeError):  # the import says what is wrong with it
        return {}
