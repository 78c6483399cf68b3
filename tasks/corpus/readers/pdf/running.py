"""Running headers, running footers and page numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from tasks.corpus.readers.pdf.lines import CELL_MARK, Line

_MOST_ROWS = 3  # in one header or footer
_PAGE_NUMBER = re.compile(
    r"[-–—·\[( ]*(?:(?:page|p\.|seite|第) ?)?(?:\d{1,4}|(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3}))"
    r"(?: ?[页頁])?(?:[ ,，]*(?:/|of|von|/? ?共) ?\d{1,4} ?[页頁]?)?[-–—·\]) ]*",
    re.IGNORECASE,
)
_OUTER_NUMBER = re.compile(r"^\d{1,4}\b(?![.,)、])|(?<![\d.,])\d{1,4}$")


def without_running_lines(pages: list[list[Line]], height: float, pitch: float) -> list[list[Line]]:
    """`height` is that of the body's letters, and `pitch` the distance between its lines."""
    margins = [_margins(page, height, pitch) for page in pages]
    seen_on = defaultdict(set)
    for number, lines in enumerate(margins):
        for line in lines:
            for trait in _traits(line, number):
                seen_on[trait].add(number)
    # The last line of a page may happen to recur too, but where other pages have their body.
    in_body = Counter(
        place
        for page, lines in zip(pages, margins, strict=True)
        for place in {_place(line) for line in page if line not in lines}
    )
    fewest = 2 if len(pages) < 6 else 3

    def is_running(line: Line, number: int) -> bool:
        cells = line.text.split(CELL_MARK)
        # A bare number beside other words may be a table's, or a section's.
        ends = [cell for cell in (cells[0], cells[-1]) if len(cells) == 1 or not cell.isalnum()]
        if len(cells) < 4 and any(map(_PAGE_NUMBER.fullmatch, ends)):
            return True
        # A heading such as "Chapter 2" recurs too, but in larger type and not on most pages.
        needed = fewest if line.height < 1.2 * height else max(fewest, 0.8 * len(pages))
        needed = max(needed, in_body[_place(line)])
        return any(len(seen_on[trait]) >= needed for trait in _traits(line, number))

    running = [{line for line in lines if is_running(line, n)} for n, lines in enumerate(margins)]
    kept = [[line for line in page if line not in running[n]] for n, page in enumerate(pages)]
    return kept if any(kept) else pages


def _place(line: Line) -> int:
    return round(line.top / 4)


def _traits(line: Line, page: int) -> Iterator[tuple[int, str | int]]:
    """What stays the same from page to page: its place, with its words or its way of counting."""
    place = _place(line)
    if len(numbers := re.findall(r"\d+", line.text)) < 2 or line.text.count(CELL_MARK) < 3:
        yield place, re.sub(r"\d+", "#", line.text) if len(numbers) < 9 else line.text
    if not line.text.endswith((".", "。")):  # as a footnote does
        for number in _OUTER_NUMBER.findall(line.text):
            yield place, int(number) - page


def _margins(page: list[Line], height: float, pitch: float) -> list[Line]:
    """The few rows at its top and its foot that stand apart from the rest."""
    ordered = sorted(page, key=lambda line: line.top)
    gap = max(1.25 * pitch, 1.3 * height)
    return _outermost(ordered, gap) + _outermost(ordered[::-1], gap)


def _outermost(lines: list[Line], gap: float) -> list[Line]:
    rows, apart = 1, 0
    for index in range(1, len(lines)):
        if not lines[index].is_level_with(lines[index - 1]):
            if abs(lines[index].top - lines[index - 1].top) > gap:
                apart = index
            if (rows := rows + 1) > _MOST_ROWS:
                break
    if not apart and lines:  # one that is close to the body is still set differently
        first, *others = lines[:4]
        alike = (abs(o.left - first.left) + abs(o.height - first.height) < 0.5 for o in others)
        apart = int(bool(_PAGE_NUMBER.fullmatch(first.text)) or not any(alike))
    return lines[:apart]
