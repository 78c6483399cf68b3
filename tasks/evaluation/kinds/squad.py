from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer
from danlu.datasets.metrics.answers import answer_scorer
from danlu.datasets.metrics.rouge import sentences
from danlu.datasets.questions import read_questions
from danlu.recipe.evaluate import SquadTask
from danlu.text.words import words
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Baseline, Plan
from tasks.evaluation.kinds.supervised import Schedule, Supervised
from tasks.evaluation.model_facts import Head, ModelFacts


class Squad(Supervised[SquadTask]):
    function = "ray_train.downstream.squad:answer"
    head: ClassVar[Head] = "squad"
    can_probe = False

    def read(self, files: Locations) -> Dataset:
        return read_questions(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("f1", "exact_match")

    @property
    def schedule(self) -> Schedule:
        return Schedule(1.5e-5, batch_size=48, epochs=2, max_length=384, weight_decay=0.01)

    def own_settings(self, model: ModelFacts, as_is: bool) -> Json:
        usual = 100 if self.dataset.facts["chinese"] else 30
        return {
            "stride": self.task.stride,
            "max_answer_tokens": self.task.max_answer_tokens or usual,
        }

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        targets = [[text for text, _ in each.target] for each in examples]
        return answer_scorer(targets, predictions, self.dataset.facts["chinese"])

    def baseline(self, plan: Plan) -> Baseline:
        if self.dataset.facts["unanswerable"]:
            return Baseline("never answering", [""] * len(plan.scored))
        return Baseline(
            "the sentence most like the question", [*map(_likest_sentence, plan.scored)]
        )


def _likest_sentence(example: Example) -> str:
    asked, candidates = set(words(example.pair or "")), _worded_sentences(example.text)
    return max(candidates, key=lambda sentence: len(asked & candidates[sentence]))


@lru_cache(1)  # a passage's questions come together
def _worded_sentences(passage: str) -> dict[str, set[str]]:
    return {sentence: set(words(sentence)) for sentence in sentences(passage) or [passage]}
