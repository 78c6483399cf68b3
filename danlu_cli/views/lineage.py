"""A lineage as a tree, with each artifact once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rich.console import RenderableType

from danlu.lineage.marks import words
from danlu_cli.views.text import Piece, counted, marked, plain_lines, size

Json = dict[str, Any]

_ASIDES = ("drift/", "novelty/")  # they read a corpus and a model, but the line does not run there
_MAX_FILES = 5
_MAX_DEPTH = 10  # a line of retrains goes on from the margin, instead of off the screen


@dataclass
class _Node:
    label: list[Piece]
    children: list["_Node"] = field(default_factory=list)


def lineage_view(lineage: Json) -> RenderableType:
    artifacts, is_up = lineage["artifacts"], lineage["direction"] == "up"
    nodes = {ref: _Node(_label(ref, each)) for ref, each in artifacts.items()}
    branches = _branches_up(artifacts) if is_up else _branches_down(artifacts)
    for ref, artifact in artifacts.items():
        nodes[ref].children += _origins(artifact, artifacts) if is_up else []
        nodes[ref].children += [nodes[each] for each in branches[ref]]
    return plain_lines(_drawn(nodes[lineage["ref"]]))


def _label(ref: str, artifact: Json) -> list[Piece]:
    label: list[Piece] = [(ref, "bold")]
    for word in words(artifact):
        label += ["  ", marked(word)]
    return label + ([(f"  grown from {artifact['parent']}", "dim")] if artifact["parent"] else [])


def _branches_up(artifacts: Json) -> dict[str, list[str]]:
    """Each under the first that was made from it, so that the line's order shows."""
    branches, placed = defaultdict(list), {next(iter(artifacts))}
    for edges in ("inputs", "parent"):  # a corpus goes under its heir only if nothing read it
        for ref in sorted(
            artifacts, key=lambda r: (r.startswith(_ASIDES), artifacts[r]["created"])
        ):
            given = artifacts[ref][edges]
            for earlier in given if edges == "inputs" else [given]:
                if earlier in artifacts and earlier not in placed:
                    placed.add(earlier)
                    branches[ref].append(earlier)
    return branches


def _branches_down(artifacts: Json) -> dict[str, list[str]]:
    """Each under the last made of what it read."""
    under = {
        later: ref
        for ref in sorted(artifacts, key=lambda ref: artifacts[ref]["created"])
        for later in artifacts[ref]["used_by"]
    }
    branches = defaultdict(list)
    for ref in sorted(artifacts, key=lambda ref: artifacts[ref]["created"]):
        if ref in under:
            branches[under[ref]].append(ref)
    return branches


def _origins(artifact: Json, artifacts: Json) -> Iterator[_Node]:
    if artifact["hub"]:
        yield _Node([f"hub: {artifact['hub']}"])
    earlier = artifacts.get(artifact["parent"], {}).get("sources", {})
    for name, files in artifact["sources"].items():
        known = {(file["name"], file["sha256"]) for file in earlier.get(name, ())}
        new = [file for file in files if (file["name"], file["sha256"]) not in known]
        old = f", {len(files) - len(new):,} as in {artifact['parent']}" if new != files else ""
        source = _Node([f"{name}: {counted(len(files), 'file')}{old}"])
        for file in new[:_MAX_FILES]:
            details = f"  {size(file['size'])}  sha256 {file['sha256'][:12]}"
            source.children.append(_Node([file["name"], (details, "dim")]))
        if len(new) > _MAX_FILES:
            more = f"and {len(new) - _MAX_FILES:,} more; --json lists all"
            source.children.append(_Node([(more, "dim")]))
        yield source


def _drawn(root: _Node) -> Iterator[list[Piece]]:
    roots = [root]
    for top in roots:
        if top is not root:
            yield []
        stack = [(top, "", "")]
        while stack:
            node, lead, indent = stack.pop()
            is_artifact = node.label[0][1:] == ("bold",)
            if is_artifact and node.children and len(indent) >= 4 * _MAX_DEPTH:
                roots.append(node)
                yield [(lead, "dim"), node.label[0], ("  continued below", "dim")]
                continue
            yield [(lead, "dim"), *node.label]
            for place, child in enumerate(reversed(node.children)):
                branch, trunk = ("├── ", "│   ") if place else ("└── ", "    ")
                stack.append((child, indent + branch, indent + trunk))
