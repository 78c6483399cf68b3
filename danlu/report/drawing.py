"""The lineage graph as SVG: a column for each stage, and time running down the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from danlu.lineage.graph import Graph
from danlu.lineage.lookups import headline
from danlu.lineage.marks import TONES
from danlu.report.charts import as_xml, svg, svg_text, text_width
from danlu.storage import Artifact, Ref
from danlu.wording import counted

# Kinds that only pass something on share a column, or are left out and bridged.
_COLUMNS = (
    "files",
    "corpus",
    "tokenizer",
    "tokens",
    "model",
    "embeddings",
    "evaluation",
    "verdict",
)
_SHARED = {"pretrained": "model", "mix": "tokens"}
_WIDTH, _HEIGHT, _GAP, _ROW, _TOP = 138, 42, 26, 62, 26


@dataclass(frozen=True)
class _Box:
    column: str
    row: int
    title: str
    note: str
    style: str
    ref: str = ""


def anchor(ref: Ref | str) -> str:
    return str(ref).replace("/", ":").replace("@", ":")


def draw_graph(graph: Graph, artifacts: Sequence[Artifact]) -> str:
    """Of artifacts in the order that they were made."""
    boxes, edges = _laid_out(graph, artifacts)
    columns = [name for name in _COLUMNS if any(box.column == name for box in boxes.values())]
    if not columns:
        return ""

    def corner(key: str) -> tuple[int, int]:
        box = boxes[key]
        return 2 + columns.index(box.column) * (_WIDTH + _GAP), _TOP + box.row * _ROW

    parts = [
        svg_text(2 + place * (_WIDTH + _GAP), 14, name, 'class="column"')
        for place, name in enumerate(columns)
    ]
    parts += [_edge(*corner(start), *corner(end)) for start, end in edges]
    parts += [_box(box, *corner(key)) for key, box in boxes.items()]
    height = _TOP + max(box.row for box in boxes.values()) * _ROW + _HEIGHT + 2
    return svg(len(columns) * (_WIDTH + _GAP) - _GAP + 4, height, "Lineage", parts)


def _laid_out(
    graph: Graph, artifacts: Sequence[Artifact]
) -> tuple[dict[str, _Box], list[tuple[str, str]]]:
    boxes: dict[str, _Box] = {}
    edges, row, reached = [], 0, -1
    mixed = {
        ref for each in artifacts if each.ref.kind == "mix" for ref in graph.inputs(str(each.ref))
    }
    shown = [
        str(each.ref)
        for each in artifacts
        if not (each.ref.kind == "tokens" and str(each.ref) in mixed)
    ]
    for ref in _with_imports(graph, shown):
        entry = graph.entries[ref]
        if (column := _SHARED.get(entry.kind, entry.kind)) not in _COLUMNS:
            continue
        if _COLUMNS.index(column) <= reached:  # the line has begun again
            row += 1
        reached = _COLUMNS.index(column)
        title = ref if entry.kind in _SHARED else ref.partition("/")[2]
        boxes[ref] = _Box(column, row, title, *_note_and_style(graph, ref), ref)
        earlier = _drawn_inputs(graph, ref, boxes)
        edges += [(each, ref) for each in earlier]
    for artifact in artifacts:
        if artifact.ref.kind == "corpus":
            ref = str(artifact.ref)
            boxes[f"files {ref}"] = _Box("files", boxes[ref].row, *_files(graph, artifact), "files")
            edges.append((f"files {ref}", ref))
    return boxes, edges


def _with_imports(graph: Graph, refs: list[str]) -> list[str]:
    """Puts first the published models that these started from. Copies of our own are bridged."""
    starts = (each for ref in refs for each in [ref, *graph.inputs(ref)])
    imports = [ref for ref in starts if graph.entries[ref].kind == "pretrained"]
    published = [ref for ref in dict.fromkeys(imports) if not graph.inputs(ref)]
    return published + [ref for ref in refs if ref not in imports]


def _drawn_inputs(graph: Graph, ref: str, boxes: dict[str, _Box]) -> list[str]:
    """What it grew from in its own column, and its inputs in the nearest column to its left."""

    def place(key: str) -> int:
        return _COLUMNS.index(boxes[key].column)

    bridged = [far for each in graph.inputs(ref) if each not in boxes for far in graph.inputs(each)]
    earlier = [each for each in dict.fromkeys(graph.made_from(ref) + bridged) if each in boxes]
    nearest = max((place(each) for each in earlier if place(each) < place(ref)), default=None)
    drawn = [each for each in earlier if place(each) in (nearest, place(ref))]
    if boxes[ref].column == "verdict":  # of its models, the challenger is on its own row
        return sorted(drawn, key=lambda each: boxes[each].row)[-1:]
    return drawn


def _note_and_style(graph: Graph, ref: str) -> tuple[str, str]:
    entry = graph.entries[ref]
    if (word := graph.standings.of(ref).word) != "accepted":
        return "refused for drift" if word == "drifted" else word, TONES[word]
    if entry.altered:
        return entry.altered, entry.altered
    note = headline(entry.kind, entry.metrics).rpartition(", ")[2].removeprefix("validation ")
    return note, str(entry.metrics.get("answer", "accepted")).replace(" ", "-")


def _files(graph: Graph, corpus: Artifact) -> tuple[str, str]:
    def files_of(artifact: Artifact) -> Iterator[tuple[str, str]]:
        return ((f.name, f.sha256) for own in artifact.manifest.sources.values() for f in own)

    parent = corpus.manifest.parent
    known = set(files_of(graph.workspace.get(parent.ref))) if parent else set()
    new = [file[0] for file in files_of(corpus) if file not in known]
    if not new:
        return "no new file", ""
    return new[0], f"and {counted(len(new) - 1, 'other file')}" if len(new) > 1 else "1 new file"


def _edge(x1: int, y1: int, x2: int, y2: int) -> str:
    if x1 == x2:
        x, start = x1 + _WIDTH // 2, y1 + _HEIGHT
        bow = 0 if y2 - y1 == _ROW else _WIDTH * 3 // 4  # round the boxes in between
        curve = f"C{x + bow} {start + 12} {x + bow} {y2 - 12} {x} {y2}"
        return f'<path class="grew" d="M{x} {start}{curve}"/>'
    start, middle, y1, y2 = x1 + _WIDTH, x2 - _GAP // 2, y1 + _HEIGHT // 2, y2 + _HEIGHT // 2
    return (
        f'<path class="edge" d="M{start} {y1}H{x2 - _GAP}C{middle} {y1} {middle} {y2} {x2} {y2}"/>'
    )


def _box(box: _Box, x: int, y: int) -> str:
    shape = (
        f"<title>{as_xml(box.ref or box.title)}</title>"
        f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="7"/>'
        + svg_text(x + 9, y + 18, _fitted(box.title), 'class="title"')
        + svg_text(x + 9, y + 33, _fitted(box.note, 1.15), 'class="note"')
    )
    link = f' href="#{as_xml(anchor(box.ref))}"' if box.ref else ""
    return f'<a class="box {as_xml(box.style)}"{link}>{shape}</a>'


def _fitted(text: str, smallness: float = 1) -> str:
    """Cut at the start, since a version or a month stands at the end."""
    room = (_WIDTH - 18) * smallness
    if text_width(text) <= room:
        return text
    while text_width(f"…{text}") > room:
        text = text[1:]
    return f"…{text}"
