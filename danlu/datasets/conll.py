"""CoNLL: each line has a word and its tag, and a blank line follows each sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise

from danlu.datasets.columns import SAMPLE_ROWS, SPLIT_COLUMNS
from danlu.datasets.files import suffix_of
from danlu.datasets.labels import as_number
from danlu.datasets.records import Records
from danlu.errors import InputError
from danlu.text.words import UNSPACED_CLASS, fold

TAG = re.compile(r"O|[BIESLUM][-_]\S+")
SENTENCE = "sentence at line"  # the unit of such records

_UNSPACED = re.compile(f"[{UNSPACED_CLASS}\u3000-\u303f\uff00-\uff65]")
_POSITION = re.compile(r"(?<=.)[0-9]+$")


def is_conll(text: str, location: str) -> bool:
    """Whether most of the first lines are of one width, and have a tag."""
    rows = [_cells(line) for line in text[:20_000].split("\n") if line.strip() and line[:2] != "# "]
    widths = Counter(len(row) for row in rows if len(row) > 1 and _has_tag(row))
    return suffix_of(location) != ".csv" and 2 * max(widths.values(), default=-1) >= len(rows)


def read_conll(text: str, location: str) -> Records:
    """A record is a sentence. Its columns are named 1, 2 and so on, and `last`."""
    sentences: dict[int, list[list[str]]] = {}
    start = 0
    for number, line in enumerate(text.split("\n"), 1):
        cells = _cells(line)
        if not cells or "-DOCSTART-" in cells[:2]:
            start = 0
        elif _has_tag(cells) and (start or not _is_comment(line, cells)):
            sentences.setdefault(start := start or number, []).append(cells)
        elif start or not (line.startswith("#") or number == 1):  # a comment, or a header
            fix = "give each word on a line with its tag last: O, B-PER, I-PER and so on"
            raise InputError(f"`{cells[-1][:40]}` is not a tag", f"{location}, line {number}", fix)
    [(width, _)] = Counter(len(row) for rows in sentences.values() for row in rows).most_common(1)
    fitted = [[_fitted(row, width) for row in rows] for rows in sentences.values()]
    names = [*map(str, range(1, width)), "last"]
    columns = {name: [[r[n] for r in rows] for rows in fitted] for n, name in enumerate(names)}
    return Records(location, columns, list(sentences), SENTENCE, has_header=False)


def regrouped(records: Records) -> Records:
    """CoNLL that a spreadsheet has saved: a word a row, and an empty row after each sentence."""
    tagged = (cells[1:] for cells in records.columns.values())
    if len(records) < 3 or not any(all(TAG.fullmatch(str(c)) for c in cells) for cells in tagged):
        return records
    steps = [b - a if b > a else 2 for a, b in pairwise([0, *records.numbers])]
    if set(steps[1:]) == {1}:
        cause = "each row is one word, and nothing shows where a sentence ends"
        raise InputError(cause, records.location, "leave an empty row after each sentence")
    split = records.find(SPLIT_COLUMNS)
    rows = zip(steps, *(records.texts(n) for n in records.columns if n != split), strict=True)
    text = "".join("\n" * step + "\t".join(cells) for step, *cells in rows)
    sentences = read_conll(text[1:], records.location)
    if split:
        by_line = dict(zip(accumulate(steps), records.columns[split], strict=True))
        sentences.columns[split] = [by_line[line] for line in sentences.numbers]
    return sentences


def word_column(records: Records) -> str:
    """The first that neither numbers a sentence's words nor names its document."""
    for name, sentences in records.columns.items():
        words = [word for each in sentences[:SAMPLE_ROWS] for word in each]
        are_numbers = sum(as_number(word) is not None for word in words) > 0.8 * len(words)
        varieties = [len(set(each)) for each in sentences[:SAMPLE_ROWS] if len(each) > 1]
        if not are_numbers and set(varieties) != {1}:
            return name
    return "1"


def has_positions(sentences: Sequence[Sequence[str]]) -> bool:
    """Whether each character is followed by its place in its word, as in Weibo's `北0 京1`."""
    words = [word for each in sentences[:SAMPLE_ROWS] for word in each]
    marked = [word for word in words if _POSITION.fullmatch(word, 1)]
    is_chinese = 2 * sum(not word.isascii() for word in marked) > len(marked)
    return is_chinese and len(marked) > 0.9 * len(words)


def without_positions(words: Sequence[str]) -> list[str]:
    return [_POSITION.sub("", word) for word in words]


def spaced(words: Sequence[str]) -> list[str]:
    """Each word with the space that would be written before it: none beside Chinese."""
    written = list(words[:1])
    for before, word in pairwise(words):
        left, right = (fold(each) if each[1:].isalpha() else each for each in (before, word))
        joined = _UNSPACED.match(left[-1:]) or _UNSPACED.match(right)
        written.append(word if joined else f" {word}")
    return written


def _cells(line: str) -> list[str]:
    return (
        [cell.strip() for cell in line.split("\t") if cell.strip()]
        if "\t" in line
        else line.split()
    )


def _has_tag(cells: list[str]) -> bool:
    return any(map(TAG.fullmatch, cells[1:] or cells))


def _is_comment(line: str, cells: list[str]) -> bool:
    return line.startswith("#") and ("=" in cells or not TAG.fullmatch(cells[-1]))


def _fitted(cells: list[str], width: int) -> list[str]:
    """A tag alone belongs to a space, in a file with one character a line."""
    return cells if len(cells) == width else [*(cells[:-1] + [" "] * width)[: width - 1], cells[-1]]
