"""What can be known of the model of `init_from` before it is imported, if it can be had at once.

If it cannot, importing the model says what is wrong.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from danlu.errors import DanluError
from danlu.formats.model import FOLDER
from danlu.formats.pipeline import INDEX
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.workspace import Workspace
from ray_train.architectures import usable_positions
from tasks.core.models import hub_model, hub_parts, is_folder, is_ref, name_of

_HUB_SECONDS = 5


def suited_to_its_start(recipe: Recipe, workspace: Workspace) -> Recipe:
    """With the method that follows `init_from`."""
    if not recipe.pretrain.follows_its_start:
        return recipe
    model_type = (find_starting_config(recipe, workspace) or {}).get("model_type", "")
    suited = recipe.pretrain.continuing(model_type, starts_from_embedder(recipe, workspace))
    return recipe.model_copy(update={"pretrain": suited})


def starts_from_embedder(recipe: Recipe, workspace: Workspace) -> bool:
    with suppress(DanluError, OSError):
        return bool(recipe.pretrain.init_from) and b"Pooling" in _read(INDEX, recipe, workspace)
    return False


def find_starting_config(recipe: Recipe, workspace: Workspace) -> Mapping[str, Any] | None:
    if recipe.pretrain.init_from is None:
        return None
    with suppress(DanluError, OSError, ValueError, TypeError):
        config = dict(json.loads(_read("config.json", recipe, workspace)))
        config.setdefault("model_type", "bert")  # the first BERTs predate the key
        usable_positions(config)
        return config
    return None


def _read(file: str, recipe: Recipe, workspace: Workspace) -> bytes:
    model = str(recipe.pretrain.init_from)
    if model == "champion" or is_ref(model):
        ref = model if is_ref(model) else f"model/{recipe.name}@champion"
        return workspace.get(ref).store.read(f"{FOLDER}/{file}")
    if is_folder(model):
        return Store(model).read(file)
    with suppress(DanluError):
        imported = workspace.get(f"pretrained/{name_of(model)}@latest")
        is_whole = not imported.altered and (file != INDEX or "modules" in imported.metrics)
        if hub_model(imported) == model and is_whole:
            return imported.store.read(f"{FOLDER}/{file}")
    return _from_hub(model, file)


def _from_hub(model: str, file: str) -> bytes:
    """Reads the hub's cache, or makes one short try where its own client would keep trying."""
    from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers

    name, revision = hub_parts(model)
    with suppress(Exception):  # the HTTP client's errors share no base with OSError
        cached = try_to_load_from_cache(name, file, revision=revision)
        if cached:  # or it knows that there is none
            return Path(cached).read_bytes() if isinstance(cached, str) else b""
        url, headers = hf_hub_url(name, file, revision=revision), build_hf_headers()
        response = get_session().get(url, headers=headers, timeout=_HUB_SECONDS)
        return bytes(response.raise_for_status().content)
    return b""
