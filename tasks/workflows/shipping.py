"""The fine-tuned models of a line's tasks with `ship: true`: of its model, and of its champion."""

from collections.abc import Callable

from danlu import progress
from danlu.errors import InputError
from danlu.kinds.finetuned import Finetuned
from danlu.recipe import Recipe
from danlu.storage import Artifact, champions, shipments
from danlu.workspace import Workspace
from tasks.core.runner import GateRefusedError, Runner
from tasks.core.stage import Stage
from tasks.core.workflow import OF_CHAMPION, Pass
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
        """A champion that fails at a task stops nothing, since its rival may yet pass."""
        for runner in self.runners_for(champion, OF_CHAMPION):
            try:
                made.make_all([runner])
            except (GateRefusedError, InputError) as refusal:
                progress.say(f"The champion ships no new weights, as {refusal.cause}")

    def record(self, made: Pass) -> list[str]:
        """Returns a sentence for each `@champion` that has moved while its model has not."""
        workspace, line, news = self._workspace, self._recipe.name, []
        champion = champions.champion(workspace, line)
        for artifact in (each for each in made.artifacts.values() if each.ref.kind == "finetuned"):
            before = shipments.ship(workspace, line, artifact)
            [model] = artifact.manifest.inputs.values()
            if before and champion and champion.manifest.content == model.content:
                now, then = (
                    f"{each.ref} ({Finetuned.headline(each.metrics)})"
                    for each in (artifact, workspace.get(before))
                )
                news.append(f"Its task has changed, so {now} now ships in place of {then}.")
        return news
