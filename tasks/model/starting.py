"""Whether a method can continue the model of `init_from`, known before anything is built."""

import json
from contextlib import suppress
from pathlib import Path

from danlu.errors import DanluError, InputError
from danlu.formats.model import CONFIG
from danlu.recipe import Recipe
from danlu.recipe.pretrain import Pretrain
from danlu.workspace import Store, Workspace
from ray_train.hf.config import CLASSES, usable_positions
from ray_train.launcher import Json
from tasks.named_model import is_folder, is_ref, name_of

_HUB_SECONDS = 5


def require_suitable(given: Pretrain, config: Json) -> None:
    model_type, place = config["model_type"], "pretrain.init_from"
    if model_type not in CLASSES:
        fix = f"choose a model of type {', '.join(CLASSES)}"
        raise InputError(f"a model of type `{model_type}` cannot be continued", place, fix)
    if given.has_decoder and model_type != "bart":
        raise InputError(
            f"{given.method} trains a decoder, and {given.init_from} has none",
            place,
            "start from a BART such as facebook/bart-base, or choose another pretrain.method",
        )
    if model_type == "bart" and not given.has_decoder:
        raise InputError(
            f"{given.method} trains an encoder, and {given.init_from} is an encoder-decoder",
            place,
            "set pretrain.method to bart or mass, or start from an encoder",
        )
    if (length := given.sequence_length or 0) > (most := usable_positions(config)):
        raise InputError(
            f"the model of `init_from` has positions for {most} tokens, not {length}",
            "pretrain.sequence_length",
            f"lower it to {most}",
        )


def find_starting_config(recipe: Recipe, workspace: Workspace) -> Json | None:
    """None if it cannot be had at once. Importing the model then says what is wrong."""
    if (model := recipe.pretrain.init_from) is None:
        return None
    with suppress(DanluError, OSError, ValueError, TypeError):
        config = dict(json.loads(_read_config(model, recipe.name, workspace)))
        config.setdefault("model_type", "bert")  # the first BERTs predate the key
        usable_positions(config)
        return config
    return None


def _read_config(model: str, name: str, workspace: Workspace) -> bytes:
    if model == "champion" or is_ref(model):
        return workspace.get(model if is_ref(model) else f"model/{name}@champion").store.read(
            CONFIG
        )
    if is_folder(model):
        return Store(model).read("config.json")
    with suppress(DanluError):
        imported = workspace.get(f"pretrained/{name_of(model)}@latest")
        if imported.manifest.settings.get("hub") == model:
            return imported.store.read(CONFIG)
    return _from_hub(model)


def _from_hub(model: str) -> bytes:
    """From its cache, or by one short try where the hub's own client would wait and try again."""
    from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers

    with suppress(Exception):  # the HTTP client's errors share no base with OSError
        if isinstance(cached := try_to_load_from_cache(model, "config.json"), str):
            return Path(cached).read_bytes()
        url, headers = hf_hub_url(model, "config.json"), build_hf_headers()
        response = get_session().get(url, headers=headers, timeout=_HUB_SECONDS)
        return bytes(response.raise_for_status().content)
    return b""
