"""The lines of one page, in reading order.

That is the order in which they are drawn, which is their author's in nearly every file. The
exception is columns that are drawn a row at a time.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from tasks.corpus.readers.formats.pdf.extractor import Piece

CELL_MARK = " | "
UNSPACED = "\u2e80-\u2fdf\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff"
_STRAY_SPACE = re.compile(f"(?<=[{UNSPACED}]) +(?=[{UNSPACED}])|(?<= ) +")
# Fonts draw these with the glyphs of ordinary characters, and PDF writers then name the wrong one.
_LOOKALIKES = {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0x2F00, 0x2FD6), *range(0xFB00, 0xFB07), *range(0xFE10, 0xFE49), 0xA0)
} | str.maketrans(
    "⺟⺠⻁⻄⻅⻆⻉⻋⻑⻒⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳\u2010\t",
    "母民虎西见角贝车長镸长门青韦页风飞食马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟- ",
)
_MARKER = re.compile(r"[^\w\s]|o|[(（\[]?(\d[\d.]{0,6}|[a-zA-Z]|[ivx]{2,4})[.)）\]、]|\d+(\.\d+)+")
_FEWEST_COLUMN_LINES = 3
PROSE_WIDTH = 9  # in letter heights; what is narrower is a label or a cell
_NARROW_COLUMN = 20


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return max(self.bottom - self.top, 0.1)

    @property
    def is_wide(self) -> bool:
        return self.right - self.left > PROSE_WIDTH * self.height

    def is_level_with(self, other: "Line") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared > 0.4 * min(self.height, other.height)


def lines_of(pieces: list[Piece]) -> list[Line]:
    """Joins pieces into lines, less watermarks and stamps, which are at an angle to the rest."""
    angles: Counter[int] = Counter()
    for text, *_, angle in pieces:
        angles[angle] += len(text)
    usual = max(angles, key=angles.__getitem__, default=0)
    rows: list[list[Line]] = []
    turned = []
    for text, left, top, right, bottom, angle in pieces:
        line, turn = Line(_plain(text), left, top, right, bottom), (angle - usual + 22) % 360
        if not line.text:
            continue
        if turn > 44:  # slanted type counts as a slight turn
            if (angle - usual) % 90 == 0 and angles[angle] > angles[usual] / 5:
                turned.append(line)
        elif rows and rows[-1][-1].is_level_with(line) and line.left > rows[-1][-1].left:
            _extend(rows[-1], line)
        else:
            rows.append([line])
    return _as_lines(_in_columns(rows)) + turned


def _plain(text: str) -> str:
    if text.isascii():
        return " ".join(text.split())
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _STRAY_SPACE.sub("", text.translate(_LOOKALIKES)).strip()


def _extend(row: list[Line], line: Line) -> None:
    last = row[-1]
    gap = (line.left - last.right) / max(last.height, line.height)
    if gap < 0.8 or (len(row) == 1 and _MARKER.fullmatch(last.text)):
        row[-1] = _joined([last, line], " " if gap > 0.12 else "")
    else:
        row.append(line)


def _joined(parts: list[Line], mark: str) -> Line:
    longest = max(parts, key=lambda part: len(part.text))
    text = mark.join(part.text for part in parts)
    return replace(longest, text=text, left=parts[0].left, right=parts[-1].right)


def _in_columns(rows: list[list[Line]]) -> list[list[Line]]:
    """Puts the rows of each column in turn, where rows were drawn across columns of prose."""
    starts = Counter(
        round(right.left / 3)
        for row in rows
        for left, right in pairwise(row)
        if left.is_wide and right.is_wide and not _ends_a_cell(left, right)
    )
    gutters = sorted(3 * start - 3 for start, n in starts.items() if n >= _FEWEST_COLUMN_LINES)
    if not gutters:
        return rows
    ordered: list[list[Line]] = []
    columns: list[list[list[Line]]] = [[] for _ in range(len(gutters) + 1)]
    for row in [*rows, []]:
        spans = not row or any(part.left < x < part.right for part in row for x in gutters)
        waiting = [column[-1][0] for column in columns if column]
        if spans or (waiting and row[0].top - max(w.bottom for w in waiting) > 1.5 * row[0].height):
            ordered += [parts for column in columns for parts in column]
            columns = [[] for _ in columns]
        cells: dict[int, list[Line]] = {}
        for part in row:
            cells.setdefault(0 if spans else sum(x <= part.left for x in gutters), []).append(part)
        for number, parts in cells.items():
            (ordered if spans else columns[number]).append(parts)
    return ordered


def _ends_a_cell(left: Line, right: Line) -> bool:
    """The cells of a table begin afresh, or with a figure. Wrapped prose seldom does."""
    return all(part.text[0].isupper() or part.text[0].isdigit() for part in (left, right))


def _as_lines(rows: list[list[Line]]) -> list[Line]:
    """Justifying a line can stretch its spaces too, but not far, and not in step with the next."""
    lines = []
    for index, (above, row, below) in enumerate(
        zip([[], *rows], rows, [*rows[1:], []], strict=False)
    ):
        gaps = [(b.left - a.right) / a.height for a, b in pairwise(row)]
        far = bool(gaps) and max(gaps) > 3 and (len(gaps) == 1 or max(gaps) - min(gaps) > 0.05)
        is_table = far or _are_aligned(row, above) or _are_aligned(row, below)
        if is_table and _fills_a_narrow_column(row, gaps, rows[max(0, index - 8) : index + 9]):
            is_table = False
        lines.append(_joined(row, CELL_MARK if is_table else " "))
    return lines


def _fills_a_narrow_column(row: list[Line], gaps: list[float], nearby: list[list[Line]]) -> bool:
    """Whether two or three words were spread evenly to fill the line of a narrow column."""
    is_narrow = row[-1].right - row[0].left < _NARROW_COLUMN * row[0].height
    whole = (parts[0] for parts in nearby if len(parts) == 1 and parts[0].is_wide)
    is_flush = any(
        abs(line.right - row[-1].right) + abs(line.left - row[0].left) < 1 for line in whole
    )
    return is_narrow and is_flush and max(gaps) - min(gaps) < 0.2


def _are_aligned(row: list[Line], other: list[Line]) -> bool:
    def edges(a: Line, b: Line) -> tuple[float, ...]:
        return a.right, b.left, (b.left + b.right) / 2

    return len(row) == len(other) > 1 and all(
        min(abs(x - y) for x, y in zip(edges(*mine), edges(*theirs), strict=True)) < 0.5
        or (len(row) > 2 and abs(mine[1].right - theirs[1].right) < 0.5)
        for mine, theirs in zip(pairwise(row), pairwise(other), strict=True)
    )
