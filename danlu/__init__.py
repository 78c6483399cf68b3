"""Danlu's Python API: functions that run recipes, and the workspace that holds what they made."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from danlu.errors import DanluError, InputError
from danlu.version import __version__

if TYPE_CHECKING:
    from danlu.api import embed, evaluate, export, finetune, plan, predict, retrain, run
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
    "embed",
    "evaluate",
    "export",
    "finetune",
    "load_recipe",
    "plan",
    "predict",
    "retrain",
    "run",
]

_HOMES = {
    **dict.fromkeys(
        ["embed", "evaluate", "export", "finetune", "plan", "predict", "retrain", "run"],
        "danlu.api",
    ),
    **dict.fromkeys(["Recipe", "load_recipe"], "danlu.recipe"),
    **dict.fromkeys(["Artifact", "Workspace"], "danlu.workspace"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `danlu --help` pays for none of it.
    if name not in _HOMES:
        raise AttributeError(f"module 'danlu' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
