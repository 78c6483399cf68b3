"""The keys of a recipe as fields of a form: how each is shown, and which a form may set.

A form may set numbers, switches and choices from a list. It may never give free text, which could
name a path, an address or a package. So a key added later is refused until it is shown safe.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from pydantic import BaseModel, Field, JsonValue
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue

from danlu.errors import InputError, suggest
from danlu.recipe import Recipe
from danlu.recipe.loading import parse_override

MODEL_REF = r"(model|pretrained)/\w[\w.-]*(@\w+)?"
SCORED_REF = MODEL_REF.replace("pretrained", "pretrained|finetuned")

_OPEN_SECTIONS = re.compile(
    r"seed|(tokenizer|pretrain|embeddings|evaluate|retrain|gates)\..+"
    r"|compute\.(workers|dask_workers)"
    r"|corpus\.(filters|dedup|holdout)(\..+)?"
    r"|corpus\.sources\.[^.]+\.(weight|max_documents|max_bytes|dedup|filters(\..+)?)"
)
_HARMLESS_TEXT = {
    "pretrain.init_from": rf"champion|{MODEL_REF}",
    "pretrain.checkpoint_every": r"[\d.]+ ?[a-z]{0,3}",
}
_CLOSED_TYPES = {"integer", "number", "boolean"}
_TYPE_AND_BOUNDS = {"type", "minimum", "maximum", "exclusive_minimum", "exclusive_maximum"}


class _Schema(BaseModel, alias_generator=to_camel):
    """As much of JSON Schema as the recipe's keys are told apart by."""

    description: str = ""
    type: str | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    exclusive_minimum: int | float | None = None
    exclusive_maximum: int | float | None = None
    enum: list[JsonValue] = []
    const: JsonValue = None
    properties: dict[str, "_Schema"] | None = None
    additional_properties: "_Schema | bool" = False
    items: "_Schema | None" = None
    any_of: list["_Schema"] = []
    one_of: list["_Schema"] = []
    ref: str = Field("", alias="$ref")
    definitions: dict[str, "_Schema"] = Field({}, alias="$defs")

    @property
    def choices(self) -> list[JsonValue]:
        return self.enum or ([] if self.const is None else [self.const])

    def child(self, name: str) -> "_Schema | None":
        """The schema of a section's key, a list's item or a mapping's value."""
        if self.properties is not None:
            return self.properties.get(name)
        inner = self.items or self.additional_properties
        return inner if isinstance(inner, _Schema) else None

    def branches(self, description: str = "") -> Iterator["_Schema"]:
        """The members of a union, with references followed. Each has the outermost description."""
        description = description or self.description
        if self.ref:
            yield from _recipe_schema().definitions[self.ref.split("/")[-1]].branches(description)
        elif members := self.any_of or self.one_of:
            for member in members:
                yield from member.branches(description)
        else:
            yield self.model_copy(update={"description": description})


def field_values(recipe: Recipe, keys: Sequence[str]) -> dict[str, JsonValue]:
    """Returns the recipe's value for each key whose field can show it."""
    whole, values = recipe.model_dump(mode="json"), {}
    for key in keys:
        value: JsonValue = whole
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if (
            key == "pretrain.method"
            and recipe.pretrain.init_from
            and "method" not in recipe.pretrain.model_fields_set
        ):
            continue  # it follows that model
        choices = _schemas_of(key)[0].choices
        if value in choices if choices else isinstance(value, int | float):
            values[key] = value
    return values


def field_schemas(keys: Sequence[str], values: Mapping[str, JsonValue]) -> JsonSchemaValue:
    """Returns the `properties` from which Prefect's UI draws a field for each key."""
    fields = {}
    for position, key in enumerate(keys):
        schema = _schemas_of(key)[0]
        fields[key] = schema.model_dump(include=_TYPE_AND_BOUNDS, by_alias=True, exclude_none=True)
        description = schema.description.replace("`", "")  # the form shows it as plain text
        fields[key] |= {"title": key, "description": description, "position": position}
        fields[key] |= {"enum": schema.choices} if schema.choices else {}
        fields[key] |= {"default": values[key]} if key in values else {}
    return fields


def require_permitted(override: str) -> None:
    if not is_permitted(override):
        raise InputError(
            f"a form may not set `{parse_override(override)[0]}` to that",
            fix="it may give numbers, switches and choices from a list; "
            "change the rest in the recipe",
        )


def is_permitted(override: str) -> bool:
    key, value = parse_override(override)
    schemas = _schemas_of(key)
    if key in _HARMLESS_TEXT:
        return value is None or bool(re.fullmatch(_HARMLESS_TEXT[key], str(value)))
    return bool(_OPEN_SECTIONS.fullmatch(key)) and _is_closed(schemas, value)


def _is_closed(schemas: list[_Schema], value: object) -> bool:
    """Whether the value can be read only as a number, a switch or a choice, or a list of them."""
    if isinstance(value, list):
        items = [each for schema in schemas if schema.items for each in schema.items.branches()]
        return bool(items) and all(_is_closed(items, each) for each in value or [None])
    if isinstance(value, str) and any(value in schema.choices for schema in schemas):
        return True
    takes_text = any(schema.type == "string" and not schema.choices for schema in schemas)
    has_closed = any(schema.type in _CLOSED_TYPES or schema.choices for schema in schemas)
    return has_closed and not takes_text and not isinstance(value, dict)


def _schemas_of(key: str) -> list[_Schema]:
    """The schema of each shape that the value of a dotted key may take."""
    schemas = [_recipe_schema()]
    for part in key.split("."):
        children = [child for schema in schemas if (child := schema.child(part))]
        if not children:
            known = {name for schema in schemas for name in schema.properties or ()}
            raise InputError(f"unknown key `{part}`", key, suggest(part, known))
        schemas = [branch for child in children for branch in child.branches()]
    return schemas


@cache
def _recipe_schema() -> _Schema:
    return _Schema.model_validate(Recipe.model_json_schema())
