"""What every section of a recipe shares."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from danlu.errors import suggest
from danlu.io.locations import absolute, is_foreign
from danlu.storage.refs import NAME_PATTERN


class Section(BaseModel):
    """A part of a recipe. A field's docstring is its entry in the reference and Prefect's form."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                details = {"key": str(key), "fix": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key `{key}`", details)
        # A key with nothing after it, such as a section whose lines are all commented out.
        return {
            key: value
            for key, value in given.items()
            if value is not None or type(None) in _members(cls.model_fields[key].annotation)
        }


def _members(annotation: Any) -> tuple[Any, ...]:
    return getattr(annotation, "__args__", ())


def recipe_folder(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder") or Path.cwd())


def _locate(path: str, info: ValidationInfo) -> str:
    if not path.strip():
        raise ValueError("the path is empty")
    return absolute(path, recipe_folder(info))


def _require_folder(path: str) -> str:
    if is_foreign(path):
        raise ValueError(
            f"{path.partition('://')[0]}:// is not supported; use a local path or s3://"
        )
    return path


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name is up to 80 letters, digits, `_`, `.` and `-`, with no spaces")
    return name


def require_distinct(names: Iterable[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"two {what} are named `{name}`")
        seen.add(name)


_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}


def _expand_amount(given: Any) -> Any:
    pattern = r"(\d{1,30}(?:_\d{1,9}){0,9}(?:\.\d+)?(?:e\+?\d\d?)?) ?(?:([kmgt])b?|(b))?"
    if isinstance(given, str) and (match := re.fullmatch(pattern, given.strip().lower())):
        return round(float(match[1]) * _MULTIPLES[match[2] or match[3] or ""])
    return given


Location = Annotated[str, AfterValidator(_locate)]
"""A local path, made absolute from the recipe's folder, or any URL that fsspec reads."""

Folder = Annotated[Location, AfterValidator(_require_folder)]
"""A location that is local or on S3."""

Name = Annotated[str, AfterValidator(_check_name)]

Amount = Annotated[int, BeforeValidator(_expand_amount), Field(gt=0)]
"""A count or a size in bytes, which may be written 1e6, 500K, 2B (billion) or 20GB."""

Share = Annotated[float, Field(ge=0, le=1)]


OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
"""Lets a list of one be written without its brackets."""


class Gate(Section):
    suite: Location | None = None
    """Your own Great Expectations suite, as JSON or YAML, judged beside the built-in one."""
