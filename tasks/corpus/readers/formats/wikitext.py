"""The WikiText data sets, an article a document, with their tokenisation undone."""

import re
from collections.abc import Iterator
from itertools import chain

from danlu.io.decoding import is_longer
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import Reader
from tasks.corpus.records import Record

_TITLE = re.compile(r" ?= ([^=].*) =")
_ENDS_IN_A_SYMBOL = re.compile(r" [^\W\d]\w?$")
_HEADING = re.compile(r"^(?:= ){2,}(.*?)(?: =){2,}$")
_TOKENISATION = (
    (re.compile(r" @([-.,])@ "), r"\1"),
    (re.compile(r" (?=[.,;:!?%)\]](?: |$)|'(?:s|t|d|m|ll|re|ve)\b)|(?<=[(\[$£]) "), ""),
    (re.compile(r'" ([^"]*?) "'), r'"\1"'),
)


class WikiTextReader(Reader):
    formats = ("wikitext",)
    title = "WikiText"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        first = entry.sample.lstrip().partition("\n")[0]
        return bool(_TITLE.fullmatch(first.rstrip())) and (
            " . " in entry.sample or " .\n" in entry.sample
        )

    def choices(self) -> list[str]:
        return ["a document an article"]

    def records(self) -> Iterator[Record]:
        limit, start, length, above = self.source.max_record_bytes, 0, 0, ""
        lines: list[str] = []
        for number, line in enumerate(chain(self.entry.lines(), ["", "= End ="]), 1):
            if start and line and _opens_article(line, above):
                text = "\n".join(lines)
                too_long = length > limit or is_longer(text, limit)
                position = f"line {start}"
                title = {"title": lines[0]} if lines else None
                yield (
                    self.oversized(position) if too_long else Record(position, text, details=title)
                )
                start, length, lines = 0, 0, []
            if line is None or line.strip():
                start = start or number
                length += limit + 1 if line is None else len(line)
                if line and length <= limit:
                    lines.append(_untokenised(line, is_first=not lines))
            above = line or ""


def _opens_article(line: str, above: str) -> bool:
    """A formula that is broken across lines can look like a title, but it continues a sentence."""
    if not (title := _TITLE.fullmatch(line.rstrip())):
        return False
    return not (_ENDS_IN_A_SYMBOL.search(above.rstrip()) and _ENDS_IN_A_SYMBOL.search(title[1]))


def _untokenised(line: str, is_first: bool) -> str:
    title = _TITLE.fullmatch(line.rstrip()) if is_first else None
    line = title[1] if title else _HEADING.sub(r"\1", line.strip())
    for pattern, replacement in _TOKENISATION:
        line = pattern.sub(replacement, line)
    return line
