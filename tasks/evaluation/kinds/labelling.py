"""What `classify` and `glue` share, once their files are read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from danlu.datasets.examples import Example
from danlu.datasets.labels import positive_class
from danlu.datasets.metrics import Scorer
from danlu.datasets.metrics.labels import multi_label, regression, single_label
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Baseline, Plan
from tasks.evaluation.kinds.supervised import Supervised, TaskKeys
from tasks.evaluation.model_facts import Head, ModelFacts


class Labelling(Supervised[TaskKeys]):
    function = "ray_train.downstream.classify:classify"
    head: ClassVar[Head] = "classify"
    stratifies = True

    @property
    def problem(self) -> str:
        return str(self.dataset.facts["problem"])

    @property
    def labels(self) -> list[str]:
        return list(self.dataset.facts.get("labels", []))

    @property
    def meanings(self) -> Mapping[str, str]:
        """The task's labels, by the lower-cased names that a head may have for them."""
        return {label.lower(): label for label in self.labels}

    def labels_of_head(self, model: ModelFacts) -> list[str] | None:
        """The task's name for each of the head's outputs, by name or else by number."""
        if model.head != self.head or self.problem == "regression":
            return None
        named = [self.meanings.get(name.lower(), name) for name in model.labels]
        numbered = [str(number) for number in range(len(model.labels))]
        if set(named) >= set(self.labels):
            return named
        if len(names := self.dataset.facts.get("class_names", [])) == len(numbered):
            return list(names)  # in the order that the files number them
        return numbered if numbered == self.labels else None

    def has_head(self, model: ModelFacts) -> bool:
        if self.problem == "regression":
            return model.head == self.head and len(model.labels) == 1
        return self.labels_of_head(model) is not None

    def own_settings(self, model: ModelFacts, as_is: bool) -> Json:
        labels = self.labels_of_head(model) if as_is else self.labels
        return {"problem": self.problem, "labels": labels or []}

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        targets = [each.target for each in examples]
        if self.problem == "regression":
            return regression(targets, predictions)
        if self.problem == "multi-label":
            return multi_label(targets, predictions)
        return single_label(targets, predictions, positive_class(self.labels))

    def baseline(self, plan: Plan) -> Baseline:
        targets, count = [each.target for each in plan.train or plan.scored], len(plan.scored)
        if self.problem == "regression":
            return Baseline("the mean", [fmean(targets)] * count)
        if self.problem == "multi-label":
            commonest = Counter(label for each in targets for label in each).most_common(1)
            return Baseline("the commonest label", [[label for label, _ in commonest]] * count)
        return Baseline("the majority class", [Counter(targets).most_common(1)[0][0]] * count)
