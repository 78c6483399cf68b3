from collections.abc import Sequence
from statistics import median_high
from typing import Any, ClassVar

from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer
from danlu.datasets.metrics.rouge import rouge_scorer, sentences
from danlu.datasets.summaries import read_summaries
from danlu.recipe.evaluate import SummarizeTask
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Baseline, Plan
from tasks.evaluation.kinds.supervised import Schedule, Supervised
from tasks.evaluation.model_facts import Head, ModelFacts

_LONGEST_LEAD = 3


class Summarize(Supervised[SummarizeTask]):
    function = "ray_train.downstream.summarize:summarize"
    head: ClassVar[Head] = "summarize"
    can_probe = False
    picks_epoch_on_dev = False  # a beam search after every epoch would cost more than training

    def read(self, files: Locations) -> Dataset:
        return read_summaries(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("rouge1", "rouge2", "rougeL", "rougeLsum")

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            3e-5, 32, 5, max_length=1024, weight_decay=0.01, warmup=0.025, clip_norm=0.1
        )

    def own_settings(self, model: ModelFacts, as_is: bool) -> Json:
        if not model.has_decoder:
            cause = "an encoder cannot summarise: it has no decoder"
            raise self.refusal(cause, "remove the task, or score an encoder-decoder such as BART")
        keys = {"beams", "length_penalty", "min_summary_tokens", "max_summary_tokens"}
        return self.task.model_dump(include=keys, exclude_none=True)

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return rouge_scorer([each.target for each in examples], predictions)

    def baseline(self, plan: Plan) -> Baseline:
        """Lead-3 for CNN/DailyMail and lead-1 for XSum, as their papers have it."""
        splits = self.dataset.splits
        references = (splits.get("train") or [*splits.values()][-1])[:1000]
        count = min(_LONGEST_LEAD, median_high(len(sentences(each.target)) for each in references))
        leads = ["\n".join(sentences(each.text)[:count]) for each in plan.scored]
        return Baseline(f"lead-{count}", leads)
