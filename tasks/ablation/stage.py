from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from danlu.kinds.ablation import PLOT, TABLE, Ablation
from danlu.recipe import Recipe
from danlu.recipe.studies import Study
from danlu.storage import Artifact
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import ablation_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Stage

_PROBE = "common probe, loss on masked held-out tokens"


@dataclass(frozen=True)
class Trial:
    """One variant, trained and scored with one seed."""

    variant: str
    seed: int
    model: Artifact | None = None
    evaluation: Artifact | None = None
    failure: str = ""


class AblationStage(Stage):
    kind = "ablation"
    version = 1
    payload = (TABLE,)

    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        study: Study,
        trials: Sequence[Trial],
        notes: Sequence[str],
    ) -> None:
        super().__init__(recipe, workspace)
        self.study, self.trials, self.notes = study, trials, notes

    def named_inputs(self) -> dict[str, Artifact]:
        return {
            f"{each.variant}, seed {each.seed}": each.evaluation
            for each in self.trials
            if each.evaluation
        }

    def settings(self, inputs: Inputs) -> Settings:
        # An evaluation's content is its predictions, which leave out the probe.
        scored = {role: artifact.manifest.fingerprint for role, artifact in inputs.items()}
        variants = list(dict.fromkeys(each.variant for each in self.trials))
        told = {"title": self.study.title or self.study.name, "notes": list(self._notes())}
        return {"study": self.study.name, "variants": variants, "evaluations": scored} | told

    def _notes(self) -> Iterator[str]:
        yield from self.notes
        for trial in self.trials:
            if trial.failure:
                yield f"{trial.variant}, seed {trial.seed}, is not counted: {trial.failure}"

    def build(self, job: Job) -> Built:
        variants = {
            name: [each for each in self.trials if each.variant == name and each.evaluation]
            for name in job.settings["variants"]
        }
        metrics = {key: job.settings[key] for key in ("study", "title", "notes")} | {
            "seeds": sorted({each.seed for each in self.trials}),
            "variants": {name: _describe(trials) for name, trials in variants.items()},
            "measures": list(_measures(variants)),
        }
        study = Ablation.model_validate(metrics)
        job.output.write(TABLE, study.table().encode())
        if metrics["measures"]:
            job.output.write(PLOT, study.plot())
        return Built(metrics)

    def measure(self, job: Job, built: Built) -> Measurements:
        # Budgets that the study sets apart are brought to one scale. Each was rounded up to
        # whole updates, so a run's last one is not held against it.
        models = [
            (each.model.metrics, self.study.variants[each.variant].budget)
            for each in self.trials
            if each.model
        ]
        spent = [metrics["tokens"] / scale for metrics, scale in models]
        needed = [
            metrics["tokens"] * (1 - 1 / metrics["steps"]) / scale for metrics, scale in models
        ]
        study = {
            "measures": len(built.metrics["measures"]),
            "finished_variants": sum(
                bool(each["models"]) for each in built.metrics["variants"].values()
            ),
            "budget_ratio": max(needed) / min(spent) if spent else 1,
        }
        return Measurements(tables={"study": [study]})

    def checks(self) -> list[Check]:
        return ablation_checks()


def _describe(trials: Sequence[Trial]) -> dict[str, Any]:
    models = [each.model for each in trials if each.model]
    return {
        "models": [str(model.ref) for model in models],
        "tokens": round(fmean(model.metrics["tokens"] for model in models)) if models else 0,
    }


def _measures(variants: Mapping[str, Sequence[Trial]]) -> Iterator[dict[str, Any]]:
    """Each task's main metric, and the probe."""
    from tasks.ablation.comparison import compare

    results = {
        name: [each.evaluation.metrics for each in trials if each.evaluation]
        for name, trials in variants.items()
    }
    any_one: dict[str, Any] = next(
        (each for own in results.values() for each in own), {"tasks": {}}
    )
    for task, scores in any_one["tasks"].items():
        metric, details = next(iter(scores)), any_one["details"][task]
        values = {
            name: [each["tasks"][task][metric] for each in own] for name, own in results.items()
        }
        yield {
            "name": f"{task}, {metric}",
            "higher_is_better": True,
            "baseline": details["baseline"]["scores"].get(metric),
            "variants": compare(values, True, resolution=100 / details["examples"]),
        }
    losses = {
        name: [each["loss"] for each in own if each.get("loss") is not None]
        for name, own in results.items()
    }
    if any(losses.values()):
        yield {
            "name": _PROBE,
            "higher_is_better": False,
            "baseline": None,
            "variants": compare(losses, False),
        }
