"""The kinds of task. `AnyTask` in danlu/recipe/evaluate.py lists them, and each is found by its
name: the kind `tag` is the class `Tag` in tag.py, with its reader and its job."""

from importlib import import_module
from typing import Any

from danlu.datasets.examples import Locations
from danlu.recipe.evaluate import Task
from danlu.storage.sources import find_files
from tasks.downstream.kind import TaskKind


def kind_named(name: str) -> type[TaskKind[Any]]:
    kind: type[TaskKind[Any]] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    return kind


def read_task(task: Task) -> TaskKind[Any]:
    """Its `dataset.report` says what was read, and what was guessed."""

    def located(key: str, path: str) -> Locations:
        return {file.name: file.location for file in find_files(path, place_of(task, key))}

    kind = kind_named(task.kind)
    others = {key: located(key, path) for key, path in kind.other_paths(task).items()}
    return kind(task, located("path", task.path), others)


def place_of(task: Task, key: str) -> str:
    return f"evaluate.tasks.{task.name}.{key}"
