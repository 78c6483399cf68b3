"""ROUGE F-scores with Porter stemming: equal to rouge-score's, and defined for any script."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

from danlu.datasets.metrics import Scorer, Scores, averaging, ratio
from danlu.text.words import UNSPACED_CLASS, sentence_starts

_INDIC = "\u0900-\u0963\u0966-\u0dff"  # with the vowel signs, which `\w` leaves out
_NOT_LATIN = rf"[{_INDIC}]|[^\W\x00-\u036f\u1e00-\u1eff{UNSPACED_CLASS}]"
# rouge-score knows only the first kind of word, and so scores Chinese or Russian as zero.
_WORD = re.compile(rf"[a-z0-9]+|(?=\w)[{UNSPACED_CLASS}]|(?:{_NOT_LATIN})+")
_LONGEST_UNSTEMMED = 3

Words = list[str]


def rouge_scorer(references: Sequence[str], summaries: Sequence[str]) -> Scorer:
    return averaging([rouge(*pair) for pair in zip(references, summaries, strict=True)])


def rouge(reference: str, summary: str) -> Scores:
    """From 0 to 1. `rougeLsum` goes sentence by sentence: it is the ROUGE-L of CNN/DailyMail."""
    gold_sentences, guess_sentences = ([*map(_words, sentences(t))] for t in (reference, summary))
    gold, guess = ([word for each in s for word in each] for s in (gold_sentences, guess_sentences))
    matched = [
        sentence[place]
        for sentence in gold_sentences
        for place in {
            place for other in guess_sentences for place in _common_places(sentence, other)
        }
    ]
    return {
        "rouge1": _overlap(gold, guess),
        "rouge2": _overlap(list(pairwise(gold)), list(pairwise(guess))),
        "rougeL": ratio(2 * len(_common_places(gold, guess)), len(gold) + len(guess)),
        "rougeLsum": ratio(2 * (Counter(matched) & Counter(guess)).total(), len(gold) + len(guess)),
    }


def sentences(text: str) -> list[str]:
    return [
        line[start:end].strip()
        for line in text.split("\n")
        for start, end in pairwise([*sentence_starts(line), len(line)])
    ]


def _words(text: str) -> Words:
    stem = _stemmer()
    words = _WORD.findall(text.lower())
    return [
        stem(word) if len(word) > _LONGEST_UNSTEMMED and word.isascii() else word for word in words
    ]


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return cache(PorterStemmer().stem)


def _overlap(gold: Sequence[object], guess: Sequence[object]) -> float:
    return ratio(2 * (Counter(gold) & Counter(guess)).total(), len(gold) + len(guess))


def _common_places(gold: Words, guess: Words) -> list[int]:
    """Where in `gold` a longest common subsequence lies."""
    lengths = [[0] * (len(guess) + 1)]
    for word in gold:
        above, row = lengths[-1], [0]
        for place, other in enumerate(guess):
            row.append(above[place] + 1 if word == other else max(above[place + 1], row[place]))
        lengths.append(row)
    places, i, j = [], len(gold), len(guess)
    while i and j:
        if gold[i - 1] == guess[j - 1]:
            i, j = i - 1, j - 1
            places.append(i)
        elif lengths[i][j - 1] > lengths[i - 1][j]:
            j -= 1
        else:
            i -= 1
    return places
