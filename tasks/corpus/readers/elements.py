"""The repeated element of a markup file, cut out one by one so that a bad one spoils no other."""

import re
from collections.abc import Iterator

from danlu.errors import InputError
from danlu.io.decoding import is_longer
from tasks.corpus.readers.entries import Entry


def elements_of(entry: Entry, tag: str, root: str = "") -> Iterator[tuple[str, str | None]]:
    """The position and the markup of each, which is None past the limit on a record's size."""
    limit, opening, closing = entry.source.max_record_bytes, f"<{tag}", f"</{tag}>"
    inside: list[str] | None = None
    line, start, length, outside = 1, 0, 0, ""
    for piece in _split_at(entry.blocks(), re.compile(f"({opening}(?=[\\s>])|{closing})")):
        if piece == opening and inside is None:
            inside, start, length = [], line, 0
        line += piece.count("\n")
        if inside is None:
            outside = (outside + piece).rstrip()[-200:]
            continue
        if (length := length + len(piece)) <= limit:
            inside.append(piece)
        if piece == closing:
            markup, inside, outside = "".join(inside), None, ""
            yield f"line {start}", None if length > limit or is_longer(markup, limit) else markup
    if inside is not None or (root and f"</{root}>" not in outside):
        cause = f"the file is truncated: `<{root or tag}>` is never closed"
        raise InputError(cause, f"{entry.place}, line {line}", "download or copy it again")


def _split_at(blocks: Iterator[str], tags: re.Pattern[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        text = rest + block
        cut = text.rfind("<", -32)  # a tag there may end in the next block
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield from tags.split(text)
    yield from tags.split(rest)
