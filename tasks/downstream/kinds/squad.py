"""`squad`: questions about passages, in SQuAD's or CMRC's JSON or as the hub has them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np

from danlu.datasets.columns import Field, NoExamplesError
from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.labels import as_number
from danlu.datasets.metrics import Scorer, answer_scorer, summary_sentences
from danlu.datasets.questions import LAYOUT_FIX, by_question
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records
from danlu.errors import InputError
from danlu.formats.finetuned import Head
from danlu.io.decoding import repair
from danlu.recipe.evaluate import SquadTask
from danlu.text.words import words
from ray_train.finetune.job import JobInputs, Predictions, Schedule, Tuning
from tasks.core.stage import Settings
from tasks.downstream.kind import Baseline, Plan
from tasks.downstream.model import ModelFacts
from tasks.downstream.supervised import Supervised, SupervisedJob

_HAN = re.compile("[\u4e00-\u9fff]")
PASSAGE = Field("text_field", ["context context_text", "passage"])
QUESTION = Field("question_field", ["question query_text"])


class QuestionFacts(TypedDict):
    chinese: bool
    unanswerable: bool  # whether any question is


@dataclass(frozen=True)
class AnswerJob(SupervisedJob):
    cache_name = "downstream.squad:answer"

    stride: int
    max_answer_tokens: int
    may_abstain: bool

    def run(self, inputs: JobInputs) -> Predictions:
        from ray_train.finetune.squad import answer

        return answer(inputs, self.tuning, self.stride, self.max_answer_tokens, self.may_abstain)

    def main_score(
        self, targets: list[Any], predictions: list[Any], facts: Mapping[str, Any]
    ) -> float:
        return _scorer(targets, predictions, facts["chinese"])(np.arange(len(targets)))["f1"]

    def head_settings(self) -> Settings:
        """Whether it may abstain is among the facts, which count as data."""
        return {"stride": self.stride, "max_answer_tokens": self.max_answer_tokens}


class Squad(Supervised[SquadTask]):
    dataset: Dataset[QuestionFacts]
    head = "ForQuestionAnswering"
    can_probe = False

    def read(self, files: Locations) -> Dataset[QuestionFacts]:
        return read_questions(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return ("f1", "exact_match")

    @property
    def schedule(self) -> Schedule:
        return Schedule(1.5e-5, batch_size=48, epochs=2, max_length=384, weight_decay=0.01)

    def job(self, model: ModelFacts, tuning: Tuning) -> AnswerJob:
        facts = self.dataset.facts
        longest = self.task.max_answer_tokens or (100 if facts["chinese"] else 30)
        return AnswerJob(tuning, self.task.stride, longest, facts["unanswerable"])

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        targets = [each.target for each in examples]
        return _scorer(targets, predictions, self.dataset.facts["chinese"])

    def head_of(self, plan: Plan[Any]) -> Head | None:
        head = super().head_of(plan)
        return head and head.model_copy(update={"may_abstain": plan.jobs[0].may_abstain})

    def baseline(self, plan: Plan[Any]) -> Baseline:
        if self.dataset.facts["unanswerable"]:
            return Baseline("never answering", [""] * len(plan.scored))
        return Baseline(
            "the sentence most like the question", [*map(_likest_sentence, plan.scored)]
        )


def _scorer(targets: list[Any], predictions: Sequence[Any], chinese: bool) -> Scorer:
    return answer_scorer([[text for text, _ in each] for each in targets], predictions, chinese)


def _likest_sentence(example: Example) -> str:
    asked, candidates = set(words(example.pair or "")), _worded_sentences(example.text)
    return max(candidates, key=lambda sentence: len(asked & candidates[sentence]))


@lru_cache(1)  # a passage's questions come together
def _worded_sentences(passage: str) -> dict[str, set[str]]:
    return {sentence: set(words(sentence)) for sentence in summary_sentences(passage) or [passage]}


def read_questions(files: Locations, task: SquadTask) -> Dataset[QuestionFacts]:
    """A target lists `[text, start]` of each answer; the start is None if the passage lacks it."""
    reader = _Questions(files, task)
    examples = [each for *_, each in reader.rows()]
    sample = "".join(each.text for each in examples[:: max(1, len(examples) // 200)])
    chinese = 4 * len(_HAN.findall(sample)) > len(sample)
    unanswerable = not all(each.target for each in examples)
    problem = "questions" + " in Chinese" * chinese + ", some without an answer" * unanswerable
    return reader.dataset(problem, QuestionFacts(chinese=chinese, unanswerable=unanswerable))


class _Questions(Reader[SquadTask]):
    fields = (PASSAGE, QUESTION, Field("answer_field", ["answers", "answer answer_text"]))
    has_one_language = True  # Chinese is scored by other rules

    def parse(self, name: str) -> Records:
        return by_question(super().parse(name))

    def examples(self, part: TaskFile) -> list[Example | None]:
        examples = [self._example(part, row) for row in range(len(part.records))]
        answers = [answer for each in examples if each for answer in each.target]
        found = sum(start is not None for _, start in answers)
        # Placeholders stand for withheld answers, and by chance a passage may hold one.
        if not found or (10 * found < len(answers) and self.may_lack_answers(part.name)):
            cause = "no question has an answer in its passage"
            raise NoExamplesError(cause, part.records.location, LAYOUT_FIX)
        return examples

    def _example(self, part: TaskFile, row: int) -> Example | None:
        columns, place = part.records.columns, part.records.place(row)
        context, asked, given = (columns[self.column(part, each.key)][row] for each in self.fields)
        for name, value in (("context", context), ("question", asked)):
            if not isinstance(value, str):
                raise InputError(f"a `{name}` is missing", place, LAYOUT_FIX)
            if not value.strip():
                self.skip(part, row, f"an empty {name}")
                return None
        if "is_impossible" in columns and columns["is_impossible"][row] is True:
            given = []
        if not isinstance(given, list | dict | None) and "answer_start" in columns:
            given = {"text": given, "answer_start": columns["answer_start"][row]}
        context = repair(context)[0]
        answers = [[t, _locate(t, start, context)] for t, start in _answers(given, place) if t]
        return Example(part.id(row), context, repair(asked)[0].strip(), answers)


def _answers(given: Any, place: str) -> list[tuple[str, Any]]:
    if isinstance(given, dict) and isinstance(given.get("text"), list):  # the hub's columns
        starts = [*(given.get("answer_start") or []), *[0] * len(given["text"])]
        given = [
            {"text": t, "answer_start": s} for t, s in zip(given["text"], starts, strict=False)
        ]
    listed = given if isinstance(given, list) else [] if given is None else [given]
    answers = [each if isinstance(each, dict) else {"text": each} for each in listed]
    if any("text" not in each for each in answers):
        raise InputError("an answer has no `text`", place, LAYOUT_FIX)
    return [(repair(str(each["text"]))[0].strip(), each.get("answer_start")) for each in answers]


def _locate(answer: str, start: Any, context: str) -> int | None:
    """The occurrence nearest to the given start, which is often a little off."""
    start = int(max(as_number(start) or 0, 0))
    if context.startswith(answer, start):
        return start
    found = (match.start() for match in re.finditer(re.escape(answer), context))
    return min(found, key=lambda place: abs(place - start), default=None)
