"""What a caller of the Python API gives, in the forms that the workflows take."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from danlu.errors import InputError
from danlu.recipe import Recipe, load_recipe, parse_recipe
from danlu.workspace import Workspace

Location = str | os.PathLike[str]
Overrides = Mapping[str, object] | Sequence[str]  # {"pretrain.steps": 500}, or as for --set
Texts = Location | Iterable[str | Mapping[str, object]]


def recipe_of(recipe: Location | Recipe, overrides: Overrides) -> Recipe:
    """Validates a recipe of the caller's again, since `model_copy` checks nothing."""
    from danlu.recipe.loading import apply_override, parse_override

    if not isinstance(recipe, Recipe):
        return load_recipe(recipe, as_set(overrides))
    given = recipe.model_dump(exclude_unset=True, warnings=False) | {"workspace": recipe.workspace}
    for override in as_set(overrides):
        apply_override(given, *parse_override(override))
    return parse_recipe(given, Path.cwd())


def as_set(overrides: Overrides) -> list[str]:
    """Overrides in the form of `--set`, whose values are YAML and so may be JSON."""
    if not isinstance(overrides, Mapping):
        return [overrides] if isinstance(overrides, str) else list(overrides)
    return [
        f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}"
        for key, value in overrides.items()
    ]


def _plain(value: Any) -> object:
    """A NumPy number as Python's, and a path or a date as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def run_parameters(recipe: Location | Recipe, overrides: Overrides) -> dict[str, object]:
    """The parameters that a flow run shows."""
    named = recipe.name if isinstance(recipe, Recipe) else str(Path(recipe).absolute())
    return {"recipe": named, "overrides": as_set(overrides)}


def workspace_url(workspace: Location | Workspace | Recipe | None) -> str:
    if isinstance(workspace, Recipe):
        return workspace.workspace
    if isinstance(workspace, Workspace):
        return workspace.store.url
    return os.fspath(workspace or os.environ.get("DANLU_WORKSPACE") or "workspace")


def model_name(model: Location) -> str:
    """A `Path` always means a folder, though its text may look like a ref or a hub name."""
    return model if isinstance(model, str) else str(Path(model).expanduser().absolute())


def sentences_file(sentences: Location | Iterable[str], scratch: Path) -> str:
    if isinstance(sentences, str | os.PathLike):
        return os.fspath(sentences)
    listed = list(sentences)
    if not listed or not all(isinstance(each, str) for each in listed):
        fix = "give a file, or a list of strings with at least one"
        raise InputError("these are not sentences", "danlu.embed", fix)
    (file := scratch / "sentences.json").write_text(json.dumps(listed), "utf-8")
    return str(file)


def records_file(texts: Texts, scratch: Path) -> str:
    if isinstance(texts, str | os.PathLike):
        return os.fspath(texts)
    if hasattr(texts, "columns"):  # a data frame, which would give the names of its columns
        fix = "give one column, or frame.to_dict('records')"
        raise InputError("a table is not a list of texts", "danlu.predict", fix)
    with (file := scratch / "texts.jsonl").open("w") as lines:
        for each in texts:
            if not isinstance(each, str | Mapping):
                fix = "give a file, or strings, or mappings such as {'text': …, 'text_pair': …}"
                raise InputError(f"{each!r:.40} is not a text", "danlu.predict", fix)
            record = {"text": each} if isinstance(each, str) else dict(each)
            print(json.dumps(record, default=_plain), file=lines)
    return str(file)


def size_of(text: int | str) -> int:
    from pydantic import TypeAdapter, ValidationError

    from danlu.recipe.base import Amount

    try:
        return TypeAdapter[int](Amount).validate_python(text)
    except ValidationError:
        fix = "write it as 500MB or 160GB"
        raise InputError(f"`{text}` is not a size", "--text", fix) from None
