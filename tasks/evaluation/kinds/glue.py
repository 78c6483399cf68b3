from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.glue import LAYOUTS, MISMATCHED, read_glue
from danlu.datasets.metrics import Scorer
from danlu.io.tables import plain_name
from danlu.recipe.evaluate import GlueTask
from tasks.evaluation.kinds.labelling import Labelling
from tasks.evaluation.kinds.supervised import Schedule
from tasks.evaluation.model_facts import ModelFacts

# RoBERTa's. It did not fine-tune on WNLI, which is given the settings of RTE.
_SCHEDULES = {
    "mnli": Schedule(1e-5, 32),
    "qnli": Schedule(1e-5, 32),
    "qqp": Schedule(1e-5, 32, warmup=0.25),
    "rte": Schedule(2e-5, 16),
    "sst2": Schedule(1e-5, 32),
    "mrpc": Schedule(1e-5, 16),
    "cola": Schedule(1e-5, 16),
    "stsb": Schedule(2e-5, 16),
    "wnli": Schedule(2e-5, 16),
}


class Glue(Labelling[GlueTask]):
    picks_epoch_on_scored = True

    def read(self, files: Locations) -> Dataset:
        return read_glue(files, self.task)

    @property
    def which(self) -> str:
        return str(self.dataset.facts["task"])

    @property
    def has_two_dev_sets(self) -> bool:
        names = [file.name for file in self.dataset.account.files if "matched" in file.name]
        return len({MISMATCHED in name for name in names}) == 2

    @property
    def metrics(self) -> Sequence[str]:
        return LAYOUTS[self.which].metrics + ("accuracy_mismatched",) * self.has_two_dev_sets

    @property
    def schedule(self) -> Schedule:
        return _SCHEDULES[self.which]

    @property
    def meanings(self) -> Mapping[str, str]:
        unnamed = {f"label_{number}": label for number, label in enumerate(self.labels)}
        return {**super().meanings, **unnamed, "negative": "0", "positive": "1"}

    def wants_training(self, model: ModelFacts) -> bool:
        return super().wants_training(model) and plain_name(model.trained_for) != self.which

    def hold_out(self, examples: list[Example]) -> tuple[list[Example], list[Example]]:
        cause = (
            f"there is no train.tsv, and the model has no head for {self.which} to score as it is"
        )
        raise self.refusal(
            cause, "add the file, or use the kind `classify`, which holds out a fifth"
        )

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        score = super().scorer(examples, predictions)
        if not self.has_two_dev_sets:
            return score
        is_mismatched = np.array([MISMATCHED in each.id for each in examples])
        return lambda chosen: {
            "accuracy": score(chosen[~is_mismatched[chosen]])["accuracy"],
            "accuracy_mismatched": score(chosen[is_mismatched[chosen]])["accuracy"],
        }
