"""Ablation studies: variants of a recipe, to be trained on equal budgets and compared."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from danlu.errors import InputError, suggest
from danlu.recipe.base import Name, Section
from danlu.recipe.documents import read_yaml
from danlu.recipe.loading import apply_override, explain
from danlu.recipe.methods import SWITCHES

Scale = Literal["recipe", "laptop", "paper"]

_BUILT_IN = read_yaml(str(Path(__file__).with_name("studies.yaml")), "study", as_spelt=True)
BUILT_IN: tuple[str, ...] = tuple(_BUILT_IN)


_BUDGETS = ("steps", "epochs", "tokens")
_FROM_SCRATCH: dict[str, Any] = {"pretrain.init_from": None, "tokenizer.add_words": []}
_SCALES: dict[Scale, dict[str, Any]] = {
    "recipe": {},
    "laptop": _FROM_SCRATCH
    | {
        "pretrain.size": "tiny",
        "pretrain.sequence_length": 64,
        "pretrain.batch_size": 32,
        "pretrain.tokens": 2_000_000,
        "pretrain.learning_rate": None,
        "pretrain.warmup_steps": None,
    },
    "paper": _FROM_SCRATCH
    | {
        "pretrain.size": "base",
        "pretrain.sequence_length": 512,
        "pretrain.batch_size": 256,
        "pretrain.steps": 1_000_000,
        "pretrain.learning_rate": None,
        "pretrain.warmup_steps": None,
    },
}


def _dotted(given: Any) -> Any:
    """Flattens changes: `pretrain: {method: bart}` and `pretrain.method: bart` say the same."""
    if not isinstance(given, dict):
        return given
    flat: dict[str, Any] = {}
    for key, value in given.items():
        if key in ("pretrain", "tokenizer") and isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[str(key)] = value
    for key in flat:
        if not key.startswith(("pretrain.", "tokenizer.")):
            raise ValueError(
                f"a study cannot change `{key}`: only keys under `pretrain` and `tokenizer`, "
                "since its variants share one corpus and one evaluation"
            )
    return flat


Changes = Annotated[dict[str, Any], BeforeValidator(_dotted)]


class Variant(Section):
    """Recipe keys, written beside the three multiples."""

    changes: Changes = {}
    budget: float = Field(1, gt=0)
    """A multiple of the study's tokens, for studying the budget itself."""
    batch: float = Field(1, gt=0)
    """A multiple of the batch size. The learning rate follows its square root."""
    data: float = Field(1, gt=0, le=1)
    """The share of the study's training text that it sees."""

    @model_validator(mode="before")
    @classmethod
    def _gather_changes(cls, given: Any) -> Any:
        if not isinstance(given, dict | None):
            return given
        keys = dict(given or {})
        multiples = {name: keys.pop(name) for name in ("budget", "batch", "data") if name in keys}
        return multiples | {"changes": keys}

    @field_validator("changes")
    @classmethod
    def _keep_budgets_equal(cls, changes: dict[str, Any]) -> dict[str, Any]:
        for key in _BUDGETS:
            if f"pretrain.{key}" in changes:
                raise ValueError(
                    f"variants share one budget: put `pretrain.{key}` under `set`, "
                    "or give this one a multiple such as `budget: 2`"
                )
        return changes


class Study(Section):
    name: Name
    title: str = ""
    seeds: int = Field(3, ge=1, le=100)
    passes: float | None = Field(None, gt=0)
    """Uses only so much text that the budget passes over it this many times."""
    set: Changes = {}
    """For every variant."""
    paper: Changes = {}
    """For every variant, at the `paper` scale."""
    variants: dict[Name, Variant] = Field(min_length=2, max_length=50)
    """The first is the one that the others are compared with."""

    @field_validator("variants", mode="before")
    @classmethod
    def _names_as_written(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(isinstance(name, bool) for name in given):
            raise ValueError("YAML reads on, off, yes and no as true or false: quote such a name")
        return given

    def common_changes(self, scale: Scale) -> list[Mapping[str, Any]]:
        """Lists the changes that every variant gets, in the order in which they are made."""
        return [self.set, _SCALES[scale], self.paper if scale == "paper" else {}]


def changed(recipe: Mapping[str, Any], *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Applies changes to a recipe.

    A new budget replaces the old one, and a method starts from its paper's switches.
    """
    result = dict(recipe)
    for changes in layers:
        outdated = set(SWITCHES if "pretrain.method" in changes else ())
        if any(f"pretrain.{key}" in changes for key in _BUDGETS):
            outdated |= set(_BUDGETS)
        pretrain = result.get("pretrain") or {}
        result["pretrain"] = {key: value for key, value in pretrain.items() if key not in outdated}
        for key, value in changes.items():
            apply_override(result, key, value)
    return result


def load_study(name_or_path: str) -> Study:
    if name_or_path in BUILT_IN:
        return Study.model_validate(_BUILT_IN[name_or_path] | {"name": name_or_path})
    file = Path(name_or_path).expanduser().absolute()
    if not file.exists() and not file.suffix:
        fix = f"{suggest(name_or_path, BUILT_IN)} Or give the path of your own."
        raise InputError(f"there is no study `{name_or_path}`", "STUDY", fix)
    given = read_yaml(str(file), "study", as_spelt=True)
    if not isinstance(given, dict):
        fix = "docs/ablations.md has an example"
        raise InputError("a study is a mapping with at least `variants`", str(file), fix)
    try:
        return Study.model_validate({"name": re.sub(r"\W+", "-", file.stem).strip("-")} | given)
    except ValidationError as error:
        raise explain(error.errors(), given, str(file), "docs/ablations.md") from None
