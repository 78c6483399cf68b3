"""The model's gate. Its tables are `training`, `weights` (a row a tensor) and `export`."""

from danlu.recipe.pretrain import ModelGate
from data_quality.checks import Check, between, zero

FINITE = "weights are finite"
IMPROVED = "the loss improved"
RELOADS = "the export reloads in Transformers"
SAME_LOGITS = "the export gives the same logits"
LOW_ENOUGH = "the validation loss is low enough"


def model_checks(gate: ModelGate) -> list[Check]:
    checks = [
        zero(FINITE, "weights", "non_finite").fix("lower the rate", "pretrain.learning_rate"),
        between(IMPROVED, "training", "loss_drop", low=gate.min_loss_drop).fix(
            "lower pretrain.learning_rate; or train for longer if the loss barely moved, "
            "and for fewer epochs if it fell and then rose",
            "gates.model.min_loss_drop",
        ),
        zero(RELOADS, "export", "problems").fix("check the installed version of Transformers"),
        between(SAME_LOGITS, "export", "logit_difference", high=gate.max_logit_difference).fix(
            "very large weights magnify rounding: lower pretrain.learning_rate",
            "gates.model.max_logit_difference",
        ),
    ]
    if gate.max_validation_loss is not None:
        ceiling = between(LOW_ENOUGH, "training", "validation_loss", high=gate.max_validation_loss)
        checks.append(ceiling.fix("train for longer", "gates.model.max_validation_loss"))
    return checks


def pretrained_checks(setting: str | None) -> list[Check]:
    advice = "this checkpoint is damaged or mismatched: choose another"
    checks = [
        zero("weights are finite", "model", "non_finite_weights"),
        between("every token has an embedding", "model", "spare_embeddings", low=0),
    ]
    return [check.fix(advice, setting) for check in checks]
