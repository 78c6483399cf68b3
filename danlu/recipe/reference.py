"""Writes the reference page, docs/recipe.md, from the recipe's own model."""

import json
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from danlu.recipe.recipe import Recipe

_INTRODUCTION = """\
# The recipe

One YAML file is all the configuration. Only `name` and one source are required:

```yaml
name: news
corpus:
  sources:
    - {name: wire, path: reuters/*.jsonl.gz}
```

- `danlu init PATH…` writes a commented recipe for your files. [`recipes/`](../recipes) has more.
- Relative paths start at the recipe's folder, in `--set` too. A path may be a URL.
- `--set a.b=value` changes a key for one run. The value is YAML, and an item of a list is picked by
  its index or its name: `--set corpus.sources.wire.weight=2`.
- Counts and sizes may be written `1e6`, `500K`, `2B` or `20GB`; all are powers of ten.
- An unknown or repeated key is an error. A recipe is limited to 1 MB and 100,000 values.
- Secrets do not belong here. S3 credentials come from the usual AWS variables and files.

A key with no default shown is optional, or chosen to suit the data as its entry says. This page is
written by `make docs` from the model that validates recipes.
"""
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false", date: "date"}


def reference_page() -> str:
    return "\n".join([_INTRODUCTION, *_Page().section(Recipe, "")])


class _Page:
    """Writes each thing once: some sections have two places, and kinds of task share most keys."""

    def __init__(self) -> None:
        self._keys: dict[type[BaseModel], str] = {}
        self._task_rows: set[str] = set()

    def section(self, model: type[BaseModel], key: str) -> Iterator[str]:
        fields = model.model_fields
        kind = get_args(fields["kind"].annotation)[0] if "kind" in fields else None
        yield f"## `{key}`{f' of kind `{kind}`' if kind else ''}\n" if key else "## Top level\n"
        if self._keys.setdefault(model, key) != key:
            yield f"As `{self._keys[model]}`.\n"
            return
        if key and model.__doc__:
            yield " ".join(model.__doc__.split()) + "\n"
        rows = {name: _row(name, field) for name, field in fields.items()}
        shared = [name for name, row in rows.items() if kind and row in self._task_rows]
        self._task_rows.update(rows.values() if kind else ())
        yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
        yield from (row for name, row in rows.items() if name not in shared)
        yield f"\nAlso, as above: `{'`, `'.join(shared)}`.\n" if shared else ""
        for name, field in fields.items():
            inner_key = f"{key}.{name}{'[]' if get_origin(field.annotation) is list else ''}"
            for inner in _sections_in(field.annotation):
                yield from self.section(inner, inner_key.lstrip("."))


def _row(name: str, field: FieldInfo) -> str:
    value = " or ".join(dict.fromkeys(_values(field.annotation)))
    described = field.description or next((s.__doc__ for s in _sections_in(field.annotation)), "")
    meaning = " ".join((described or "").split()).replace("|", "\\|")
    return f"| `{name}` | {value} | {_default(field)} | {meaning} |"


def _values(annotation: Any) -> Iterator[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield ", ".join(f"`{str(choice).lower()}`" for choice in arguments)
    elif origin in (list, dict):
        yield "list" if origin is list else "mapping"
    elif origin is Annotated:
        yield from _values(arguments[0])
    elif arguments:
        yield from (value for argument in arguments for value in _values(argument))
    elif annotation is not type(None):
        yield _TYPE_NAMES.get(annotation, "section")


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if (
        field.default_factory
        or field.default in (None, [], {})
        or isinstance(field.default, BaseModel)
    ):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


if __name__ == "__main__":
    print(reference_page(), end="")
