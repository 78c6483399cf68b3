"""A column of labels as people write it: names, numbers, or several to a cell."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from danlu.datasets.examples import Problem
from danlu.datasets.records import as_text
from danlu.text.words import fold

Heading = Literal["class", "score"] | None  # what a column's name says of its numbers

_FEW_CLASSES = 20
_SEPARATORS = "|;,，；、"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_MISSING = {"", "-", "nan", "#n/a", "#div/0!", "#ref!", "#value!"}
_YES = {"1", "true", "yes", "y", "positive", "pos", "是"}
_NO = {"0", "-1", "false", "no", "n", "negative", "neg", "否"}


def as_number(value: Any) -> float | None:
    """With a decimal point or a decimal comma. None for anything else."""
    text = fold(as_text(value)).replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def is_missing(value: Any) -> bool:
    return not isinstance(value, list) and as_text(value).lower() in _MISSING


def are_withheld(values: Sequence[Any]) -> bool:
    return all(is_missing(each) or plain_label(each) == "-1" for each in values)


def is_yes(label: str) -> bool | None:
    """None for a label that is neither a yes nor a no."""
    return True if label.lower() in _YES else False if label.lower() in _NO else None


def positive_class(labels: Sequence[str]) -> str | None:
    answers = {is_yes(label): label for label in labels}
    return answers[True] if len(labels) == 2 and answers.keys() == {True, False} else None


def plain_label(value: Any) -> str:
    """1, +1, 1.0 and `１` are one label."""
    text = " ".join(as_text(value).split())
    whole = re.fullmatch(r"\+?([-\u2212]?\d+)(?:\.0*|,0+)?(?:e\+?0+)?", fold(text))
    return whole[1].replace("\N{MINUS SIGN}", "-") if whole else text


def usual_spellings(labels: Sequence[str]) -> dict[str, str]:
    """`Sport`, `sport.` and `ｓｐｏｒｔ` are one label, spelt in the commonest way."""
    plain = {label: fold(label).rstrip(".。") for label, _ in Counter(labels).most_common()}
    usual = {key: label for label, key in reversed(plain.items())}
    return {label: usual[key] for label, key in plain.items()}


def split_labels(value: Any) -> list[str]:
    """From a list, or from a cell such as `a|b`, `a, b` or `['a', 'b']`."""
    if not isinstance(value, list):
        text = as_text(value).removeprefix("[").removesuffix("]")
        separator = next((mark for mark in _SEPARATORS if mark in text), "|")
        value = [piece.strip(" '\"") for piece in text.split(separator)]
    return [label for label in map(plain_label, value) if label]


def guess_problem(values: Sequence[Any], heading: Heading) -> tuple[Problem | None, str]:
    """With its evidence, or with why there are two readings."""
    if any(isinstance(value, list) for value in values):
        return "multi-label", "the labels are lists"
    counts = Counter(plain_label(value) for value in values if not is_missing(value))
    numbers = {label: n for label in counts if (n := as_number(label)) is not None}
    is_numeric = 2 * sum(counts[label] for label in numbers) > counts.total()
    if is_numeric and any(not n.is_integer() and "," not in label for label, n in numbers.items()):
        if heading == "class":
            return None, "the labels have fractions, and may be codes of classes or amounts"
        return "regression", "there are fractions"  # so a cell that is no number is refused
    are_listed = any(re.fullmatch(r"\d+(,\d+){2,}|\d+(([|;]|, )\d+)+", label) for label in counts)
    if are_listed or (not is_numeric and _are_lists(counts)):
        return "multi-label", "cells combine labels that also occur apart"
    if not is_numeric:
        return "single-label", f"there are {len(counts):,} names"
    strays = sorted(counts.keys() - numbers.keys())
    if strays and len(numbers) * sum(counts[each] for each in strays) < counts.total() / 2:
        return None, f"the labels are numbers, but for a few such as `{strays[0]:.40}`"
    if decimals := [label.partition(",")[2] for label in numbers if "," in label]:
        if heading != "score" and all(each in counts for each in decimals):
            return None, "a label such as `1,3` may be one number or two labels"
        return "regression", "there are fractions, with a decimal comma"
    low, high = min(numbers.values()), max(numbers.values())
    told = f"there are {len(numbers):,} whole numbers from {low:.0f} to {high:.0f}"
    is_numbering = low in (-1, 0, 1) and len(numbers) >= 0.8 * (high - low + 1)
    if len(numbers) <= _FEW_CLASSES or heading == "class" or (is_numbering and heading != "score"):
        return "single-label", told
    if heading == "score" or 2 * len(numbers) > counts.total():
        return "regression", told
    return None, f"{told}, which may be classes or amounts"


def guess_no_label(counts: Counter[str]) -> list[str] | None:
    """The marks of a row that has no gold label: NLI's `-`, and the hub's -1. None if in doubt."""
    marks = ["-"] if "-" in counts and "+" not in counts else []
    classes = counts.keys() - {"-", "-1", ""}
    if "-1" not in counts or classes <= {"0", "1"} or any(each[0] == "-" for each in classes):
        return marks
    is_rare = 4 * counts["-1"] * len(classes) < sum(counts[each] for each in classes)
    return [*marks, "-1"] if is_rare else None


def _are_lists(counts: Counter[str]) -> bool:
    """Whether cells combine labels: `Food, Drink` is one label unless its parts recur apart."""
    if all(label.startswith("[") and label.endswith("]") for label in counts):
        return bool(counts)
    cells = [split_labels(label) for label in counts]
    uses = Counter(piece for cell in cells for piece in cell)
    parts = [piece for cell in cells if len(cell) > 1 for piece in cell]
    return 3 * sum(uses[piece] > 1 for piece in parts) > 2 * len(parts)
