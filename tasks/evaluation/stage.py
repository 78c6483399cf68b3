"""The evaluation stage: of the line's model, of a variant in a study, or of any model named."""

from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import held_out_checks, task_checks
from tasks.core.models import USABLE, accepted_model, is_ref
from tasks.core.stage import Built, Inputs, Job, Settings, Sources
from tasks.downstream.jobs import JobRunner
from tasks.downstream.model import model_among
from tasks.downstream.results import predictions_path, task_result
from tasks.downstream.stage import TasksStage
from tasks.evaluation.corpus_measures import HeldOutProbe, measure_held_out, measure_overlap


class _Evaluation(TasksStage):
    """Scores each task. Given a corpus, it also looks there for the scored examples."""

    kind = "evaluation"
    version = 2
    payload = ("predictions/",)
    engines = ("ray",)  # Dask looks for the tasks in a corpus only once

    keeps_weights = True  # so that to ship them trains nothing again
    measures_loss = False
    probe: HeldOutProbe | None = None  # in place of the model's own

    def outlook(self, inputs: Inputs) -> str:
        return "; ".join(f"{name}: {plan.describe()}" for name, plan in self.plans(inputs).items())

    def build(self, job: Job) -> Built:
        # First and alone, to leave every core to the tasks.
        held_out = measure_held_out(self.workspace, job, self.probe) if self.measures_loss else None
        plans, runner = self.plans(job.inputs), JobRunner(model_among(job.inputs), job)
        runner.finish(
            [
                each
                for name in plans
                for each in self.kinds[name].submissions(plans[name], self.keeps_weights)
            ]
        )
        scored = {name: plan.scored for name, plan in plans.items()}
        overlaps = measure_overlap(scored, job) if "corpus" in job.inputs else {}
        scores, details = {}, {}
        for name, plan in plans.items():
            result = task_result(self.kinds[name], plan, self.kinds[name].run(plan, runner))
            job.output.write(predictions_path(name), result.predictions)
            scores[name] = result.scores
            details[name] = result.details | {"overlap": overlaps.get(name)}
        return Built({**(held_out or {}), "tasks": scores, "details": details})

    def measure(self, job: Job, built: Built) -> Measurements:
        metrics, rows = built.metrics, []
        for name, details in metrics["details"].items():
            stored = job.output.read(details["predictions"]).count(b"\n")
            row = {"task": name, "examples": details["examples"], "predictions": stored}
            overlap = {"overlap": details["overlap"]["share"]} if details["overlap"] else {}
            rows.append(row | overlap | metrics["tasks"][name])
        held_out = {key: metrics[key] for key in ("loss", "perplexity") if key in metrics}
        tables = {"tasks": rows, "held_out": [held_out] if held_out else []}
        return Measurements(tables={name: table for name, table in tables.items() if table})

    def checks(self) -> list[Check]:
        gate = self.recipe.gates.evaluation
        of_loss = held_out_checks(gate) if self.measures_loss else []
        return [*of_loss, *(task_checks(gate) if self.recipe.evaluate.tasks else [])]


class EvaluationStage(_Evaluation):
    """Of the line's model: also its held-out loss, and the tasks' overlap with its corpus."""

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        super().__init__(recipe, workspace)
        self.measures_loss = recipe.pretrain.method != "contrastive"  # which fills no blanks

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "tokens", "model")

    def prepare(self, memo: ChecksumMemo) -> Sources:
        sources = super().prepare(memo)
        self.plans({})  # so that an unsuitable task is refused before pretraining
        return sources


class VariantEvaluation(EvaluationStage):
    """Of one variant of a study: its tasks, and the probe that all variants share, if any."""

    keeps_weights = False

    def __init__(self, recipe: Recipe, workspace: Workspace, probe: HeldOutProbe | None) -> None:
        super().__init__(recipe, workspace)
        self.probe, self.measures_loss = probe, self.measures_loss and probe is not None

    @property
    def needs(self) -> tuple[str, ...]:
        # Overlap with the corpus is the same for all variants, and not worth a pass for each.
        return ("tokens", "model", *(["corpus"] if self.scores_vectors else []))

    def settings(self, inputs: Inputs) -> Settings:
        return super().settings(inputs) | {"probe": self.probe and self.probe._asdict()}


class NamedModelEvaluation(_Evaluation):
    """Of a ref, or else of the folder or hub model that an import stage brings in."""

    def __init__(self, recipe: Recipe, workspace: Workspace, model: str) -> None:
        super().__init__(recipe, workspace)
        self.model = model

    @property
    def needs(self) -> tuple[str, ...]:
        return () if is_ref(self.model) else ("pretrained",)

    def named_inputs(self) -> dict[str, Artifact]:
        if not is_ref(self.model):
            return {}
        model = accepted_model(self.workspace, self.model, "MODEL", USABLE)
        return {model.ref.kind: model}
