"""Rankings, as the numbers of documents with the best first: by scores, by BM25, and by fusion."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from danlu.text.words import UNSPACED_CLASS, fold

DEPTH = 101  # the hundred that are scored, and one in place of the query itself
_FUSION_OFFSET = 60  # Cormack, Clarke and Büttcher (2009)
_RUN = re.compile(rf"((?:(?=\w)[{UNSPACED_CLASS}])+)|[^\W{UNSPACED_CLASS}]+")

Ranking = list[int]


def best(scores: np.ndarray, count: int = DEPTH) -> Ranking:
    """Of equal scores, the earlier comes first."""
    count = min(count, len(scores))
    rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return rows[np.argsort(-scores[rows], kind="stable")][:count].tolist()


def fused(*rankings: Ranking) -> Ranking:
    """Reciprocal rank fusion, which needs no common scale."""
    scores = Counter[int]()
    for ranking in rankings:
        scores.update({row: 1 / (_FUSION_OFFSET + n) for n, row in enumerate(ranking, 1)})
    return sorted(scores, key=lambda row: (-scores[row], row))[:DEPTH]


class Bm25:
    """Lucene's formula, with k1 = 1.5 and b = 0.75."""

    def __init__(self, documents: Sequence[str]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG
        self._terms, self._index = _analyser(), bm25s.BM25()
        terms = [self._terms(text) for text in documents]
        # The library cannot index a corpus with no term at all. No query has this one.
        self._index.index(terms if any(terms) else [[" "]], show_progress=False)

    def search(self, query: str) -> Ranking:
        """Only documents that share a term with it."""
        if not (known := self._index.get_tokens_ids(self._terms(query))):
            return []
        scores = self._index.get_scores_from_ids(known)
        return [row for row in best(scores) if scores[row] > 0]


def _analyser() -> Callable[[str], list[str]]:
    """English is stemmed and loses its stop words. Chinese is cut into words and their parts."""
    import rjieba
    from bm25s.stopwords import STOPWORDS_EN
    from nltk.stem.snowball import EnglishStemmer

    stem, stop_words = cache(EnglishStemmer().stem), set(STOPWORDS_EN)

    def terms(text: str) -> list[str]:
        found = []
        for run in _RUN.finditer(fold(text)):
            if run[1]:
                found += rjieba.cut_for_search(run[1])
            elif run[0] not in stop_words:
                found.append(stem(run[0]))
        return found

    return terms
