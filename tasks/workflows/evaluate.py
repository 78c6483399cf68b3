"""Scoring a named model on tasks: an import, unless the model is a ref, then the evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from danlu.errors import InputError
from danlu.recipe import Recipe
from danlu.recipe.evaluate import TASKS
from danlu.recipe.shorthand import recipe_without_corpus, task_entries
from tasks.core.models import is_ref, locate_model, name_of
from tasks.core.runner import Outcome
from tasks.core.workflow import Pass, Workflow
from tasks.engines import Engines
from tasks.evaluation.stage import NamedModelEvaluation
from tasks.pretrained.stage import ImportStage


class Scoring(Workflow[list[Outcome]]):
    """Scores a ref, a folder or a hub model on a recipe's tasks, repeating no finished job."""

    job = "evaluate"

    def __init__(self, recipe: Recipe, model: str) -> None:
        super().__init__(recipe)
        imports = [] if is_ref(model) else [ImportStage(recipe, self.workspace, model)]
        stages = [*imports, NamedModelEvaluation(recipe, self.workspace, model)]
        self.runners = [self.runner(stage) for stage in stages]

    @classmethod
    def on_tasks(
        cls,
        model: str,
        tasks: Sequence[str],
        mode: str | None,
        overrides: Sequence[str],
        workspace: str,
        folder: Path,
    ) -> Self:
        """Each task is `KIND:PATH` or `NAME=KIND:PATH`. Relative paths start at `folder`."""
        model, entries = locate_model(model, folder), task_entries(tasks)
        for task in entries:
            if mode and "mode" in TASKS[task["kind"]].model_fields:
                task["mode"] = mode
        given = {"name": _name_for(model), "workspace": workspace, "evaluate": {"tasks": entries}}
        return cls(recipe_without_corpus(given, overrides, folder), model)

    @classmethod
    def on_tasks_of(cls, recipe: Recipe, model: str) -> Self:
        """In the recipe's workspace, and with its gate and compute."""
        if not recipe.evaluate.tasks:
            fix = "add one to score a model on"
            raise InputError("the recipe has no tasks", "evaluate.tasks", fix)
        model = locate_model(model, Path.cwd())
        name = f"{recipe.name[:70]}-scores" if is_ref(model) else name_of(model)
        return cls(recipe.model_copy(update={"name": name}), model)

    def finish(self, made: Pass, engines: Engines) -> list[Outcome]:
        return made.outcomes


def _name_for(model: str) -> str:
    """A ref's scores are kept apart from its line's own evaluations, which bear its name."""
    return f"{name_of(model.partition('@')[0])}-scores" if is_ref(model) else name_of(model)
