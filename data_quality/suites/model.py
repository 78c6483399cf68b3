"""The gates of a model that was trained here, and of one that was imported."""

from danlu.recipe.pretrain import ModelGate
from data_quality.checks import Check, between, zero

FINITE = "weights are finite"
IMPROVED = "the loss improved"
RELOADS = "the export reloads in Transformers"
SAME_LOGITS = "the export gives the same logits"
LOW_ENOUGH = "the validation loss is low enough"

_NOT_FINITE = "some weights are not finite"


def model_checks(gate: ModelGate) -> list[Check]:
    """Its tables are `training`, `weights` (a row a tensor) and `export`."""
    checks = [
        zero(FINITE, "weights", "non_finite").otherwise(
            _NOT_FINITE, "lower the rate", "pretrain.learning_rate"
        ),
        between(IMPROVED, "training", "loss_drop", low=gate.min_loss_drop).otherwise(
            "the loss fell too little, or rose",
            "lower pretrain.learning_rate; or train for longer if the loss barely moved, "
            "and for fewer epochs if it fell and then rose",
            "gates.model.min_loss_drop",
        ),
        zero(RELOADS, "export", "problems").otherwise(
            "the export does not reload in Transformers",
            "check the installed version of Transformers",
        ),
        between(
            SAME_LOGITS, "export", "logit_difference", high=gate.max_logit_difference
        ).otherwise(
            "the export gives other logits",
            "very large weights magnify rounding: lower pretrain.learning_rate",
            "gates.model.max_logit_difference",
        ),
    ]
    if gate.max_validation_loss is not None:
        ceiling = between(LOW_ENOUGH, "training", "validation_loss", high=gate.max_validation_loss)
        checks.append(
            ceiling.otherwise(
                "the validation loss is too high",
                "train for longer",
                "gates.model.max_validation_loss",
            )
        )
    return checks


def pretrained_checks(setting: str | None) -> list[Check]:
    advice = "this checkpoint is damaged or mismatched: choose another"
    return [
        zero(FINITE, "model", "non_finite_weights").otherwise(_NOT_FINITE, advice, setting),
        between("every token has an embedding", "model", "spare_embeddings", low=0).otherwise(
            "some tokens have no embedding", advice, setting
        ),
    ]
