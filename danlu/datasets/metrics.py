"""The field's metrics, on the papers' scale of 0 to 100.

Each is made from targets and predictions once, and then scores any choice of the examples, so
that a bootstrap is cheap.
"""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from danlu.text.sentences import sentence_starts
from danlu.text.words import UNSPACED_CLASS, words

Scores = dict[str, float]
Scorer = Callable[[NDArray[np.intp]], Scores]  # takes the numbers of examples, repeats allowed
RANKING_METRICS = ("ndcg@10", "recall@100", "mrr@10")

_MOST_DRAWS, _FEWEST_DRAWS = 1000, 200
_EXAMPLES_DRAWN = 5_000_000  # in all, which bounds the time that a large task takes
_Metric = Callable[[np.ndarray, np.ndarray], float]  # of gold scores and similarities
_Entities = Sequence[Sequence[Any]]  # each [first word, one past the last, type]
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_CMRC_PUNCTUATION = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CMRC_WORD = re.compile(r"[\u4e00-\u9fa5]|[^\W\u4e00-\u9fa5]+(?:[.,][^\W\u4e00-\u9fa5]+)*|\S")
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # with the vowel signs, which `\w` leaves out
_NOT_LATIN = rf"[{_INDIC}]|[^\W\x00-\u036f\u1e00-\u1eff{UNSPACED_CLASS}]"
# rouge-score knows only the first kind of word, and so scores Chinese or Russian as zero.
_ROUGE_WORD = re.compile(rf"[a-z0-9]+|(?=\w)[{UNSPACED_CLASS}]|(?:{_NOT_LATIN})+")
_LONGEST_UNSTEMMED = 3
_Words = list[str]


def averaging(each_example: list[Scores]) -> Scorer:
    """For metrics that are a mean of each example's own, given from 0 to 1."""
    names = list(each_example[0])
    table = 100 * np.array([[scores[name] for name in names] for scores in each_example], float)
    return lambda chosen: dict(zip(names, table[chosen].mean(axis=0).tolist(), strict=True))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def medians(runs: Sequence[Scores]) -> Scores:
    """Of a task's runs, one a seed."""
    return {name: float(np.median([run[name] for run in runs])) for name in runs[0]}


def intervals(runs: Sequence[Scorer], examples: int) -> dict[str, tuple[float, float]]:
    """95%, by a bootstrap that draws the examples again and takes each run in turn."""
    random = np.random.default_rng(0)
    draws = min(_MOST_DRAWS, max(_FEWEST_DRAWS, _EXAMPLES_DRAWN // examples))
    drawn = [runs[n % len(runs)](random.integers(examples, size=examples)) for n in range(draws)]
    ends = {name: np.percentile([each[name] for each in drawn], [2.5, 97.5]) for name in drawn[0]}
    return {name: (float(low), float(high)) for name, (low, high) in ends.items()}


def single_label(targets: Sequence[str], predicted: Sequence[str], positive: str | None) -> Scorer:
    """F1 is that of the positive class if there is one, and else the mean over classes."""
    labels = {name: n for n, name in enumerate(dict.fromkeys([*targets, *predicted, positive]))}
    gold, guess = (np.array([labels[name] for name in each]) for each in (targets, predicted))

    def score(chosen: NDArray[np.intp]) -> Scores:
        true, said, count = gold[chosen], guess[chosen], len(chosen)
        hits, actual, called = (
            np.bincount(each, minlength=len(labels)).astype(float)
            for each in (true[true == said], true, said)
        )
        f1, present = _f1(hits, actual, called), actual + called > 0
        spread = (count**2 - actual @ actual) * (count**2 - called @ called)
        return {
            "accuracy": 100 * ratio(hits.sum(), count),
            "f1": 100 * float(f1[present].mean() if positive is None else f1[labels[positive]]),
            "matthews": 100 * ratio(hits.sum() * count - actual @ called, np.sqrt(spread)),
        }

    return score


def multi_label(targets: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> Scorer:
    """F1 pools all labels; an example is accurate only if all of its labels are right."""
    names = dict.fromkeys(name for each in (*targets, *predicted) for name in each)
    labels = {name: n for n, name in enumerate(names)}
    gold, guess = np.zeros((2, len(targets), len(labels)), bool)
    for table, rows in ((gold, targets), (guess, predicted)):
        for row, given in zip(table, rows, strict=True):
            row[[labels[name] for name in given]] = True

    def score(chosen: NDArray[np.intp]) -> Scores:
        true, said = gold[chosen], guess[chosen]
        hits, actual, called = (each.sum(axis=0) for each in (true & said, true, said))
        return {
            "f1": 100 * ratio(2 * hits.sum(), actual.sum() + called.sum()),
            "macro_f1": 100 * ratio(_f1(hits, actual, called).sum(), (actual + called > 0).sum()),
            "accuracy": 100 * float((true == said).all(axis=1).mean()),
        }

    return score


def _f1(hits: np.ndarray, actual: np.ndarray, called: np.ndarray) -> np.ndarray:
    return 2 * hits / np.maximum(actual + called, 1)


def regression(targets: Sequence[float], predicted: Sequence[float]) -> Scorer:
    gold, guess = np.array(targets, float), np.array(predicted, float)
    return lambda chosen: {
        "pearson": pearson(gold[chosen], guess[chosen]),
        "spearman": spearman(gold[chosen], guess[chosen]),
    }


def pearson(first: ArrayLike, second: ArrayLike) -> float:
    """Zero where either is constant, as a baseline's guess is."""
    x, y = np.asarray(first, float), np.asarray(second, float)
    return 0.0 if np.ptp(x) == 0 or np.ptp(y) == 0 else 100 * float(np.corrcoef(x, y)[0, 1])


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    return pearson(ranks(first), ranks(second))


def ranks(values: ArrayLike) -> np.ndarray:
    """From 1. Equal values share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[group]


def auc(gold: np.ndarray, similarities: np.ndarray) -> float:
    """The area under the ROC curve, by the Mann-Whitney rank sum. Gold is 1 or 0."""
    positives, negatives = gold.sum(), (1 - gold).sum()
    wins = ranks(similarities) @ gold - positives * (positives + 1) / 2
    return 100 * ratio(wins, positives * negatives)


def weighted_by_subset(
    metric: _Metric,
    gold: Sequence[float],
    subsets: Sequence[str],
    similarities: Mapping[str, Sequence[float]],
) -> Scorer:
    """Each subset is scored by itself and counts by its size, as SemEval's figures are."""
    targets, homes = np.array(gold, float), np.unique(subsets, return_inverse=True)[1]
    columns = {name: np.array(values, float) for name, values in similarities.items()}

    def score(chosen: NDArray[np.intp]) -> Scores:
        parts = [chosen[homes[chosen] == home] for home in np.unique(homes[chosen])]
        return {
            name: sum(len(part) * metric(targets[part], column[part]) for part in parts)
            / len(chosen)
            for name, column in columns.items()
        }

    return score


def cosines(vectors: np.ndarray) -> list[float]:
    """Of rows 0 and 1, 2 and 3, and so on. A zero vector resembles nothing."""
    exact = vectors.astype(float)
    directions = exact / np.maximum(np.linalg.norm(exact, axis=1, keepdims=True), 1e-30)
    # Rounded, so that equal sentences tie whatever the order of the sums.
    return list((directions[::2] * directions[1::2]).sum(axis=1).round(9).tolist())


def word_overlap(first: str, second: str) -> float:
    """The cosine of two sets of words."""
    ours, theirs = set(words(first)), set(words(second))
    return ratio(len(ours & theirs), math.sqrt(len(ours) * len(theirs)))


def entity_scorer(targets: Sequence[_Entities], predicted: Sequence[_Entities]) -> Scorer:
    """CoNLL's F1: an entity counts only with the right type and both ends right."""
    sets = [({*map(tuple, t)}, {*map(tuple, p)}) for t, p in zip(targets, predicted, strict=True)]
    counts = np.array([(len(gold & guess), len(gold), len(guess)) for gold, guess in sets])

    def score(chosen: NDArray[np.intp]) -> Scores:
        hits, actual, called = counts[chosen].sum(axis=0)
        return {
            "f1": 100 * ratio(2 * hits, actual + called),
            "precision": 100 * ratio(hits, called),
            "recall": 100 * ratio(hits, actual),
        }

    return score


def answer_scorer(
    targets: Sequence[Sequence[str]], predicted: Sequence[str], chinese: bool
) -> Scorer:
    """Exact match and F1, by SQuAD's rules or, for Chinese, by CMRC 2018's.

    Each prediction is scored by its best reference. No reference means no answer.
    """
    compare = _compare_answer_chinese if chinese else _compare_answer
    best = []
    for references, answer in zip(targets, predicted, strict=True):
        worded = [each for each in references if chinese or _answer_words(each)] or [""]
        scores = [compare(reference, answer) for reference in worded]
        best.append({name: max(each[name] for each in scores) for name in scores[0]})
    return averaging(best)


def _answer_words(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _compare_answer(reference: str, answer: str) -> Scores:
    gold, guess = _answer_words(reference), _answer_words(answer)
    shared = (Counter(gold) & Counter(guess)).total()
    return {"f1": _answer_f1(shared, gold, guess), "exact_match": gold == guess}


def _compare_answer_chinese(reference: str, answer: str) -> Scores:
    """Each character is a word, and only the longest unbroken run of them counts."""
    plain = [each.lower().strip().translate(_NO_CMRC_PUNCTUATION) for each in (reference, answer)]
    gold, guess = map(_CMRC_WORD.findall, plain)
    shared = SequenceMatcher(None, gold, guess, autojunk=False).find_longest_match().size
    return {"f1": _answer_f1(shared, gold, guess), "exact_match": plain[0] == plain[1]}


def _answer_f1(shared: int, gold: list[str], guess: list[str]) -> float:
    return 1.0 if gold == guess else ratio(2 * shared, len(gold) + len(guess))


def ranking_scores(grades: Mapping[str, int], hits: Sequence[str]) -> Scores:
    """Of one query, from 0 to 1, as `trec_eval` has them: a document's gain is its grade."""
    gains = [max(grades.get(id_, 0), 0) for id_ in hits]
    ideal = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
    ndcg = ratio(_discounted(gains[:10]), _discounted(ideal[:10]))
    recall = ratio(sum(map(bool, gains[:100])), len(ideal))
    reciprocal = next((1 / rank for rank, gain in enumerate(gains[:10], 1) if gain), 0)
    return dict(zip(RANKING_METRICS, (ndcg, recall, reciprocal), strict=True))


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def rouge_scorer(references: Sequence[str], summaries: Sequence[str]) -> Scorer:
    """F-scores with Porter stemming: equal to rouge-score's, and defined for any script."""
    return averaging([rouge(*pair) for pair in zip(references, summaries, strict=True)])


def rouge(reference: str, summary: str) -> Scores:
    """From 0 to 1. `rougeLsum` goes sentence by sentence: it is the ROUGE-L of CNN/DailyMail."""
    gold_sentences, guess_sentences = (
        [*map(_stemmed_words, summary_sentences(t))] for t in (reference, summary)
    )
    gold, guess = ([word for each in s for word in each] for s in (gold_sentences, guess_sentences))
    matched = [
        sentence[place]
        for sentence in gold_sentences
        for place in {
            place for other in guess_sentences for place in _common_places(sentence, other)
        }
    ]
    return {
        "rouge1": _rouge_n(gold, guess),
        "rouge2": _rouge_n(list(pairwise(gold)), list(pairwise(guess))),
        "rougeL": ratio(2 * len(_common_places(gold, guess)), len(gold) + len(guess)),
        "rougeLsum": ratio(2 * (Counter(matched) & Counter(guess)).total(), len(gold) + len(guess)),
    }


def summary_sentences(text: str) -> list[str]:
    return [
        line[start:end].strip()
        for line in text.split("\n")
        for start, end in pairwise([*sentence_starts(line), len(line)])
    ]


def _stemmed_words(text: str) -> _Words:
    stem = _stemmer()
    words = _ROUGE_WORD.findall(text.lower())
    return [
        stem(word) if len(word) > _LONGEST_UNSTEMMED and word.isascii() else word for word in words
    ]


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return cache(PorterStemmer().stem)


def _rouge_n(gold: Sequence[object], guess: Sequence[object]) -> float:
    return ratio(2 * (Counter(gold) & Counter(guess)).total(), len(gold) + len(guess))


def _common_places(gold: _Words, guess: _Words) -> list[int]:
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
