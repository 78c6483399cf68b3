"""Extractive question answering, over passages cut into overlapping windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForQuestionAnswering

from danlu.datasets.examples import Example
from ray_train.finetune.job import Predictions
from ray_train.finetune.loop import (
    Batch,
    Features,
    Loop,
    Predict,
    TuningRun,
    tuning_job,
)

_MAX_QUESTION_TOKENS = 64
_NO_ANSWER = 0  # the position that a window without the answer points at


@dataclass(frozen=True)
class Window:
    example: int
    features: Features
    first: int  # the position of the passage's first token
    offsets: list[tuple[int, int]]  # of its tokens, in characters


class Span(NamedTuple):
    score: float
    start: int  # in characters
    end: int
    no_answer_score: float


@tuning_job
def answer(run: TuningRun, stride: int, max_answer_tokens: int, may_abstain: bool) -> Predictions:
    """A prediction is a part of the passage, or empty where the model abstains."""
    tokenizer = run.load.tokenizer()
    model = run.load.model(AutoModelForQuestionAnswering)
    # An answer that is not in its passage teaches nothing.
    learnable = [each for each in run.train if not each.target or _first_answer(each)]
    train = [
        window.features | _positions(window, _first_answer(learnable[window.example]))
        for window in windows_of(learnable, tokenizer, run.max_length, stride)
    ]

    def save(folder: Path) -> None:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    windows = list(windows_of(run.asked, tokenizer, run.max_length, stride))
    asked, read = (
        [each.features for each in windows],
        span_reader(model, windows, max_answer_tokens),
    )
    epochs = (
        [
            example.text[span.start : span.end].strip() if span else ""
            for example, span in zip(
                run.asked, answers_of(windows, spans, may_abstain), strict=True
            )
        ]
        for spans in Loop(model, run).run(train, asked, read)
    )
    return {"epochs": run.collect(epochs, save)}


def span_reader(model: Any, windows: list[Window], max_answer_tokens: int) -> Predict:
    def best_spans(batch: Batch, numbers: list[int]) -> Iterator[Span]:
        output = model(**batch)
        starts, ends = output.start_logits.float().cpu(), output.end_logits.float().cpu()
        for number, start, end in zip(numbers, starts, ends, strict=True):
            yield best_span(windows[number], start, end, max_answer_tokens)

    return best_spans


def longest_question(length: int) -> int:
    return min(_MAX_QUESTION_TOKENS, length // 3)


def windows_of(
    examples: list[Example], tokenizer: Any, length: int, stride: int
) -> Iterator[Window]:
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    template = _Template.of(tokenizer)
    for number, example in enumerate(examples):
        if not number or example.text != examples[number - 1].text:
            passage = backend.encode(example.text, add_special_tokens=False)
            ids, offsets = passage.ids, passage.offsets
        question = backend.encode(example.pair, add_special_tokens=False).ids
        question = question[: longest_question(length)]
        room = length - len(template.fill(question, [])["input_ids"])
        shared = min(stride, room // 2)
        for start in range(0, max(1, len(ids) - shared), room - shared):
            part = slice(start, start + room)
            first = template.passage_start + len(question)
            yield Window(number, template.fill(question, ids[part]), first, offsets[part])


@dataclass(frozen=True)
class _Template:
    """The special tokens that a tokenizer puts around a pair, and the type of each part."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int

    @classmethod
    def of(cls, tokenizer: Any) -> "_Template":
        pair = tokenizer.backend_tokenizer.encode("a", "a")
        first, second = ([n for n, s in enumerate(pair.sequence_ids) if s == k] for k in (0, 1))
        ids = pair.ids
        between = ids[first[-1] + 1 : second[0]]
        return cls(ids[: first[0]], between, ids[second[-1] + 1 :], pair.type_ids[second[0]])

    @property
    def passage_start(self) -> int:
        return len(self.before) + len(self.between)

    def fill(self, question: list[int], passage: list[int]) -> Features:
        first, second = self.before + question + self.between, passage + self.after
        types = [0] * len(first) + [self.second_type] * len(second)
        return {"input_ids": first + second, "token_type_ids": types}


def _first_answer(example: Example) -> tuple[int, int] | None:
    found = ((start, start + len(text)) for text, start in example.target if start is not None)
    return next(found, None)


def _positions(window: Window, answer: tuple[int, int] | None) -> Features:
    start = end = _NO_ANSWER
    offsets = window.offsets
    if answer and offsets and offsets[0][0] <= answer[0] and answer[1] <= offsets[-1][1]:
        inside = [n for n, (a, b) in enumerate(offsets) if a < answer[1] and b > answer[0]]
        if inside:
            start, end = window.first + inside[0], window.first + inside[-1]
    return {"start_positions": start, "end_positions": end}


def best_span(window: Window, starts: torch.Tensor, ends: torch.Tensor, max_tokens: int) -> Span:
    no_answer, count = float(starts[_NO_ANSWER] + ends[_NO_ANSWER]), len(window.offsets)
    if not count:
        return Span(-torch.inf, 0, 0, no_answer)
    passage = slice(window.first, window.first + count)
    padded = torch.nn.functional.pad(ends[passage], (0, max_tokens - 1), value=-torch.inf)
    scores = starts[passage, None] + padded.unfold(0, max_tokens, 1)  # by start, then by length
    first, more = divmod(int(scores.argmax()), max_tokens)
    start, end = window.offsets[first][0], window.offsets[min(first + more, count - 1)][1]
    return Span(float(scores[first, more]), start, end, no_answer)


def answers_of(
    windows: list[Window], spans: list[Span], may_abstain: bool
) -> Iterator[Span | None]:
    """The best of each example's windows, or None where the model abstains."""
    for _, own in groupby(zip(windows, spans, strict=True), lambda each: each[0].example):
        candidates = [span for _, span in own]
        best, no_answer = max(candidates), min(each.no_answer_score for each in candidates)
        yield None if may_abstain and no_answer > best.score else best
