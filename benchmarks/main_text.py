"""How well the main text of a web page is found, against the gold text of `html-articles`.

python -m benchmarks.main_text --data FOLDER
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from statistics import mean

import trafilatura

from benchmarks.text import add_data_flag
from benchmarks.timing import print_table
from tasks.corpus.readers.formats.html import main_text

TARGET_F1 = 0.95
SHINGLE_WORDS = 4

EXTRACTORS: dict[str, Callable[[bytes], str]] = {
    "Danlu": main_text,
    "trafilatura, fast": lambda page: (
        trafilatura.extract(page, fast=True, include_comments=False) or ""
    ),
    "trafilatura, with fallbacks": lambda page: (
        trafilatura.extract(page, include_comments=False) or ""
    ),
}


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - SHINGLE_WORDS + 1))
    return Counter(tuple(words[start : start + SHINGLE_WORDS]) for start in starts)


def score(found: str, gold: str) -> tuple[float, float, float]:
    """Precision, recall and F1 of one page."""
    ours, theirs = shingles(found), shingles(gold)
    shared = (ours & theirs).total()
    return shared / ours.total(), shared / theirs.total(), 2 * shared / (ours + theirs).total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_flag(parser)
    parser.add_argument("--pages", type=int, help="how many to score (default: all)")
    arguments = parser.parse_args()
    folder = arguments.data / "html-articles"
    truth = list(json.loads((folder / "ground-truth.json").read_bytes()).items())[: arguments.pages]
    pages = [gzip.decompress((folder / f"html/{id}.html.gz").read_bytes()) for id, _ in truth]
    golds = [page["articleBody"] for _, page in truth]

    rows = []
    for name, extract in EXTRACTORS.items():
        extract(pages[0])  # loads what is loaded on first use
        start = time.process_time()
        texts = [extract(page) for page in pages]
        speed = len(pages) / (time.process_time() - start)
        means = map(mean, zip(*map(score, texts, golds), strict=True))
        rows.append([name, *(f"{value:.3f}" for value in means), speed])
    title = f"Main text of {len(pages)} pages, each score a mean over pages (target F1 {TARGET_F1})"
    print_table(title, ["Extractor", "Precision", "Recall", "F1", "Pages a CPU second"], rows)


if __name__ == "__main__":
    main()
