"""A lineage as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import islice

from danlu.lineage.graph import Direction, Graph, reach
from danlu.lineage.marks import TONES, marker, words
from danlu.storage import Ref
from danlu.workspace import Workspace

_MAX_ARTIFACTS = 60  # Mermaid draws 500 edges at most, and a reader follows far fewer
_MAX_FILES = 3
# All else goes by its number, so that no name can be read as Mermaid, Markdown or HTML.
_CHARACTER = re.compile(
    r"(?P<plain>[^\W_]|[ /,]|(?<=[^\W_])(?<!www)[._-](?=[^\W_])|@(?=\d+$))|.",
    re.DOTALL | re.IGNORECASE,
)
_STYLES = {
    "source": "fill:#f4f1ea,stroke:#b9b2a3,color:#1f2328",
    "accepted": "fill:#eef4fb,stroke:#7fa3cc,color:#1f2328",
    "unjudged": "fill:#ffffff,stroke:#9a9a9a,color:#1f2328",
    "refused": "fill:#fdecea,stroke:#c0392b,color:#1f2328",
    "champion": "fill:#fff3cd,stroke:#c99700,color:#1f2328,stroke-width:2px",
}


def mermaid(
    workspace: Workspace, ref: Ref | str, direction: Direction = "up", depth: int | None = None
) -> str:
    """The nearest artifacts and, looking up, their source files."""
    root, graph = str(workspace.get(ref).ref), Graph(workspace)
    reached = reach([root], graph.steps(direction), depth)
    nodes = {each: f"a{n}" for n, each in enumerate(islice(reached, _MAX_ARTIFACTS))}
    lines, marks = ["flowchart LR"], marker(graph)
    for each, node in nodes.items():
        marked = words(marks(each) | {"altered": graph.entries[each].altered})
        style = TONES[marked[0]]
        notes = [word for word in marked if word != "accepted"]
        lines.append(f'{node}["{_label(each, *notes)}"]:::{style}')
    lines += _edges(graph, nodes)
    if direction == "up":
        lines += _sources(graph, nodes)
    if hidden := len(reached) - len(nodes):
        lines.append(f'more["and {hidden:,} more artifacts"]:::unjudged')
    lines += [f"classDef {name} {style}" for name, style in _STYLES.items()]
    return "\n  ".join(lines)


def _edges(graph: Graph, nodes: dict[str, str]) -> Iterator[str]:
    shown = {graph.entries[ref].fingerprint: node for ref, node in reversed(nodes.items())}
    for ref, node in nodes.items():
        for earlier in graph.nearest_inputs(ref):
            if start := shown.get(graph.entries[earlier].fingerprint):
                yield f"{start} --> {node}"
        parent = graph.entries.get(graph.entries[ref].parent or "")
        if parent and parent.fingerprint in shown:
            yield f"{shown[parent.fingerprint]} -. grew .-> {node}"


def _sources(graph: Graph, nodes: dict[str, str]) -> Iterator[str]:
    """Each artifact's files, less those that its parent in the chart has already."""
    loaded = graph.workspace.load_all(map(Ref.parse, nodes))
    manifests = {str(artifact.ref): artifact.manifest for artifact in loaded}
    for ref, manifest in manifests.items():
        parent = manifests.get(manifest.parent.ref) if manifest.parent else None
        for number, (name, files) in enumerate(manifest.sources.items()):
            known = {(f.name, f.sha256) for f in parent.sources.get(name, [])} if parent else set()
            if new := [file for file in files if (file.name, file.sha256) not in known]:
                listed = [f"{file.name[-40:]} {file.sha256[:8]}" for file in new[:_MAX_FILES]]
                more = [f"and {len(new) - _MAX_FILES:,} more"] if len(new) > _MAX_FILES else []
                node = nodes[ref]
                yield f'{node}s{number}("{_label(name, *listed, *more)}"):::source --> {node}'


def _label(*lines: str) -> str:
    def spelt(match: re.Match[str]) -> str:
        return match["plain"] or f"#{ord(match[0])};"

    return "<br/>".join(_CHARACTER.sub(spelt, line) for line in lines)
