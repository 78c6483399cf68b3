"""Recipes for commands that are given a model and tasks, and no file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from danlu.errors import InputError, suggest
from danlu.io.compression import uncompressed_name
from danlu.recipe.corpus import Corpus
from danlu.recipe.evaluate import TASKS
from danlu.recipe.loading import apply_override, parse_override, parse_recipe
from danlu.recipe.recipe import Recipe

_GLUE_FOLDERS = {"sst-2": "sst2", "sts-b": "stsb"}
_SECTIONS_OF_THE_LINE = ("corpus", "tokenizer", "pretrain", "schedule")


def task_entries(specifications: Iterable[str]) -> list[dict[str, str]]:
    """Each `KIND:PATH` or `NAME=KIND:PATH` as an entry of `evaluate.tasks`, its path as given."""
    entries: dict[str, dict[str, str]] = {}
    for specification in specifications:
        match = re.fullmatch(r"(?:([^=:/]+)=)?(\w+):(?!//)(.+)", specification, re.DOTALL)
        if not match:
            fix = f"write KIND:PATH, such as glue:data/SST-2; the kinds are {', '.join(TASKS)}"
            raise InputError(f"`{specification}` is not a task", "--task", fix)
        chosen, kind, path = match.groups()
        if kind not in TASKS:
            raise InputError(f"`{kind}` is not a kind of task", "--task", suggest(kind, TASKS))
        name = stem = chosen or _name_for(path) or kind
        for number in range(2, len(entries) + 2):
            name = f"{stem}-{number}" if name in entries else name
        entries[name] = {"name": name, "kind": kind, "path": path}
    return list(entries.values())


def _name_for(path: str) -> str:
    """The file's or the folder's, but `reviews/dev.csv` is called `reviews`."""
    for part in reversed(path.split("/")):
        stem = re.sub(r"\.[a-z]{3,7}$|[*?\[].*", "", uncompressed_name(part).lower())
        name = re.sub(r"[^\w.-]+", "-", stem).strip("._-")[:70]
        if name not in ("", "train", "dev", "valid", "validation", "test", "data"):
            return _GLUE_FOLDERS.get(name, name)
    return ""


def recipe_without_corpus(given: dict[str, Any], overrides: Sequence[str], folder: Path) -> Recipe:
    """An override may also be a task's key alone, for every task that has it, or `TASK.key`."""
    for override in overrides:
        key, value = parse_override(override)
        for full_key in _full_keys(key, given.get("evaluate", {}).get("tasks", [])):
            apply_override(given, full_key, value)
    return parse_recipe(given | {"corpus": Corpus.model_construct(sources=[])}, folder, "--set")


def _full_keys(key: str, tasks: list[dict[str, Any]]) -> list[str]:
    first = key.partition(".")[0]
    for number, task in enumerate(tasks):
        for prefix in (f"evaluate.tasks.{task['name']}.", f"{task['name']}."):
            if key.startswith(prefix) and prefix.rstrip(".") not in Recipe.model_fields:
                return [f"evaluate.tasks.{number}.{key.removeprefix(prefix)}"]
    sections = Recipe.model_fields.keys() - _SECTIONS_OF_THE_LINE
    if first in sections:
        return [key]
    keys = [TASKS[task["kind"]].model_fields for task in tasks if task["kind"] in TASKS]
    if having := [number for number, fields in enumerate(keys) if first in fields]:
        return [f"evaluate.tasks.{number}.{key}" for number in having]
    known = {*sections, *(task["name"] for task in tasks), *(each for k in keys for each in k)}
    raise InputError(f"unknown key `{first}`", f"--set {key}", suggest(first, known))
