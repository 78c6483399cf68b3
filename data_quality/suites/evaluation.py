from danlu.recipe.embeddings import EmbeddingsGate
from danlu.recipe.evaluate import EvaluationGate
from data_quality.checks import Check, between, equal, zero


def held_out_checks(gate: EvaluationGate) -> list[Check]:
    name = "perplexity is low enough" if gate.max_perplexity else "perplexity is finite"
    check = between(name, "held_out", "perplexity", 1, gate.max_perplexity)
    return [check.fix("train for longer, or on more text", "gates.evaluation.max_perplexity")]


def task_checks(gate: EvaluationGate) -> list[Check]:
    stored = equal("every example has a prediction", "tasks", "predictions", "examples")
    floors = [
        between(f"{task} reaches its floor of {metric}", "tasks", metric, low=floor)
        .only(task=task)
        .fix(
            "pretrain for longer, or raise the task's epochs",
            f"gates.evaluation.floors.{task}.{metric}",
        )
        for task, metrics in gate.floors.items()
        for metric, floor in metrics.items()
    ]
    return [stored.fix("the stored predictions are incomplete: check the disk"), *floors]


FINITE = "vectors are finite"
INVERTIBLE = "the calibration is invertible"
ISOTROPIC = "held-out vectors are more isotropic"
EXPORT = "the exported layers give the same vectors"

_MAX_EXPORT_ERROR = 1e-3


def embeddings_checks(gate: EmbeddingsGate, calibrated: bool) -> list[Check]:
    steadier = "fit on more and more varied sentences, or lower embeddings.flow.learning_rate"
    if not calibrated:
        return [zero(FINITE, "encoder", "non_finite_values").fix("choose another model")]
    return [
        zero(FINITE, "encoder", "non_finite_values").fix(steadier),
        between(INVERTIBLE, "encoder", "inverse_error", high=gate.max_inverse_error).fix(
            steadier, "gates.embeddings.max_inverse_error"
        ),
        between(ISOTROPIC, "encoder", "isotropy_gain", low=gate.min_isotropy_gain).fix(
            steadier, "gates.embeddings.min_isotropy_gain"
        ),
        between(EXPORT, "encoder", "export_error", high=_MAX_EXPORT_ERROR).fix(steadier),
    ]


_MOST_UNEQUAL = 1.25


def ablation_checks() -> list[Check]:
    finished = between("at least two variants finished", "study", "finished_variants", low=2)
    equal = between("the variants had equal budgets", "study", "budget_ratio", high=_MOST_UNEQUAL)
    return [
        finished.fix("lower pretrain.learning_rate; the table's notes say what failed"),
        between("the variants were scored", "study", "measures", low=1),
        equal.fix("give them a larger budget, so that the lengths of their batches even out"),
    ]
