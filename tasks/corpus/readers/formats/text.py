"""Plain text, in which a document is the file, a line, or a block between blank lines."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from statistics import median

from danlu.io.decoding import is_longer
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.file_kinds import names_one_text_file
from tasks.corpus.readers.reader import Guess, Reader
from tasks.corpus.records import Record

_LAYOUTS = {"file": "one document", "line": "a document a line", "block": "a document a block"}
_FEW, _MANY = 20, 100  # paragraphs: most articles have fewer, and hardly any has more
_ARTICLE = "as few as an article has"
_HEADING = 100  # characters at most
_SPEECH, _INDENT = re.compile(r"\s*[\"“‘「『—]"), re.compile("\u3000")
_SENTENCE_END = re.compile(r"[.!?。！？…\"”’」)）]\s*$")


class TextReader(Reader):
    formats = ("text",)
    title = "text"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return not entry.is_binary

    @cached_property
    def _guess(self) -> Guess:
        alone = names_one_text_file(self.source) and not self.entry.member
        return guess_layout(self.entry.sample_lines, alone, self.entry.fits_in_head)

    @property
    def layout(self) -> str:
        return self._guess.likely[0] if self.source.layout == "auto" else self.source.layout

    def choices(self) -> list[str]:
        return [_LAYOUTS[self.layout]]

    def guesses(self) -> list[Guess]:
        return [self._guess]

    def records(self) -> Iterator[Record]:
        if self.layout == "file":
            text = self.entry.text()
            fix = "set `layout: line` or `layout: block`, or raise `max_record_bytes`"
            yield self.oversized("", fix) if text is None else Record("", _trimmed(text))
            return
        lines = enumerate(self.entry.lines(), 1)
        if self.layout == "block":
            documents = _blocks(lines, self.source.max_record_bytes)
        else:
            documents = ((number, line) for number, line in lines if line is None or line.strip())
        for number, text in documents:
            position = f"line {number}"
            yield self.oversized(position) if text is None else Record(position, text.strip())


def _trimmed(text: str) -> str:
    """Strips blank lines from both ends, but keeps the first line's indent."""
    indent = text[: len(text) - len(text.lstrip())].rpartition("\n")[2]
    return indent + text.strip()


def _blocks(
    lines: Iterable[tuple[int, str | None]], max_bytes: int
) -> Iterator[tuple[int, str | None]]:
    """Yields the number of each block's first line, and its text or None if past the limit."""
    start, length, block = 0, 0, []
    for number, line in _then_a_blank(lines):
        if line is None or line.strip():
            start = start or number
            length += max_bytes + 1 if line is None else len(line)
            if length <= max_bytes:
                block.append(line or "")
        elif start:
            text = "\n".join(block)
            yield start, None if length > max_bytes or is_longer(text, max_bytes) else text
            start, length, block = 0, 0, []


def _then_a_blank(lines: Iterable[tuple[int, str | None]]) -> Iterator[tuple[int, str | None]]:
    yield from lines
    yield 0, ""


def guess_layout(lines: list[str], alone: bool, complete: bool) -> Guess:
    """Guesses from a file's first lines. `alone` is for a file that is the whole of its source."""
    filled = [line.rstrip() for line in lines if line.strip()]
    blocks = [text or "" for _, text in _blocks(enumerate(lines, 1), 10**9)]
    if len(filled) < 2:
        if complete:
            return Guess("layout", ("file",), ("line", "block"), "one line")
        return Guess("layout", ("line",), ("file", "block"), "very long lines")
    # A few blank lines among many full ones are slips, not separators.
    stray_blanks = len(blocks) < 5 and len(filled) > 2 * len(blocks)
    long_lines = median(map(len, filled)) > 200 and len(filled) > 10 * len(blocks)
    by_line = len(blocks) == 1 or long_lines or (stray_blanks and not _are_even(blocks))
    split, units = ("line", filled) if by_line else ("block", blocks)
    counted = f"{'' if complete else 'over '}{len(units):,} {split}s"
    is_wrapped = _is_wrapped(filled)
    if by_line and is_wrapped:
        one_block = ("block",) if len(filled) < 5 * _MANY else ()
        return Guess("layout", ("file",), one_block, f"{counted}, wrapped at a margin")

    likely, sign = _likely_layouts(units, split, alone, complete)
    if sign == _ARTICLE and len(filled) >= 2 * _MANY and not is_wrapped:
        likely, sign = ("block", "line"), f"of {len(filled):,} lines in all"
    # Only in a long file is it sure. A short one goes the way of the rest of its source.
    allowed = [*likely, *(["file", split] if complete and len(units) < 5 * _MANY else [])]
    if by_line and complete and len(filled) < _MANY:
        allowed.append("block")  # of which it is one
    is_unbroken = len(filled) < max(_FEW, 1.1 * len(blocks)) and not is_wrapped
    if "block" in allowed and is_unbroken:
        allowed.append("line")  # since its blocks are lines
    others = tuple(layout for layout in _LAYOUTS if layout in allowed and layout not in likely)
    return Guess("layout", likely, others, f"{counted}, {sign}")


def _likely_layouts(
    units: list[str], split: str, alone: bool, complete: bool
) -> tuple[tuple[str, ...], str]:
    """Whether these are the paragraphs of one work or a collection, and what shows it."""

    def share(pattern: re.Pattern[str]) -> float:
        return sum(bool(pattern.match(unit)) for unit in units) / len(units)

    speech, is_indented = share(_SPEECH), share(_INDENT) > 0.2
    # Where all are in quotation marks, an export put them there.
    if (0.05 if is_indented else 0.2) < speech < 0.9:
        return ("file",), "many of which begin with speech, as in a story"
    if is_indented:
        return ("file",) if complete else ("file", split), "indented as paragraphs are"
    if alone:
        return (split,), "in the source's only file"
    headings = _headings(units)
    if len(headings) > max(2, len(units) / 50) and (len(units) >= _MANY or not complete):
        return ("file",) if complete and split == "block" else ("file", split), "with headings"
    if (units[0] in headings or len(headings) > 2) and len(units) < _MANY and complete:
        return ("file",), "with a title or headings"
    if not complete or len(units) >= _MANY:
        return (split,), "with no sign of being one work"
    if len(units) < (_FEW if split == "line" else 2 * _FEW):
        return ("file",), _ARTICLE
    both = ("line", "file") if split == "line" else ("file", "block")
    return both, "which may be documents or the paragraphs of one"


def _headings(units: list[str]) -> list[str]:
    """Finds short phrases among paragraphs that end as sentences do."""
    unfinished = [unit for unit in units if not _SENTENCE_END.search(unit[-8:])]
    longest = min(_HEADING, median(map(len, units)) / 2)
    headings = [unit for unit in unfinished if len(unit) <= longest and "\n" not in unit]
    return headings if len(unfinished) - len(headings) < len(units) / 3 else []


def _are_even(blocks: list[str]) -> bool:
    """Whether each block is a few lines, as documents with a sentence a line are."""
    return all(1 <= block.count("\n") < 12 for block in blocks)


def _is_wrapped(lines: list[str]) -> bool:
    """Whether lines end at a margin rather than where their sentences do."""
    lengths = sorted(map(len, lines))
    margin = lengths[int(0.9 * (len(lines) - 1))]
    at_margin = [line for line in lines if 0.8 * margin <= len(line) <= margin]
    unfinished = sum(not _SENTENCE_END.search(line) for line in at_margin)
    return 25 <= margin <= 200 and unfinished > 0.4 * len(lines) and _some_end_midline(lines)


def _some_end_midline(lines: list[str]) -> bool:
    return any(re.search(r"\w[.!?] +\w|[。！？]\w", line) for line in lines)
