"""Joins lines into the paragraphs that they were, across columns and pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from tasks.corpus.readers.formats.pdf.lines import CELL_MARK, PROSE_WIDTH, UNSPACED, Line

_FIRST_WORD = re.compile(f"[（《「]*(?:[{UNSPACED}]|[^ {UNSPACED}]+)[，。、）》」；：！？]*")
_SENTENCE_END = re.compile(r"[.!?:。！？：…][\"'”’」』)）]*$")
_ITEM = re.compile(
    r"[•◦▪■●○‣]|[-–·*] |[(\[]?(?:\d{1,2}|[a-z])[.)\]] |[(（]?[一二三四五六七八九十\d]{1,3}[、)）]"
    r"|第[一二三四五六七八九十百零\d]+[章节節条條] "
)
_CONTENTS_ENTRY = re.compile(r"(?:[.·…] ?){5}[ |]*(?:\d+|[ivx]+)$")
_LETTER = rf"[^\W\d_{UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+(?:-{_LETTER}+)*")
_BROKEN_WORD = re.compile(f"(?<!{_LETTER})({_LETTER}++)-\n({_LETTER}+)")
_PREFIXES = ("com", "con", "for", "inter", "out", "over", "per", "pre", "pro", "sub", "under")
_NEIGHBOURS = 3  # lines either way, from which a column's edges are found


@dataclass(frozen=True)
class _Placed:
    line: Line
    page: int
    indent: float  # from its column's left edge
    room: float  # left before its column's right edge

    @property
    def is_in_wide_column(self) -> bool:
        line = self.line
        return self.indent + line.right - line.left + self.room > PROSE_WIDTH * line.height


def prose_of(pages: list[list[Line]]) -> str:
    """Returns the pages' text, in which each paragraph, heading, item or table row is a block."""
    pitches = _pitches(pages)
    sizes: Counter[float] = Counter()
    for page in pages:
        for line in page:
            sizes[round(line.height, 1)] += len(line.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    pages = _without_running_lines(pages, body, min(pitches.get(round(body), 0), 2.5 * body))
    paragraphs: list[list[_Placed]] = []
    current = in_body = None  # the last paragraph, and the last in the body's type
    for placed in (each for number, page in enumerate(pages) for each in _placed(page, number)):
        if current and _continues(current[-1], placed, pitches):
            current.append(placed)
        elif in_body and in_body is not current and _resumes(in_body[-1], placed):
            (current := in_body).append(placed)  # after a footnote, a caption or a table
        else:
            paragraphs.append(current := [placed])
        line = placed.line
        if line.height > 1.1 * body:  # no sentence runs past a heading
            in_body = None
        elif line.height > 0.93 * body and line.is_wide and CELL_MARK not in line.text:
            in_body = current
    blocks = ("\n".join(placed.line.text for placed in paragraph) for paragraph in paragraphs)
    return _unwrapped([block for block in blocks if not _CONTENTS_ENTRY.search(block[-40:])])


def _pitches(pages: list[list[Line]]) -> dict[int, float]:
    """Finds, for each size of type, the usual distance from one line of a paragraph to the next."""
    steps = Counter(
        (round(above.height), round(line.top - above.top))
        for page in pages
        for above, line in pairwise(page)
        if _is_under(above, line) and _is_same_size(above, line) and above.is_wide
        if not _SENTENCE_END.search(above.text[-4:])
    )
    return dict(reversed([step for step, _ in steps.most_common()]))


def _placed(page: list[Line], number: int) -> Iterator[_Placed]:
    for index, line in enumerate(page):
        column = [line]
        for nearby in (page[max(0, index - _NEIGHBOURS) : index], page[index + 1 :][:_NEIGHBOURS]):
            column += [
                other
                for other in nearby
                if _overlap(line, other) and _is_same_size(line, other)
                if abs(other.top - line.top) < 3 * _NEIGHBOURS * line.height
            ]
        left, right = min(each.left for each in column), max(each.right for each in column)
        yield _Placed(line, number, line.left - left, right - line.right)


def _continues(last: _Placed, this: _Placed, pitches: dict[int, float]) -> bool:
    above, line = last.line, this.line
    if last.page != this.page or not _is_under(above, line):
        return _resumes(last, this)
    pitch = pitches.get(round(above.height), 1.5 * above.height)
    if not _may_follow(above, line) or line.top - above.top > 1.2 * pitch + 1:
        return False
    if _SENTENCE_END.search(above.text[-4:]):
        indented = line.left - above.left > 0.6 * line.height and not _ITEM.match(above.text)
        return _is_full(last, line) and not indented and not _ITEM.match(line.text)
    if line.text[0].islower() and not _ITEM.match(line.text):
        return True
    return _is_full(last, line) and not _starts_an_item(above, line)


def _resumes(last: _Placed, this: _Placed) -> bool:
    """Whether a sentence goes on in another column or page, or after something else."""
    above, line = last.line, this.line
    if not _may_follow(above, line) or this.page > last.page + 1 or _ITEM.match(line.text):
        return False
    if not (above.is_wide or _is_full(last, line)) or _SENTENCE_END.search(above.text[-4:]):
        return False
    moved_on = this.page > last.page or (line.top < above.top and not _overlap(above, line))
    if line.text[0].islower():
        return moved_on or _is_full(last, line)
    return moved_on and _is_full(last, line) and this.indent < 0.6 * line.height


def _may_follow(above: Line, line: Line) -> bool:
    return _is_same_size(above, line) and CELL_MARK not in above.text + line.text


def _starts_an_item(above: Line, line: Line) -> bool:
    """A number at the start of a line may also be the end of a sentence."""
    item = _ITEM.match(line.text)
    return bool(item and (not item[0][0].isalnum() or _ITEM.match(above.text) or item[0][0] > "z"))


def _is_full(last: _Placed, line: Line) -> bool:
    """Whether the next line's first word would not have fitted on it."""
    word = _FIRST_WORD.search(line.text)
    width = (line.right - line.left) * (len(word[0] if word else "") + 1) / len(line.text)
    return last.is_in_wide_column and last.room < 1.3 * width + line.height


def _is_under(above: Line, line: Line) -> bool:
    return 0 < line.top - above.top < 4 * above.height and _overlap(above, line)


def _overlap(one: Line, other: Line) -> bool:
    """Whether they are in one column. A paragraph's last line may be shorter than an indent."""
    reach = 0 if one.is_wide and other.is_wide else 2 * one.height
    return min(one.right, other.right) + reach > max(one.left, other.left)


def _is_same_size(one: Line, other: Line) -> bool:
    return abs(one.height - other.height) < 0.07 * max(one.height, other.height)


def _unwrapped(blocks: list[str]) -> str:
    """A hyphen at the end of a line stays if the rest of the text suggests that it belongs."""
    text = "\0".join(blocks).replace("\xad\n", "").replace("\xad", "")
    words = Counter(_WORD.findall(_BROKEN_WORD.sub(" ", text).lower()))
    broken = [(start.lower(), end.lower()) for start, end in _BROKEN_WORD.findall(text)]
    parts = {part for word in words for part in word.split("-")}
    hyphenates = any(start + end in words for start, end in broken)
    seldom = len(broken) < (text.count("\n") - 50) / 50  # too seldom for a typesetter's doing

    def mended(match: re.Match[str]) -> str:
        start, end = match[1].lower(), match[2].lower()
        whole, compound = words[start + end], words[f"{start}-{end}"]
        known = [len(half) > 2 and half in parts for half in (start, end)]
        if whole or compound:
            keeps = compound > whole
        elif match[1][-1].islower() != match[2][0].islower():  # Anglo-Dutch, DNA-based
            keeps = True
        elif hyphenates:  # an ending as long as this is a word
            keeps = known[0] and (known[1] or (len(end) > 6 and start not in _PREFIXES))
        else:
            keeps = seldom or any(known)
        return f"{match[1]}-{match[2]}" if keeps else match[1] + match[2]

    text = _BROKEN_WORD.sub(mended, text)
    text = re.sub(f"(?<=[{UNSPACED}])\n|\n(?=[{UNSPACED}])|(?<=\\S[-–—/])\n|\n(?=—\\w)", "", text)
    return text.replace("\n", " ").replace("\0", "\n\n")


# Running headers, running footers and page numbers


_MOST_ROWS = 3  # in one header or footer
_PAGE_NUMBER = re.compile(
    r"[-–—·\[( ]*(?:(?:page|p\.|seite|第) ?)?(?:\d{1,4}|(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3}))"
    r"(?: ?[页頁])?(?:[ ,，]*(?:/|of|von|/? ?共) ?\d{1,4} ?[页頁]?)?[-–—·\]) ]*",
    re.IGNORECASE,
)
_OUTER_NUMBER = re.compile(r"^\d{1,4}\b(?![.,)、])|(?<![\d.,])\d{1,4}$")


def _without_running_lines(
    pages: list[list[Line]], height: float, pitch: float
) -> list[list[Line]]:
    """Removes them. `height` is that of the body's letters, and `pitch` that between its lines."""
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
    """Yields what may stay the same from page to page: a line's place with its words or count."""
    place = _place(line)
    if len(numbers := re.findall(r"\d+", line.text)) < 2 or line.text.count(CELL_MARK) < 3:
        yield place, re.sub(r"\d+", "#", line.text) if len(numbers) < 9 else line.text
    if not line.text.endswith((".", "。")):  # as a footnote does
        for number in _OUTER_NUMBER.findall(line.text):
            yield place, int(number) - page


def _margins(page: list[Line], height: float, pitch: float) -> list[Line]:
    """Returns the few rows at a page's top and foot that stand apart from the rest."""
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
