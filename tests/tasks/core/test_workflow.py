"""The one loop, on stages that need no engine."""

import pytest

from data_quality.checks import between
from data_quality.measurements import Measurements
from tasks.core.runner import GateRefusedError
from tasks.core.stage import Built, Stage
from tasks.core.workflow import Pass, Workflow, WorkRemainsError, reuse_only
from tests.support import make_recipe


class Write(Stage):
    kind, version, payload, engines = "corpus", 1, ("text",), ("dask",)

    def settings(self, inputs):
        return {"seed": self.recipe.seed}

    def build(self, job):
        job.output.write("text", b"x" * self.recipe.seed)
        return Built({})

    def measure(self, job, built):
        return Measurements(tables={"rows": [{"size": len(job.output.read("text"))}]})

    def checks(self):
        return [between("big enough", "rows", "size", low=1)]


class Double(Write):
    kind, engines, needs = "tokens", ("ray",), ("corpus",)

    def build(self, job):
        job.output.write("text", 2 * job.inputs["corpus"].store.read("text"))
        return Built({})

    def checks(self):
        return [between("small enough", "rows", "size", high=10)]


class Doubling(Workflow):
    job = "double"

    def __init__(self, folder, seed):
        super().__init__(make_recipe(folder, seed=seed))
        self.runners = [self.runner(each(self.recipe, self.workspace)) for each in (Write, Double)]

    def finish(self, made, engines):
        return made.artifacts["tokens"].store.read("text")


def build(runner):
    return runner.materialise(runner.inputs, None).unless_refused()


def actions(workflow):
    return [(step.kind, step.action) for step in workflow.plan()]


def test_a_plan_a_run_and_a_reuse_take_the_same_steps(tmp_path):
    workflow = Doubling(tmp_path, seed=2)
    assert actions(workflow) == [("corpus", "build"), ("tokens", "build")]
    assert workflow.plan()[1].reason == "it follows the new corpus"
    assert {"dask", "ray"} <= workflow.engines_needed()
    assert not workflow.workspace.exists
    with pytest.raises(WorkRemainsError, match="corpus"):
        workflow.run(reuse_only, None)
    assert workflow.run(build, None) == workflow.run(reuse_only, None) == b"xxxx"
    assert actions(workflow) == [("corpus", "reuse"), ("tokens", "reuse")]
    assert workflow.engines_needed() == set()


def test_only_the_engines_of_stages_to_be_built_are_needed(tmp_path):
    workflow = Doubling(tmp_path, seed=2)
    Pass(build).make(workflow.runners[0])
    assert workflow.engines_needed() & {"dask", "ray"} == {"ray"}


def test_a_refusal_names_all_that_came_before_it_and_stands(tmp_path):
    workflow = Doubling(tmp_path, seed=6)
    for execute in (build, reuse_only):
        with pytest.raises(GateRefusedError) as refusal:
            workflow.run(execute, None)
        assert [each.artifact.status for each in refusal.value.outcomes] == ["accepted", "refused"]


def test_a_refusal_blocks_the_stages_after_it(tmp_path):
    workflow = Doubling(tmp_path, seed=0)
    with pytest.raises(GateRefusedError):
        workflow.run(build, None)
    assert actions(workflow) == [("corpus", "reuse"), ("tokens", "blocked")]
    assert workflow.engines_needed() == set()


def test_a_branch_makes_a_kind_again_and_leaves_its_pass_alone(tmp_path):
    made = Pass(build)
    made.make_all(Doubling(tmp_path, seed=1).runners)
    branch = made.branch(Doubling(tmp_path, seed=2).runners)
    assert [each.artifacts["tokens"].ref.number for each in (made, branch)] == [1, 2]
    assert len(made.outcomes) == 2
