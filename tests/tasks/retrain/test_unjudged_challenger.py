import pytest

from tests.tasks.retrain.support import run_here, stories


def test_a_challenger_whose_retrain_was_killed_is_not_what_its_name_means(project):
    """Made afresh, it is the very model that a plain run would make."""

    def killed(runner):
        if runner.stage.kind == "evaluation":
            raise KeyboardInterrupt
        return run_here(runner)

    project.add("02", stories(100, 100))
    with pytest.raises(KeyboardInterrupt):
        project.retrain(killed, retrain={"start": "afresh"}, pretrain={"steps": 5})
    workspace = project.workspace
    assert [each["standing"] for each in workspace.ls("model")] == ["champion", "undecided"]
    assert str(workspace.get("model/test").ref) == "model/test@1"
