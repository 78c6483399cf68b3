"""Whether text is far more, or far less, predictable than earlier text.

Each passage is predicted from the other passages of its own sample. A model of the earlier text
would take a change of topic for noise, and a loss would only reward text that repeats itself.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import rjieba

from danlu.text.passages import Passage
from danlu.text.words import UNSPACED_CLASS, fold

_RUN = re.compile(rf"([{UNSPACED_CLASS}]+)|[^\s{UNSPACED_CLASS}]+")
_DIGIT, _MARKS = re.compile(r"\d"), re.compile(r"\W")
_FORMULAIC = 0.6  # of a passage's trigrams. In news, abstracts and novels about a tenth recur
_FAMILIAR = 1 / 3  # of those that recur. Adverts share a tenth with the news by chance
_MOST_SPREAD = 30  # times as common as it was: a few stray adverts make no flood of them familiar
_WORDS_A_MATCH = 60  # shorter passages, such as titles, play together, or most would tie

Ngram = tuple[str, ...]


@dataclass(frozen=True)
class Rise:
    """In the share of text that has some fault, with the passages that show it best."""

    share: float
    passages: list[Passage]


def formulaic_rise(earlier: Sequence[Passage], new: Sequence[Passage]) -> Rise:
    """Spun or generated text. More of a form that the source has always had is no fault."""
    old_trigrams, new_trigrams = _trigrams(earlier), _trigrams(new)
    was, now = _prevalence(old_trigrams), _prevalence(new_trigrams)
    known = {trigram for trigram in was if now.get(trigram, 0) <= _MOST_SPREAD * was[trigram]}
    earlier, new = _of_one_size(earlier, new)
    old_trigrams, new_trigrams = old_trigrams[: len(earlier)], new_trigrams[: len(new)]
    before, after = _formulaic(old_trigrams, set()), _formulaic(new_trigrams, set())
    novel = _formulaic(new_trigrams, known)
    rise = _by_size(new, after) - _by_size(earlier, before)
    return Rise(min(rise, _by_size(new, novel)), _ranked(new, novel))


def scrambled_rise(earlier: Sequence[Passage], new: Sequence[Passage]) -> Rise:
    """Words in no order. A shuffled copy beats such a passage half of the time, and prose never."""
    earlier, new = _of_one_size(earlier, new)
    before, after = _shuffles_won(earlier), _shuffles_won(new)
    return Rise(2 * (_by_size(new, after) - _by_size(earlier, before)), _ranked(new, after))


def _formulaic(trigrams: list[list[Ngram]], known: set[Ngram]) -> list[bool]:
    """Whether each passage is mostly of trigrams that others have too, and that are not known."""
    holders = _holders(trigrams)
    recurring = [[each for each in own if holders[each] > 1] for own in trigrams]
    return [
        len(shared) > _FORMULAIC * len(own)
        and sum(each in known for each in shared) < _FAMILIAR * len(shared)
        for own, shared in zip(trigrams, recurring, strict=True)
    ]


def _shuffles_won(sample: Sequence[Passage]) -> list[float]:
    """For each passage, 1 if more bigrams of a shuffled copy recur than of its own; 0.5 a tie."""
    passages, dice = [_words(each.text) for each in sample], random.Random(0)
    holders = _holders([_ngrams(words, 2) for words in passages])
    matches = np.cumsum([len(words) for words in passages], dtype=int) // _WORDS_A_MATCH
    leads = []
    for words in passages:
        own = set(_ngrams(words, 2))
        written, shuffled = (
            sum(holders[bigram] > (bigram in own) for bigram in _ngrams(order, 2))
            for order in (words, dice.sample(words, len(words)))
        )
        leads.append(shuffled - written)
    return list((1 + np.sign(np.bincount(matches, leads)[matches])) / 2)


def _holders(ngrams: list[list[Ngram]]) -> Counter[Ngram]:
    """How many of the passages have each."""
    return Counter(ngram for own in ngrams for ngram in set(own))


def _prevalence(ngrams: list[list[Ngram]]) -> dict[Ngram, float]:
    return {ngram: count / len(ngrams) for ngram, count in _holders(ngrams).items()}


def _trigrams(sample: Sequence[Passage]) -> list[list[Ngram]]:
    return [_ngrams(_words(each.text), 3) for each in sample]


def _words(text: str) -> list[str]:
    """All numbers are one word, or a template could hide behind its prices."""
    runs = (rjieba.cut(run[1]) if run[1] else [run[0]] for run in _RUN.finditer(fold(text)))
    bare = (_MARKS.sub("", word) for run in runs for word in run)
    return ["0" if _DIGIT.search(word) else word for word in bare if word]


def _ngrams(words: Sequence[str], width: int) -> list[Ngram]:
    return list(zip(*(words[start:] for start in range(width)), strict=False))


def _of_one_size(*samples: Sequence[Passage]) -> list[Sequence[Passage]]:
    """More recurs in a larger sample. The passages are in a random order."""
    ends = [list(accumulate((each.size for each in sample), initial=0)) for sample in samples]
    size = min(own[-1] for own in ends)
    return [s[: sum(end < size for end in own)] for s, own in zip(samples, ends, strict=True)]


def _by_size(sample: Sequence[Passage], values: Sequence[float]) -> float:
    total = sum(each.size * value for each, value in zip(sample, values, strict=True))
    return total / max(sum(each.size for each in sample), 1)


def _ranked(sample: Sequence[Passage], values: Sequence[float]) -> list[Passage]:
    order = sorted(range(len(sample)), key=lambda n: (values[n], sample[n].size), reverse=True)
    return [sample[n] for n in order]
