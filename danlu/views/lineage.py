"""A lineage as a graph: its artifacts, each once, and looking up, their source files."""

from collections.abc import Iterator
from itertools import islice

from danlu.display.blocks import Edge, Graph, Node, Span, Table, Text
from danlu.display.markdown import flowchart
from danlu.lineage.graph import Direction, reach
from danlu.lineage.lookups import Lineage, lineage
from danlu.lineage.lookups import Node as InLineage
from danlu.lineage.marks import words
from danlu.storage import Ref, Registry
from danlu.wording import counted, size

MOST_IN_A_CHART = 60  # Mermaid draws 500 edges at most, and a reader follows far fewer

_ASIDES = ("drift/", "novelty/")  # they read a corpus and a model, but the line does not run there
_MOST_FILES = 5

_Artifacts = dict[str, InLineage]  # by ref


def mermaid(
    registry: Registry, ref: Ref | str, direction: Direction = "up", depth: int | None = None
) -> str:
    return flowchart(lineage_graph(lineage(registry, ref, direction, depth), MOST_IN_A_CHART))


def lineage_graph(found: Lineage, most: int | None = None) -> Graph:
    """Of all that was found, or of the `most` nearest artifacts."""
    artifacts = dict(islice(found["artifacts"].items(), most))
    is_up = found["direction"] == "up"
    above = _above_looking_up(artifacts) if is_up else _above_looking_down(artifacts)
    nodes, edges = [], [*_edges(artifacts)]
    for ref in artifacts if is_up else ():
        for source in _sources(ref, artifacts):
            nodes.append(source)
            edges.append(Edge(source.key, ref))
    for ref in dict.fromkeys([*above, *artifacts]):
        parent = artifacts[ref]["parent"]
        note = f"grown from {parent}" if parent else ""
        nodes.append(Node(ref, ref, words(artifacts[ref]), note, under=above.get(ref)))
    if hidden := len(found["artifacts"]) - len(artifacts):
        nodes.append(Node("more", f"and {hidden:,} more artifacts"))
    return Graph(nodes, edges)


def source_files(found: Lineage) -> Table:
    files = {
        (source, file["name"], size(file["size"]), file["sha256"][:16])
        for artifact in found["artifacts"].values()
        for source, own in artifact["sources"].items()
        for file in own
    }
    return Table(sorted(files), ("source", "file", "size", "sha256"), right=[2])


def _above_looking_up(artifacts: _Artifacts) -> dict[str, str]:
    """Each goes under the first that was made from it, so that the line's order shows."""
    in_order = sorted(artifacts, key=lambda r: (r.startswith(_ASIDES), artifacts[r]["created"]))
    inputs = [(earlier, ref) for ref in in_order for earlier in artifacts[ref]["inputs"]]
    parents = [(artifacts[ref]["parent"], ref) for ref in in_order]
    above: dict[str, str] = {}
    for earlier, ref in [*inputs, *parents]:  # a corpus goes under its heir only if nothing read it
        if earlier and earlier in artifacts:
            above.setdefault(earlier, ref)
    return above


def _above_looking_down(artifacts: _Artifacts) -> dict[str, str]:
    """Each goes under the last made of what it read."""
    in_order = sorted(artifacts, key=lambda ref: artifacts[ref]["created"])
    above = {later: ref for ref in in_order for later in artifacts[ref]["used_by"]}
    return {ref: above[ref] for ref in in_order if ref in above}


def _edges(artifacts: _Artifacts) -> Iterator[Edge]:
    """Less those from an input that another input leads to anyway."""
    # An artifact that two recipes share has two refs, and one is enough.
    distinct = {each["fingerprint"]: ref for ref, each in reversed(artifacts.items())}
    inputs: dict[str, list[str]] = {ref: [] for ref in artifacts}
    for ref in reversed(distinct.values()):
        for later in filter(inputs.__contains__, artifacts[ref]["used_by"]):
            if artifacts[later]["parent"] and Ref.parse(later).kind == Ref.parse(ref).kind:
                yield Edge(ref, later, grew=True)
            else:
                inputs[later].append(ref)
    for ref, own in inputs.items():
        beyond = set(reach((far for each in own for far in inputs[each]), inputs.__getitem__, 1))
        yield from (Edge(each, ref) for each in own if each not in beyond)


def _sources(ref: str, artifacts: _Artifacts) -> Iterator[Node]:
    """Its files, less those that its parent in the graph has already."""
    artifact = artifacts[ref]
    if artifact["hub"]:
        yield Node(f"{ref} hub", f"hub: {artifact['hub']}", under=ref)
    parent = artifacts.get(artifact["parent"] or "")
    for name, files in artifact["sources"].items():
        earlier = parent["sources"].get(name, []) if parent else []
        known = {(file["name"], file["sha256"]) for file in earlier}
        new = [file for file in files if (file["name"], file["sha256"]) not in known]
        old = f", {len(files) - len(new):,} as in {artifact['parent']}" if new != files else ""
        listed: list[Text] = [
            [file["name"], Span(f"  {size(file['size'])}  sha256 {file['sha256'][:12]}", "quiet")]
            for file in new[:_MOST_FILES]
        ]
        if len(new) > _MOST_FILES:
            listed.append(Span(f"and {len(new) - _MOST_FILES:,} more", "quiet"))
        title = f"{name}: {counted(len(files), 'file')}{old}"
        yield Node(f"{ref} source {name}", title, details=listed, under=ref)
