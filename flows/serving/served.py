"""The recipes that are served. A run's environment says which; its parameters never do."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from danlu.errors import InputError
from danlu.recipe import Recipe, load_recipe
from danlu.recipe.base import require_distinct

VARIABLE = "DANLU_SERVED"  # JSON: each recipe's path, and the overrides that it always gets


@dataclass(frozen=True)
class ServedRecipe:
    path: str
    overrides: tuple[str, ...]  # those of the command line, which may change any key
    recipe: Recipe

    @classmethod
    def read(cls, path: str, overrides: Sequence[str]) -> Self:
        return cls(path, tuple(overrides), load_recipe(path, overrides))

    def read_again(self) -> Self:
        return self.read(self.path, self.overrides)

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps({self.path: self.overrides})}


def read_recipes(paths: Sequence[Path], overrides: Sequence[str]) -> list[ServedRecipe]:
    files = dict.fromkeys(str(path.expanduser().absolute()) for path in paths)
    recipes = [ServedRecipe.read(file, overrides) for file in files]
    try:
        require_distinct((each.recipe.name for each in recipes), "recipes")
    except ValueError as error:
        raise InputError(str(error), fix="change the `name` of one") from None
    return recipes


def base_overrides(path: str, environment: Mapping[str, str] = os.environ) -> list[str]:
    """Returns what `danlu serve --set` gave a recipe. One that is not served is refused unread."""
    served = json.loads(environment.get(VARIABLE) or "{}")
    if path not in served:
        fix = "leave the `recipe` parameter alone; `danlu serve RECIPE` serves another"
        raise InputError("this deployment does not serve that recipe", path, fix)
    return list(served[path])
