"""The fine-tuned models of a line's tasks with `ship: true`: of its model, and of its champion."""

from collections.abc import Callable

from danlu import progress
from danlu.recipe import Recipe
from danlu.storage import Artifact, shipments
from danlu.workspace import Workspace
from tasks.core.runner import GateRefusedError, Runner
from tasks.core.stage import Stage
from tasks.core.workflow import Pass
from tasks.finetuned.stage import FinetunedStage


class Shipping:
    """Making one refuses a task that cannot ship."""

    def __init__(
        self, recipe: Recipe, workspace: Workspace, runner: Callable[[Stage], Runner]
    ) -> None:
        self._recipe, self._workspace, self._runner = recipe, workspace, runner
        self.runners = self.runners_for("model")

    def runners_for(self, model: Artifact | str, whose: str = "") -> list[Runner]:
        """The first task's plays the part `finetuned`, and the others add their task's name."""
        recipe, runners = self._recipe, []
        for number, task in enumerate(recipe.evaluate.shipped):
            name = f"{recipe.name}-{task.name}"
            role = f"{whose}finetuned" + (f" {task.name}" if number else "")
            stage = FinetunedStage(recipe, self._workspace, task, model, name, role)
            runners.append(self._runner(stage))
        return runners

    def tune_champion(self, made: Pass, champion: Artifact | str) -> None:
        """A champion that fails a task's gate stops nothing, since its rival may yet pass."""
        for runner in self.runners_for(champion, "champion's "):
            try:
                made.make_all([runner])
            except GateRefusedError as refusal:
                progress.say(f"The champion ships no new weights, as {refusal.cause}")

    def record(self, made: Pass) -> None:
        for artifact in made.artifacts.values():
            if artifact.ref.kind == "finetuned":
                shipments.ship(self._workspace, self._recipe.name, artifact)
