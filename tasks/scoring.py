"""The stages of `danlu evaluate`: an import, unless the model is a ref, then the evaluation."""

from dataclasses import dataclass
from pathlib import Path

from danlu.recipe.evaluate import TASKS
from danlu.recipe.shorthand import recipe_without_corpus, task_entries
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.evaluation.stage import NamedModelEvaluation
from tasks.named_model import is_ref, locate_model, name_of
from tasks.pretrained.stage import ImportStage
from tasks.runner import Runner


@dataclass(frozen=True)
class Request:
    """The words of the command."""

    model: str
    tasks: list[str]
    mode: str | None
    overrides: list[str]
    workspace: str
    folder: str  # where relative paths start


class Scoring:
    """Making one checks the input, and writes nothing."""

    def __init__(self, request: Request) -> None:
        folder, tasks = Path(request.folder), task_entries(request.tasks)
        model = locate_model(request.model, folder)
        for task in tasks:
            if request.mode and "mode" in TASKS[task["kind"]].model_fields:
                task["mode"] = request.mode
        # Apart from the line's own evaluations, which bear the name of its model.
        name = f"{name_of(model.partition('@')[0])}-scores" if is_ref(model) else name_of(model)
        given = {"name": name, "workspace": request.workspace, "evaluate": {"tasks": tasks}}
        self.recipe = recipe_without_corpus(given, request.overrides, folder)
        self.workspace = Workspace(self.recipe.workspace)
        self._memo = ChecksumMemo(self.workspace, self.recipe.name)
        imports = [] if is_ref(model) else [ImportStage(self.recipe, self.workspace, model)]
        stages = [*imports, NamedModelEvaluation(self.recipe, self.workspace, model)]
        self.runners = [Runner(stage, self._memo) for stage in stages]

    def open(self) -> None:
        """Readies the workspace for a run."""
        self.workspace.initialise()
        self._memo.save()
