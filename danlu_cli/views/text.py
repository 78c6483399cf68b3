"""Text and tables for the terminal, written the same way everywhere."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from danlu.display.terminal import printable
from danlu.wording import counted as counted
from danlu.wording import duration as duration
from danlu.wording import number as number
from danlu.wording import size as size

_STATUS_STYLES = {"accepted": "green", "passed": "green", "refused": "red", "failed": "red",
                  "champion": "bold yellow", "former champion": "green", "drifted": "red",
                  "rolled back": "red", "saw purged text": "red", "collected": "dim"}  # fmt: skip

Piece = str | tuple[str, str]  # text, or text and its style


def status(word: str) -> Text:
    return Text(*marked(word))


def marked(word: str) -> tuple[str, str]:
    return word, _STATUS_STYLES.get(word, "yellow")


def marked_together(words: Sequence[str]) -> tuple[str, str]:
    """In the colour of the last, since later words qualify the first."""
    return ", ".join(words), marked(words[-1])[1]


def heading(title: str) -> Text:
    return Text(f"\n{printable(title)}", "bold")


def table(
    rows: Iterable[Sequence[str | Text]], header: Sequence[str] = (), right: Sequence[int] = ()
) -> RenderableType:
    """Indented columns with no rules. `right` lists the columns that hold numbers."""
    body = [[Text(printable(c)) if isinstance(c, str) else c for c in row] for row in rows]
    names = header or [""] * len(body[0] if body else ())
    columns = (
        Column(name, justify="right" if place in right else "left", overflow="fold")
        for place, name in enumerate(names)
    )
    grid = Table(*columns, box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for row in body:
        grid.add_row(*row)
    return Padding(grid, (0, 0, 0, 2), expand=False)


def plain_lines(lines: Iterable[Iterable[Piece]]) -> RenderableType:
    """Never wrapped. Rich's tables and trees would take seconds over thousands of lines."""
    segments = []
    for line in lines:
        for piece in line:
            text, style = (piece, "") if isinstance(piece, str) else piece
            segments.append(Segment(printable(text), Style.parse(style) if style else None))
        segments.append(Segment.line())
    return Segments(segments)


def long_table(rows: Sequence[Sequence[Piece]], right: Sequence[int] = ()) -> RenderableType:
    """Like `table`, for any number of rows."""
    texts = [[each if isinstance(each, str) else each[0] for each in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]

    def line(row: Sequence[Piece], own: list[str]) -> Iterator[Piece]:
        plain = ""  # neighbours without a style go as one piece, which is faster to print
        for place, text in enumerate(own):
            room = " " * (widths[place] - _width(text))
            before, after = ("  " + room, "") if place in right else ("  ", room)
            if isinstance(row[place], str):
                plain += before + text + after
            else:
                yield from (plain + before, row[place])
                plain = after
        yield plain.rstrip()

    return plain_lines(map(line, rows, texts))


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def unbroken(line: str) -> Text:
    """An indented path or command that can be copied, however narrow the terminal."""
    return Text(f"  {printable(line)}", no_wrap=True, overflow="ignore")
