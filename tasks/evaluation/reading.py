"""Reads a task's files, for a stage or for `danlu init`."""

from typing import Any

from danlu.datasets.examples import Locations
from danlu.recipe.task import Task
from danlu.storage.sources import find_files
from tasks.evaluation.kinds import KINDS
from tasks.evaluation.kinds.kind import Kind


def read_task(task: Task) -> Kind[Any]:
    """Its `dataset.account` says what was read, and what was guessed."""

    def located(key: str, path: str) -> Locations:
        return {file.name: file.location for file in find_files(path, place_of(task, key))}

    kind = KINDS[task.kind]
    others = {key: located(key, path) for key, path in kind.other_paths(task).items()}
    return kind(task, located("path", task.path), others)


def place_of(task: Task, key: str) -> str:
    return f"evaluate.tasks.{task.name}.{key}"
