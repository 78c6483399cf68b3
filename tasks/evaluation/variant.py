"""The evaluation of one variant of a study: its tasks, and a probe that all variants share."""

from danlu.recipe import Recipe
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.suites.evaluation import held_out_checks
from tasks.core.stage import Built, Inputs, Job, Settings
from tasks.evaluation.held_out import Probe, measure_held_out
from tasks.evaluation.stage import EvaluationStage, TasksStage


class VariantEvaluation(EvaluationStage):
    def __init__(self, recipe: Recipe, workspace: Workspace, probe: Probe | None) -> None:
        super().__init__(recipe, workspace)
        self.probe = probe

    @property
    def needs(self) -> tuple[str, ...]:
        # Overlap with the corpus is the same for all variants, and not worth a pass for each.
        reads_corpus = any(task.kind == "sts" for task in self.recipe.evaluate.tasks)
        return ("tokens", "model", *(["corpus"] if reads_corpus else []))

    def settings(self, inputs: Inputs) -> Settings:
        return super().settings(inputs) | {"probe": self.probe and self.probe._asdict()}

    def build(self, job: Job) -> Built:
        held_out = measure_held_out(self.workspace, job, self.probe) if self.probe else {}
        return Built(held_out | TasksStage.build(self, job).metrics)

    def checks(self) -> list[Check]:
        probed = held_out_checks(self.recipe.gates.evaluation) if self.probe else []
        return [*probed, *TasksStage.checks(self)]
