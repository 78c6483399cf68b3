"""One artifact, or one with all that it came from or led to, as JSON values."""

from typing import Any

from danlu.lineage.graph import Graph, reach
from danlu.lineage.marks import marker, marks_of
from danlu.workspace import Artifact, Ref, Workspace
from danlu.workspace.questions import Direction


def show(workspace: Workspace, ref: Ref | str) -> dict[str, Any]:
    artifact = workspace.get(ref)
    judgement = artifact.judgement
    docs = judgement and judgement.data_docs and workspace.store.locate(judgement.data_docs)
    return (
        artifact.manifest.model_dump(mode="json")
        | artifact.summary()
        | marks_of(workspace, artifact)
        | {
            "location": artifact.store.url,
            "gate": judgement and judgement.model_dump(mode="json") | {"data_docs": docs},
            "amendments": [each.model_dump(mode="json") for each in artifact.amendments],
        }
    )


def lineage(
    workspace: Workspace, ref: Ref | str, direction: Direction = "up", depth: int | None = None
) -> dict[str, Any]:
    root, graph = str(workspace.get(ref).ref), Graph(workspace)
    reached = reach([root], graph.steps(direction), depth)
    artifacts = workspace.load_all(map(Ref.parse, reached))
    marks = marker(graph)
    described = {
        ref: _described(artifact, graph) | marks(ref)
        for ref, artifact in zip(reached, artifacts, strict=True)
    }
    return {"ref": root, "direction": direction, "artifacts": described}


def _described(artifact: Artifact, graph: Graph) -> dict[str, Any]:
    manifest, ref = artifact.manifest, str(artifact.ref)
    return {
        "status": artifact.status,
        "altered": artifact.altered,
        "inputs": [each.ref for each in manifest.inputs.values()],
        "parent": manifest.parent and manifest.parent.ref,
        "used_by": graph.made_into(ref),
        "hub": manifest.settings.get("hub"),
    } | manifest.model_dump(mode="json", include={"sources", "fingerprint", "created"})
