from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

from danlu.datasets.conll import TAG
from danlu.datasets.entities import entities_of, tags_of, words_of
from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer
from danlu.datasets.metrics.entities import entity_scorer
from danlu.datasets.tagging import read_tagging
from danlu.recipe.evaluate import TagTask
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Baseline, Plan
from tasks.evaluation.kinds.supervised import Schedule, Supervised
from tasks.evaluation.model_facts import Head, ModelFacts


class Tag(Supervised[TagTask]):
    function = "ray_train.downstream.tag:tag"
    head: ClassVar[Head] = "tag"

    def read(self, files: Locations) -> Dataset:
        return read_tagging(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("f1", "precision", "recall")

    @property
    def schedule(self) -> Schedule:
        return Schedule(3e-5, epochs=5, max_length=256, weight_decay=0.01, clip_norm=1)

    def has_head(self, model: ModelFacts) -> bool:
        known = {label[2:] for label in model.labels if TAG.fullmatch(label)}
        return model.head == self.head and known.issuperset(self.dataset.facts["types"])

    def own_settings(self, model: ModelFacts, as_is: bool) -> Json:
        if model.has_decoder:
            raise self.refusal("an encoder-decoder cannot tag words", "choose an encoder")
        tags = ["O", *(f"{role}-{kind}" for kind in self.dataset.facts["types"] for role in "BI")]
        return {"tags": list(model.labels) if as_is else tags}

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return entity_scorer([each.target for each in examples], predictions)

    def baseline(self, plan: Plan) -> Baseline:
        if not plan.train:
            return Baseline("no entities", [[] for _ in plan.scored])
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for each in plan.train:
            words = words_of(each)
            for word, tag in zip(words, tags_of(each.target, len(words)), strict=True):
                seen[word.strip()][tag] += 1
        usual = {word: tags.most_common(1)[0][0] for word, tags in seen.items()}
        tagged = ([usual.get(word.strip(), "O") for word in words_of(each)] for each in plan.scored)
        return Baseline("each word's commonest tag", [*map(entities_of, tagged)])
