"""Danlu's public Python API: recipes, and the workspace that holds what they made."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from danlu.errors import DanluError, InputError
from danlu.version import __version__

if TYPE_CHECKING:
    from danlu.recipe import Recipe, load_recipe
    from danlu.storage import Artifact
    from danlu.workspace import Workspace

__all__ = [
    "Artifact",
    "DanluError",
    "InputError",
    "Recipe",
    "Workspace",
    "__version__",
    "load_recipe",
]

_HOMES = {
    "Artifact": "danlu.workspace",
    "Workspace": "danlu.workspace",
    "Recipe": "danlu.recipe",
    "load_recipe": "danlu.recipe",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `danlu --help` pays for none of it.
    if name not in _HOMES:
        raise AttributeError(f"module 'danlu' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
