"""The gates of what is made from a model: its scores, a sentence encoder, and a study's table."""

from danlu.recipe.embeddings import EmbeddingsGate
from danlu.recipe.evaluate import EvaluationGate
from data_quality.checks import Check, between, equal, zero

FINITE = "vectors are finite"
INVERTIBLE = "the calibration is invertible"
ISOTROPIC = "held-out vectors are more isotropic"
EXPORT = "the exported layers give the same vectors"

_MAX_EXPORT_ERROR = 1e-3
_MOST_UNEQUAL_BUDGETS = 1.25


def held_out_checks(gate: EvaluationGate) -> list[Check]:
    good, bad = ("low enough", "too high") if gate.max_perplexity else ("finite", "not finite")
    check = between(f"perplexity is {good}", "held_out", "perplexity", 1, gate.max_perplexity)
    advice = "train for longer, or on more text"
    return [check.otherwise(f"perplexity is {bad}", advice, "gates.evaluation.max_perplexity")]


def task_checks(gate: EvaluationGate) -> list[Check]:
    stored = equal("every example has a prediction", "tasks", "predictions", "examples").otherwise(
        "some examples have no prediction", "the stored predictions are incomplete: check the disk"
    )
    floors = [
        between(f"{task} reaches its floor of {metric}", "tasks", metric, low=floor)
        .only(task=task)
        .otherwise(
            f"{task} is below its floor of {metric}",
            "pretrain for longer, or raise the task's epochs",
            f"gates.evaluation.floors.{task}.{metric}",
        )
        for task, metrics in gate.floors.items()
        for metric, floor in metrics.items()
    ]
    return [stored, *floors]


def finetuned_checks(gate: EvaluationGate) -> list[Check]:
    """`drift` is the gap between the two scores, as a share of what rounding could explain."""
    same = between("the stored weights score as they did in training", "tasks", "drift", high=1)
    problem = "the stored weights score otherwise than they did in training"
    return [*task_checks(gate), same.otherwise(problem, "set the task's `precision` to fp32")]


def embeddings_checks(gate: EmbeddingsGate, calibrated: bool) -> list[Check]:
    steadier = "fit on more and more varied sentences, or lower embeddings.flow.learning_rate"
    finite = zero(FINITE, "encoder", "non_finite_values").otherwise(
        "some vectors are not finite", steadier if calibrated else "choose another model"
    )
    if not calibrated:
        return [finite]
    return [
        finite,
        between(INVERTIBLE, "encoder", "inverse_error", high=gate.max_inverse_error).otherwise(
            "the calibration cannot be inverted", steadier, "gates.embeddings.max_inverse_error"
        ),
        between(ISOTROPIC, "encoder", "isotropy_gain", low=gate.min_isotropy_gain).otherwise(
            "held-out vectors gained too little isotropy",
            steadier,
            "gates.embeddings.min_isotropy_gain",
        ),
        between(EXPORT, "encoder", "export_error", high=_MAX_EXPORT_ERROR).otherwise(
            "the exported layers give other vectors", steadier
        ),
    ]


def ablation_checks() -> list[Check]:
    finished = between("at least two variants finished", "study", "finished_variants", low=2)
    scored = between("the variants were scored", "study", "measures", low=1)
    fair = between(
        "the variants had equal budgets", "study", "budget_ratio", high=_MOST_UNEQUAL_BUDGETS
    )
    return [
        finished.otherwise(
            "fewer than two variants finished",
            "lower pretrain.learning_rate; the table's notes say what failed",
        ),
        scored.otherwise("the variants have no scores"),
        fair.otherwise(
            "the variants had unequal budgets",
            "give them a larger budget, so that the lengths of their batches even out",
        ),
    ]
