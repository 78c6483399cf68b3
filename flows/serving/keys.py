"""The keys of a recipe as a form sees them: their types, and which of them it may change.

A form may change numbers, switches and choices from a list. It may never give free text, which
could name a path, an address or a package. So a key added later is refused until it is shown safe.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from danlu.errors import InputError, suggest
from danlu.recipe import Recipe
from danlu.recipe.loading import parse_override

Schema = dict[str, Any]

_OPEN_SECTIONS = re.compile(
    r"seed|(tokenizer|pretrain|embeddings|evaluate|retrain|gates)\..+"
    r"|compute\.(workers|dask_workers)"
    r"|corpus\.(filters|dedup|holdout)(\..+)?"
    r"|corpus\.sources\.[^.]+\.(weight|max_documents|max_bytes|dedup|filters(\..+)?)"
)
MODEL_REF = r"(model|pretrained)/\w[\w.-]*(@\w+)?"
_HARMLESS_TEXT = {
    "pretrain.init_from": rf"champion|{MODEL_REF}",
    "pretrain.checkpoint_every": r"[\d.]+ ?[a-z]{0,3}",
}
_CLOSED_TYPES = {"integer", "number", "boolean"}


def require_permitted(override: str) -> None:
    key, value = parse_override(override)
    if not _is_permitted(key, value):
        raise InputError(
            f"a form may not set `{key}` to that",
            "overrides",
            "it may give numbers, switches and choices from a list; change the rest in the recipe",
        )


def is_permitted(override: str) -> bool:
    return _is_permitted(*parse_override(override))


def _is_permitted(key: str, value: Any) -> bool:
    forms = schemas_of(key)
    if key in _HARMLESS_TEXT:
        return value is None or bool(re.fullmatch(_HARMLESS_TEXT[key], str(value)))
    return bool(_OPEN_SECTIONS.fullmatch(key)) and _is_closed(forms, value)


def _is_closed(forms: list[Schema], value: Any) -> bool:
    if isinstance(value, list):
        items = [each for form in forms if "items" in form for each in _branches(form["items"])]
        return bool(items) and all(_is_closed(items, each) for each in value or [None])
    if isinstance(value, str) and any(value in choices_of(form) for form in forms):
        return True
    is_text = any(form.get("type") == "string" and not choices_of(form) for form in forms)
    has_closed = any(form.get("type") in _CLOSED_TYPES or choices_of(form) for form in forms)
    return has_closed and not is_text and not isinstance(value, dict)


def choices_of(form: Schema) -> list[Any]:
    return list(form.get("enum") or ([form["const"]] if "const" in form else []))


def schemas_of(key: str) -> list[Schema]:
    """The JSON schema of each form that the value of a dotted key may take."""
    forms = [_recipe_schema()]
    for part in key.split("."):
        inner = [each for form in forms if (each := _within(form, part))]
        if not inner:
            known = {name for form in forms for name in form.get("properties", ())}
            raise InputError(f"unknown key `{part}`", f"overrides: {key}", suggest(part, known))
        forms = [branch for each in inner for branch in _branches(each)]
    return forms


def _within(form: Schema, part: str) -> Schema | None:
    if "properties" in form:
        return dict(form["properties"].get(part, {}))
    inner = form.get("items") or form.get("additionalProperties")
    return inner if isinstance(inner, dict) else None


def _branches(schema: Schema) -> Iterator[Schema]:
    told = {"description": schema["description"]} if "description" in schema else {}
    if "$ref" in schema:
        yield from _branches(_recipe_schema()["$defs"][schema["$ref"].rpartition("/")[2]] | told)
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for each in alternatives:
            yield from _branches(each | told)
    else:
        yield schema


@cache
def _recipe_schema() -> Schema:
    return Recipe.model_json_schema()
