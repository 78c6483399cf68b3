"""Choosing an encoder's targets, by token, word or span, and hiding them 80/10/10."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import SpanKind
from danlu.recipe.methods import ANNOTATIONS
from ray_train.data.batch import Example, Flags, Ids, Passage

_MASKED, _NOT_REPLACED = 0.8, 0.9  # so 10% stay as they are, and 10% become random tokens
# SpanBERT's lengths of 1 to 10 words: geometric with p = 0.2, renormalised rather than clamped.
_SPAN_LENGTHS_UP_TO = (1 - 0.8 ** np.arange(1, 11)) / (1 - 0.8**10)

Rounding = Callable[[float, np.random.Generator], int]


def round_randomly(count: float, random: np.random.Generator) -> int:
    return int(count + random.random())


def round_to_nearest(count: float, _: object = None) -> int:
    return round(count)


def round_up(count: float, _: object = None) -> int:
    return math.ceil(count - 1e-9)  # a tenth of 30 is 3.0000000000000004


class Masker:
    """Chooses and hides targets, which are never special tokens. The defaults are RoBERTa's."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        masking: str = "subword",
        share: float = 0.15,
        rounding: Rounding = round_randomly,
    ) -> None:
        self._masking, self._share, self._rounding = masking, share, rounding
        self._mask_id = vocabulary.mask_id
        self._is_ordinary = np.ones(vocabulary.size, bool)
        self._is_ordinary[vocabulary.special_ids] = False
        self._ordinary_ids = np.flatnonzero(self._is_ordinary)

    def __call__(self, passage: Passage, random: np.random.Generator) -> Example:
        targets = self.choose(passage, random)
        if self._masking == "subword":
            return passage.example(self.hide_tokens(passage.ids, targets, random), targets)
        return passage.example(self.hide_spans(passage, targets, random), targets)

    def choose(self, passage: Passage, random: np.random.Generator) -> Ids:
        """The positions of the targets: at least one, if any token can be."""
        ordinary = self._is_ordinary[passage.ids]
        [candidates] = ordinary.nonzero()
        budget = max(1, self._rounding(self._share * len(candidates), random))
        if self._masking == "whole-word":
            return _whole_words(passage.word_starts(), ordinary, budget, random)
        random.shuffle(candidates)
        if self._masking == "subword":
            return candidates[:budget]
        return _Spans(passage, ordinary, budget).fill(self._masking, candidates, random)

    def hide_tokens(self, ids: Ids, targets: Ids, random: np.random.Generator) -> Ids:
        """Each token has its own treatment, and any ordinary token is as likely a replacement."""
        seen, treatment = ids.copy(), random.random(len(targets))
        seen[targets[treatment < _MASKED]] = self._mask_id
        if len(replaced := targets[treatment >= _NOT_REPLACED]):
            drawn = random.random(len(replaced)) * len(self._ordinary_ids)
            seen[replaced] = self._ordinary_ids[drawn.astype(np.int64)]
        return seen

    def hide_spans(self, passage: Passage, targets: Ids, random: np.random.Generator) -> Ids:
        """Targets that touch share a treatment, and replacements are as frequent as in the text."""
        seen, text = passage.ids.copy(), passage.shard.ids
        # Along a run of ascending targets, position less number stays the same.
        treatment = random.random(len(seen))[targets - np.arange(len(targets))]
        seen[targets[treatment < _MASKED]] = self._mask_id
        if len(replaced := targets[treatment >= _NOT_REPLACED]):
            seen[replaced] = text[(random.random(len(replaced)) * len(text)).astype(np.int64)]
        return seen


def span_lengths(count: int, random: np.random.Generator) -> list[int]:
    """Draws the lengths of SpanBERT's spans, in words."""
    lengths: list[int] = (_SPAN_LENGTHS_UP_TO.searchsorted(random.random(count)) + 1).tolist()
    return lengths


def _whole_words(starts: Flags, ordinary: Flags, budget: int, random: np.random.Generator) -> Ids:
    """In a random order, passing over any that the budget has no room for."""
    word_of = starts.cumsum() - 1
    sizes = np.bincount(word_of[ordinary], minlength=len(starts))
    [words] = sizes.nonzero()
    random.shuffle(words)
    chosen = np.zeros(len(sizes), bool)
    for word, size in zip(words.tolist(), sizes[words].tolist(), strict=True):
        if size <= budget:
            chosen[word], budget = True, budget - size
            if not budget:
                break
    if not chosen.any():
        chosen[words[:1]] = True
    return (chosen[word_of] & ordinary).nonzero()[0]


class _Spans:
    """SpanBERT's choice. Spans may overlap, and the last is cut short where the budget ends."""

    def __init__(self, passage: Passage, ordinary: Flags, budget: int) -> None:
        self._passage, self._budget = passage, budget
        self._starts: list[bool] = passage.word_starts().tolist()
        self._ordinary: list[bool] = ordinary.tolist()
        self._chosen: set[int] = set()

    def fill(self, masking: str, shuffled: Ids, random: np.random.Generator) -> Ids:
        anchors = (each for each in shuffled.tolist() if each not in self._chosen)
        spans: Iterator[Iterable[int]]
        if masking == "span":
            spans = map(self._words_from, anchors, span_lengths(self._budget, random))
        else:
            spans = self._annotated_or_words(ANNOTATIONS[masking], anchors, random)
        for span in spans:
            for position in span:
                if self._ordinary[position] and len(self._chosen) < self._budget:
                    self._chosen.add(position)
            if len(self._chosen) == self._budget:
                break
        return np.array(sorted(self._chosen), np.int64)

    def _words_from(self, anchor: int, count: int) -> range:
        """From the start of the anchor's word, and never past a special token."""
        start, stop = anchor, anchor + 1
        while not self._starts[start]:
            start -= 1
        while self._ordinary[stop] and (count := count - self._starts[stop]):
            stop += 1
        return range(start, stop)

    def _annotated_or_words(
        self, kind: SpanKind, anchors: Iterator[int], random: np.random.Generator
    ) -> Iterator[range]:
        """Each half of the time, while annotated spans last."""
        annotated = self._passage.spans(kind)
        unused = annotated[random.permutation(len(annotated))].tolist()
        while True:
            if unused and random.random() < 0.5:
                yield range(*unused.pop())
            elif (anchor := next(anchors, None)) is None:
                return
            else:
                yield self._words_from(anchor, 1)
