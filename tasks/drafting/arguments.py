"""What `init` is given: paths, which become sources and names, tasks, and `--set` keys."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from danlu.datasets.examples import ReadReport
from danlu.errors import InputError, suggest
from danlu.io import locations
from danlu.io.locations import is_url
from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.evaluate import TASKS, SupervisedTask
from danlu.recipe.loading import parse_override
from danlu.recipe.shorthand import task_entries
from danlu.recipe.sources import Source
from danlu.storage.sources import find_files
from tasks.downstream.kinds import read_task

_GLOB = re.compile(r"[*?\[]")


def absolute(path: str) -> str:
    try:
        return locations.absolute(path, Path.cwd())
    except ValueError as error:
        raise InputError(str(error), "PATH") from None


def as_globs(paths: list[str]) -> Iterator[str]:
    """Puts back each glob that the shell expanded, so that next month's file is found too."""
    groups = defaultdict(list)
    for path in paths:
        if not is_url(path) and Path(path).is_file():
            suffixes = re.search(r"(\.[a-zA-Z]\w*)*$", Path(path).name)
            groups[f"{Path(path).parent}/*{suffixes[0] if suffixes else ''}"].append(path)
        else:
            groups[path].append(path)
    for glob, members in groups.items():
        is_whole = len(members) > 1 and {f.location for f in find_files(glob, "")} == set(members)
        yield from [glob] if is_whole else members


def name_for(path: str) -> str:
    parts = PurePosixPath(locations.path_of(path)).parts
    literal = next(part for part in reversed(parts) if not _GLOB.search(part))
    return re.sub(r"[^\w-]+", "-", literal.split(".")[0]).strip("-")[:60] or "text"


class Overrides:
    """The keys that `--set` gives to sources and tasks, which are then not guessed.

    `NAME.KEY` is for one source or task. `KEY` is for every source, or else every task.
    """

    def __init__(self, overrides: Iterable[str]) -> None:
        self._given = dict(map(parse_override, overrides))
        self._unused, self._known = set(self._given), set[str]()

    def for_source(self, name: str) -> dict[str, Any]:
        return self._take(name, Source.model_fields, ())

    def for_task(self, name: str, keys: Collection[str]) -> dict[str, Any]:
        return self._take(name, keys, Source.model_fields)

    def _take(
        self, name: str, keys: Collection[str], only_named: Collection[str]
    ) -> dict[str, Any]:
        own = [key for key in keys if key not in ("name", "path", "kind")]
        spellings = {key: key for key in own if key not in only_named}
        spellings |= {f"{name}.{key}": key for key in own}
        self._known |= spellings.keys()
        self._unused -= spellings.keys()
        return {key: self._given[spelt] for spelt, key in spellings.items() if spelt in self._given}

    def require_all_used(self) -> None:
        for key in sorted(self._unused):
            fix = suggest(key, self._known)
            fix = (
                fix if fix.endswith("?") else "write NAME.KEY=VALUE, or edit the recipe afterwards"
            )
            raise InputError(f"no source or task has the key `{key}`", f"--set {key}", fix)


def recipe_of(source: dict[str, Any], **sections: Any) -> Recipe:
    """Validates a draft's keys. A path among them starts where the command was given."""
    draft = {"name": "draft", "corpus": {"sources": [source]}, **sections}
    return parse_recipe(draft, Path.cwd(), "--set")


def with_set_hint(error: InputError, name: str) -> InputError:
    """Adds how to set the key that an error names, since there is no recipe to edit yet."""
    hint = f" (for `init`: --set {name}.KEY=VALUE)" if "`" in error.fix else ""
    return InputError(error.cause, error.place, error.fix + hint)


@dataclass(frozen=True)
class DraftTask:
    """A task of the new recipe, read once to see what has to be guessed."""

    name: str
    kind: str
    path: str
    keys: dict[str, Any]  # that were given
    report: ReadReport

    @property
    def can_ship(self) -> bool:
        """Whether it is fine-tuned. A search with no training queries ships the model itself."""
        task, has_training = TASKS[self.kind], any(f.split == "train" for f in self.report.files)
        trains = issubclass(task, SupervisedTask) and (has_training or not task.scores_vectors)
        return trains and self.keys.get("mode") not in ("probe", "as-is")

    @property
    def is_unsplit(self) -> bool:
        """Whether its examples are split at random. Such often come from the corpus itself."""
        return TASKS[self.kind].labels_documents and not self.report.has_held_out_files


def draft_tasks(specifications: Iterable[str], overrides: Overrides) -> list[DraftTask]:
    return [_draft_task(overrides, **entry) for entry in task_entries(specifications)]


def _draft_task(overrides: Overrides, name: str, kind: str, path: str) -> DraftTask:
    keys, path = overrides.for_task(name, TASKS[kind].model_fields), absolute(path)
    entry = {"name": name, "kind": kind, "path": path, **keys}
    (task,) = recipe_of({"name": "none", "path": path}, evaluate={"tasks": [entry]}).evaluate.tasks
    try:
        reading = read_task(task)
    except InputError as error:
        raise with_set_hint(error, name) from None
    located = {key: path for key, path in reading.other_paths(task).items() if key in keys}
    return DraftTask(name, kind, path, keys | located, reading.dataset.report)
