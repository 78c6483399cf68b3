"""What can be shown, with no word of where. Every string is plain text, and stays so."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "strong", "quiet", "good", "bad", "warning", "note", "champion", "match"]

_TONES: dict[str, Tone] = {
    "champion": "champion",
    **dict.fromkeys(("accepted", "former champion", "passed", "promote", "better", "held"), "good"),
    **dict.fromkeys(("refused", "drifted", "rolled back", "saw purged text"), "bad"),
    **dict.fromkeys(("failed", "refuse", "worse"), "bad"),
    **dict.fromkeys(("collected", "the reference", "within noise"), "quiet"),
}


@dataclass(frozen=True, slots=True)
class Span:
    """A run of text. One whose tone is `match` is also set in «», which need no colour."""

    text: str
    tone: Tone = "plain"
    shape: Literal["text", "badge", "highlight"] = "text"
    link: str = ""  # the `anchor` of a section of the same page


Text = str | Span | Sequence[str | Span]

BREAK = Span("\n")


def spans(text: Text) -> list[Span]:
    parts = [text] if isinstance(text, str | Span) else text
    return [Span(part) if isinstance(part, str) else part for part in parts]


def plain(text: Text) -> str:
    return text if isinstance(text, str) else "".join(span.text for span in spans(text))


def joined(texts: Iterable[Text], between: str | Span = BREAK) -> list[str | Span]:
    """By default, each on a line of its own. Empty ones are left out."""
    parts: list[str | Span] = []
    for text in filter(plain, texts):
        parts += [between, *spans(text)]
    return parts[1:]


def badge(word: str) -> Span:
    """A standing or a result, in the colour that it has everywhere."""
    return Span(word, _TONES.get(word, "warning"), "badge")


def badges(words: Iterable[str]) -> list[str | Span]:
    return joined(map(badge, words), ", ")


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Lines:
    """Paths, commands or code. They are never wrapped, so that they can be copied."""

    lines: Sequence[Text]


@dataclass(frozen=True)
class Facts:
    """Labelled values. One that is empty is left out."""

    facts: Sequence[tuple[str, Text | None]]
    wraps: bool = True
    tiles: bool = False  # the first line of each is set large, where type has sizes

    @property
    def rows(self) -> list[tuple[str, Text]]:
        return [(label, value) for label, value in self.facts if value and plain(value)]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[Text]]
    header: Sequence[str] = ()
    right: Sequence[int] = ()  # the columns that hold numbers
    wraps: bool = True
    brief: int | None = None  # the most rows in a terminal, where --json has the rest


@dataclass(frozen=True)
class Quote:
    """Some of a document's text."""

    text: Text
    source: str = ""  # its id, by which a take-down finds the quotation on a stored page
    note: str = ""


@dataclass(frozen=True)
class Series:
    """A line chart: the points of each name."""

    title: str
    lines: Mapping[str, Sequence[tuple[float, float | None]]]
    x_label: str = ""
    x_ticks: Mapping[float, str] | None = None


@dataclass(frozen=True)
class Image:
    """A stored drawing. A terminal says where it is."""

    title: str
    svg: bytes
    location: str


@dataclass(frozen=True)
class Node:
    key: str
    title: str
    marks: Sequence[str] = ()  # words for badges; the first gives the node its colour
    note: str = ""
    details: Sequence[Text] = ()
    under: str | None = None  # the key of the node above it, where the graph is drawn as a tree
    column: str = ""  # where it is drawn in columns
    link: str = ""


@dataclass(frozen=True)
class Edge:
    start: str
    end: str
    grew: bool = False  # the end is a later version of the start


@dataclass(frozen=True)
class Graph:
    """A tree in a terminal, a Mermaid flowchart in Markdown, and columns in HTML."""

    nodes: Sequence[Node]
    edges: Sequence[Edge]
    columns: Sequence[str] = ()


@dataclass
class Section:
    """It is left out if all that it holds is empty."""

    title: Text
    blocks: "Blocks"
    fold: Literal["open", "closed"] | None = None  # whether a reader may fold it, and its start
    anchor: str = ""

    def __post_init__(self) -> None:
        self.blocks = visible(self.blocks)


Block = Paragraph | Bullets | Lines | Facts | Table | Quote | Series | Image | Graph | Section
Blocks = Iterable[Block]


def visible(blocks: Blocks) -> list[Block]:
    """Less those that are empty, so that whoever builds blocks need not ask."""
    return [block for block in blocks if _has_content(block)]


def _has_content(block: Block) -> bool:
    match block:
        case Paragraph(text):
            return bool(plain(text))
        case Bullets(items) | Lines(items):
            return bool(items)
        case Facts() | Table():
            return bool(block.rows)
        case Series():
            return any(block.lines.values())
        case Graph():
            return bool(block.nodes)
        case Section():
            return bool(block.blocks)
    return True
