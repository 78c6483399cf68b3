"""The tasks of a new recipe, each read once to see what has to be guessed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from danlu.datasets.account import Account
from danlu.errors import InputError
from danlu.recipe.evaluate import TASKS
from danlu.recipe.shorthand import task_entries
from tasks.drafting.arguments import Overrides, absolute, recipe_of, settled_by_override
from tasks.evaluation.reading import read_task


@dataclass(frozen=True)
class DraftTask:
    name: str
    kind: str
    path: str
    keys: dict[str, Any]  # that were given
    account: Account

    @property
    def is_unsplit(self) -> bool:
        """Labelled examples that are split at random. They often come from the corpus itself."""
        return self.kind in ("classify", "tag") and not self.account.has_held_out_files


def draft_tasks(specifications: Iterable[str], overrides: Overrides) -> list[DraftTask]:
    return [_draft(overrides, **entry) for entry in task_entries(specifications)]


def _draft(overrides: Overrides, name: str, kind: str, path: str) -> DraftTask:
    keys, path = overrides.for_task(name, TASKS[kind].model_fields), absolute(path)
    entry = {"name": name, "kind": kind, "path": path, **keys}
    (task,) = recipe_of({"name": "none", "path": path}, evaluate={"tasks": [entry]}).evaluate.tasks
    try:
        reading = read_task(task)
    except InputError as error:
        raise settled_by_override(error, name) from None
    located = {key: path for key, path in reading.other_paths(task).items() if key in keys}
    return DraftTask(name, kind, path, keys | located, reading.dataset.account)
