"""Fine-tuning a named model: an import, unless the model is a ref, then each task's weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from danlu.errors import InputError
from danlu.recipe import Recipe
from danlu.recipe.evaluate import TASKS, SupervisedTask
from danlu.recipe.shorthand import recipe_without_corpus, task_entries
from danlu.storage import Artifact
from tasks.core.models import USABLE, accepted_model, is_ref, locate_model, name_of
from tasks.core.runner import Outcome
from tasks.core.stage import Stage
from tasks.core.workflow import Pass, Workflow
from tasks.engines import Engines
from tasks.finetuned.stage import FinetunedStage
from tasks.pretrained.stage import ImportStage


class Finetuning(Workflow[list[Outcome]]):
    """Fine-tunes a ref, a folder or a hub model and keeps the weights. It moves no champion."""

    job = "finetune"

    def __init__(self, recipe: Recipe, model: str, tasks: Sequence[SupervisedTask]) -> None:
        super().__init__(recipe)
        stages: list[Stage] = [] if is_ref(model) else [ImportStage(recipe, self.workspace, model)]
        start: Artifact | str = (
            accepted_model(self.workspace, model, "MODEL", USABLE)
            if is_ref(model)
            else "pretrained"
        )
        for number, task in enumerate(tasks):
            role = "finetuned" + (f" {task.name}" if number else "")
            stages.append(FinetunedStage(recipe, self.workspace, task, start, task.name, role))
        self.runners = [self.runner(stage) for stage in stages]

    @classmethod
    def on_tasks(
        cls,
        model: str,
        tasks: Sequence[str],
        overrides: Sequence[str],
        workspace: str,
        folder: Path,
    ) -> Self:
        """Each task is `KIND:PATH` or `NAME=KIND:PATH`. Relative paths start at `folder`."""
        model, entries = locate_model(model, folder), task_entries(tasks)
        for kind in (each["kind"] for each in entries):
            if not issubclass(TASKS[kind], SupervisedTask):
                fix = "to learn scored pairs, use the kind `classify`"
                raise InputError(f"a task of the kind `{kind}` trains nothing", "--task", fix)
        given = {"name": name_of(model.partition("@")[0]), "workspace": workspace}
        shipping = {"evaluate": {"tasks": [each | {"ship": True} for each in entries]}}
        recipe = recipe_without_corpus(given | shipping, overrides, folder)
        return cls.on_tasks_of(recipe, model)

    @classmethod
    def on_tasks_of(cls, recipe: Recipe, model: str) -> Self:
        """On those that ship, or else on all that may be fine-tuned."""
        tasks = recipe.evaluate.shipped or [
            task
            for task in recipe.evaluate.tasks
            if isinstance(task, SupervisedTask) and task.mode in ("auto", "fine-tune")
        ]
        if not tasks:
            fix = "add one, such as a `classify` task"
            raise InputError("the recipe has no task to fine-tune on", "evaluate.tasks", fix)
        return cls(recipe, locate_model(model, Path.cwd()), tasks)

    def finish(self, made: Pass, engines: Engines) -> list[Outcome]:
        return made.outcomes
