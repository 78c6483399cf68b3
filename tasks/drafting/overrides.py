"""The keys that `init --set` gives to sources and tasks, which are then not guessed."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from danlu.errors import InputError, suggest
from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.overrides import parse_override
from danlu.recipe.sources import Source


class Overrides:
    """`NAME.KEY` is for one source or task. `KEY` is for every source, or else every task."""

    def __init__(self, overrides: Iterable[str]) -> None:
        self._given = dict(map(parse_override, overrides))
        self._unused, self._known = set(self._given), set[str]()

    def for_source(self, name: str) -> dict[str, Any]:
        return self._take(name, Source.model_fields, ())

    def for_task(self, name: str, keys: Collection[str]) -> dict[str, Any]:
        return self._take(name, keys, Source.model_fields)

    def _take(
        self, name: str, keys: Collection[str], only_named: Collection[str]
    ) -> dict[str, Any]:
        own = [key for key in keys if key not in ("name", "path", "kind")]
        spellings = {key: key for key in own if key not in only_named}
        spellings |= {f"{name}.{key}": key for key in own}
        self._known |= spellings.keys()
        self._unused -= spellings.keys()
        return {key: self._given[spelt] for spelt, key in spellings.items() if spelt in self._given}

    def require_all_used(self) -> None:
        for key in sorted(self._unused):
            fix = suggest(key, self._known)
            fix = (
                fix if fix.endswith("?") else "write NAME.KEY=VALUE, or edit the recipe afterwards"
            )
            raise InputError(f"no source or task has the key `{key}`", f"--set {key}", fix)


def recipe_of(source: dict[str, Any], **sections: Any) -> Recipe:
    """Validates a draft's keys. A path among them starts where the command was given."""
    draft = {"name": "draft", "corpus": {"sources": [source]}, **sections}
    return parse_recipe(draft, Path.cwd(), "--set")


def settled_by_override(error: InputError, name: str) -> InputError:
    """There is no recipe yet in which to set the key that an error names."""
    hint = f" (for `init`: --set {name}.KEY=VALUE)" if "`" in error.fix else ""
    return InputError(error.cause, error.place, error.fix + hint)
