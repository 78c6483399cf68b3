"""`summarize`: documents with their reference summaries, for an encoder-decoder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from danlu.datasets.columns import Field, NoExamplesError
from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.metrics import Scorer, rouge_scorer, summary_sentences
from danlu.datasets.reader import Reader, TaskFile
from danlu.errors import InputError
from danlu.recipe.evaluate import SummarizeTask
from ray_train.finetune.job import JobInputs, Predictions, Schedule, Tuning
from tasks.downstream.kind import Baseline, Plan
from tasks.downstream.model import ModelFacts
from tasks.downstream.supervised import Supervised, SupervisedJob

_LONGEST_LEAD = 3
DOCUMENT = Field(
    "text_field", ["article document", "text content dialogue body 正文 内容", "source"]
)


@dataclass(frozen=True)
class SummarizeJob(SupervisedJob):
    cache_name = "downstream.summarize:summarize"

    beams: int | None
    length_penalty: float | None
    min_summary_tokens: int | None
    max_summary_tokens: int | None

    def run(self, inputs: JobInputs) -> Predictions:
        from ray_train.finetune.summarize import summarize

        search = {
            "num_beams": self.beams,
            "length_penalty": self.length_penalty,
            "min_length": self.min_summary_tokens,
            "max_length": self.max_summary_tokens,
        }
        return summarize(inputs, self.tuning, {k: v for k, v in search.items() if v is not None})


class Summarize(Supervised[SummarizeTask]):
    head = "ForConditionalGeneration"
    can_probe = False
    picks_epoch_on_dev = False  # a beam search after every epoch would cost more than training

    def read(self, files: Locations) -> Dataset[Mapping[str, None]]:
        return read_summaries(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("rouge1", "rouge2", "rougeL", "rougeLsum")

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            3e-5, 32, 5, max_length=1024, weight_decay=0.01, warmup=0.025, clip_norm=0.1
        )

    def texts_of(self, example: Example) -> tuple[str, ...]:
        return example.text, example.target

    def check_model(self, model: ModelFacts) -> None:
        if not model.has_decoder:
            cause = "an encoder cannot summarise: it has no decoder"
            raise self.refusal(cause, "remove the task, or score an encoder-decoder such as BART")

    def job(self, model: ModelFacts, tuning: Tuning) -> SummarizeJob:
        task = self.task
        return SummarizeJob(
            tuning,
            task.beams,
            task.length_penalty,
            task.min_summary_tokens,
            task.max_summary_tokens,
        )

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return rouge_scorer([each.target for each in examples], predictions)

    def baseline(self, plan: Plan[Any]) -> Baseline:
        """Lead-3 for CNN/DailyMail and lead-1 for XSum, as their papers have it."""
        splits = self.dataset.splits
        references = (splits.get("train") or [*splits.values()][-1])[:1000]
        count = min(
            _LONGEST_LEAD, median_high(len(summary_sentences(each.target)) for each in references)
        )
        leads = ["\n".join(summary_sentences(each.text)[:count]) for each in plan.scored]
        return Baseline(f"lead-{count}", leads)


def read_summaries(files: Locations, task: SummarizeTask) -> Dataset[Mapping[str, None]]:
    return _Summaries(files, task).dataset("summaries", {})


class _Summaries(Reader[SummarizeTask]):
    fields = (
        DOCUMENT,
        Field(
            "summary_field", ["highlights summary 摘要", "abstract target", "headline title 标题"]
        ),
    )

    def examples(self, part: TaskFile) -> Iterable[Example]:
        documents, summaries = (self.texts(part, each.key) for each in self.fields)
        if "" in summaries:
            place, fix = part.records.place(summaries.index("")), "give it one, or remove it"
            error = InputError if any(summaries) else NoExamplesError
            raise error("a document has no summary", place, fix)
        return [Example(part.id(n), text, None, summaries[n]) for n, text in enumerate(documents)]
