from danlu.workspace import Workspace
from tasks.core.stage import Job
from tasks.model.stage import ModelStage
from tests.ray_train.support import inputs_of
from tests.tasks.retrain.support import HERE


def build_model(recipe, **inputs):
    """The files that the model stage writes, trained in this process and never judged."""
    workspace = Workspace(recipe.workspace)
    stage = ModelStage(recipe, workspace)
    inputs |= inputs_of(workspace, train=20, holdout=20)
    output, work, cache = (workspace.store / name for name in ("output", "work", "cache"))
    stage.build(Job(inputs, {}, stage.settings(inputs), None, output, work, cache, HERE))
    return output
