"""A model that was pretrained here. `danlu.formats.model` names its files."""

import json

from danlu.display.blocks import Blocks, Section, Series, Table
from danlu.formats.model import FOLDER, HISTORY
from danlu.kinds import Kind, Latest
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import Entry, Standing
from danlu.wording import counted, number


class Weights(Kind):
    """What a model of our own and an imported one have in common: either may be a champion."""

    can_be_champion = has_weights = holds_inputs = True
    bulk, export_as, column = FOLDER, "folder", "model"

    @classmethod
    def objection(cls, entry: Entry, latest: Latest) -> Standing | None:
        """To one that was never promoted."""
        evaluation, verdict = latest("evaluation"), latest("verdict")
        if evaluation and evaluation.status == "refused":
            return Standing("refused", f"a gate refused its scores, {evaluation.ref}")
        if verdict and verdict.status == "accepted":
            match verdict.metrics.get("answer"):
                case "refuse":
                    return Standing("refused", f"{verdict.ref} refused it")
                case "promote":
                    cause = "the champion had moved or the retrain was cut short"
                    return Standing("undecided", f"{verdict.ref} said promote, but {cause}")
            return Standing("undecided", f"{verdict.ref} could not tell that it is better")
        if verdict or entry.is_challenger:
            return Standing("undecided", "a retrain made it, and it has had no verdict")
        return None


class Model(Weights):
    initial_validation_loss: float | None = None
    validation_loss: float | None = None
    unigram_loss: float | None = None
    steps: int = 0
    tokens: int = 0
    resumed_from_step: int | None = None

    made_of = "tokens", "mix", "pretrained"
    has_card = True
    key_figure = "validation_loss", "validation loss {}"

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        trained = f"{counted(self.steps, 'step')} on {number(self.tokens)} tokens"
        if self.resumed_from_step:
            trained += f", resumed from step {self.resumed_from_step:,}"
        rows = [
            ("before", number(self.initial_validation_loss), ""),
            ("after", number(self.validation_loss), trained),
        ]
        if self.unigram_loss is not None:
            rows.append(
                ("unigram baseline", number(self.unigram_loss), "guessing by token frequency alone")
            )
        yield Section("Validation loss", [Table(rows, right=[1]), loss_curves(artifact)])


def loss_curves(model: Artifact) -> Series:
    history = model.store.read(HISTORY) if HISTORY in model.manifest.files else b""
    rows = [json.loads(line) for line in history.splitlines()]
    lines = {
        name: [(row["step"], row[key]) for row in rows if key in row]
        for name, key in (("training", "loss"), ("validation", "validation_loss"))
    }
    return Series(f"Loss by step of {model.ref}", lines, "step")
