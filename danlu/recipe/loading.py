"""From a YAML file and `--set` overrides to a validated recipe."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from danlu.errors import InputError, suggest
from danlu.recipe.documents import parse_yaml, read_yaml
from danlu.recipe.recipe import Recipe


def load_recipe(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Recipe:
    """Reads a recipe. Each override is `a.b=value`, the value in YAML."""
    file = Path(path).expanduser().absolute()
    given = read_yaml(str(file), "recipe", as_spelt=True)
    if not isinstance(given, dict):
        raise InputError(
            "a recipe is a mapping with at least `name` and `corpus`",
            str(file),
            "`danlu init PATH` writes one for your files",
        )
    for override in overrides:
        apply_override(given, *parse_override(override))
    return parse_recipe(given, file.parent, origin=str(file))


def parse_recipe(given: Mapping[str, Any], folder: Path, origin: str = "the recipe") -> Recipe:
    """Validates a recipe whose relative paths start at `folder`."""
    try:
        return Recipe.model_validate(dict(given), context={"folder": folder.absolute()})
    except ValidationError as error:
        raise explain(error.errors(), given, origin, "docs/recipe.md") from None


def explain(problems: list[ErrorDetails], given: Any, origin: str, manual: str) -> InputError:
    """Turns pydantic's problems into one error, with the key that it is about."""
    # Of the branches of a union, the one that got furthest is the one that was meant.
    keys = [_key_of(problem, given) for problem in problems]
    key, problem = max(
        zip(keys, problems, strict=True),
        key=lambda pair: (
            pair[1]["type"] == "unknown_key",
            pair[0].startswith(keys[0]),
            len(pair[0]),
        ),
    )
    place, fix = f"{origin}: {key}" if key else origin, f"{manual} describes every key"
    if problem["type"] == "unknown_key":
        return InputError(problem["msg"], place, problem["ctx"]["fix"])
    if problem["type"] == "missing":
        return InputError(f"`{problem['loc'][-1]}` is required", place, fix)
    if problem["type"] == "value_error":
        return InputError(str(problem["ctx"]["error"]), place, fix)
    wanted = problem["msg"].replace("Input should", "it should")
    if problem["type"] == "model_type":
        wanted = "it should be a mapping of keys to values"
    shown = "the value" if "://" in str(problem["input"]) else f"`{problem['input']!s:.60}`"
    return InputError(f"{shown} will not do for `{key}`: {wanted}", place, fix)


def _key_of(problem: ErrorDetails, given: Any) -> str:
    """Spells a problem's dotted key, without the names that pydantic gives to union branches."""
    parts = []
    for part in problem["loc"]:
        if (isinstance(given, dict) and part in given) or (
            isinstance(given, list) and isinstance(part, int)
        ):
            parts.append(str(part))
            given = given[part]  # type: ignore[index]
    if problem["type"] == "missing":
        parts.append(str(problem["loc"][-1]))
    return ".".join(parts)


def parse_override(override: str) -> tuple[str, Any]:
    """Splits `a.b=value` into its key and its value, which is YAML."""
    key, equals, value = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"`{override}` is not an override", "--set", "write it as a.b=value")
    return key, parse_yaml(value, f"--set {key}", as_spelt=True)


def apply_override(recipe: dict[str, Any], key: str, value: Any) -> None:
    """Sets a dotted key. An item of a list is picked by its index or by its `name`."""
    *path, last = key.split(".")
    node: Any = recipe
    for part in path:
        slot = _slot(node, part, key)
        inner = node.get(slot) if isinstance(node, dict) else node[slot]
        if part == "filters" and isinstance(inner, str):  # shorthand for the section
            inner = {"preset": inner}
        # Copied, since a YAML alias shares one mapping between places.
        node[slot] = inner.copy() if isinstance(inner, dict | list) else {}
        node = node[slot]
    node[_slot(node, last, key)] = value


def _slot(node: dict[str, Any] | list[Any], part: str, key: str) -> str | int:
    if isinstance(node, dict):
        return part
    slots = {str(index): index for index in range(len(node))} | {
        str(item["name"]): index
        for index, item in enumerate(node)
        if isinstance(item, dict) and "name" in item
    }
    if part not in slots:
        raise InputError(f"the list has no item `{part}`", f"--set {key}", suggest(part, slots))
    return slots[part]
