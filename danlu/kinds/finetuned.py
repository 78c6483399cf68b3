"""A model fine-tuned on one task. Its scores are those of its stored weights."""

from collections.abc import Mapping
from typing import Any

from danlu.display.blocks import Blocks, Facts, Section, Table
from danlu.formats.model import FOLDER
from danlu.kinds.evaluation import Evaluation, main_scores
from danlu.storage import Artifact, Registry


class Finetuned(Evaluation):
    has_weights = holds_inputs = has_card = True
    bulk, export_as, column = FOLDER, "folder", "finetuned"

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        scores = main_scores(metrics).items()
        return ", ".join(f"{name.rpartition('.')[2]} {score:.1f}" for name, score in scores)

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        header = ["task", "metric", "score", "95% interval", "baseline"]
        table = Table([row[: len(header)] for row in self._rows({})], header, right=range(2, 5))
        made_from = ", ".join(each.ref for each in artifact.manifest.inputs.values())
        yield Section(f"{artifact.ref}, of {made_from}", [table, Facts([*self._notes()])])
