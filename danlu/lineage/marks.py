"""What every look-up says beside a ref: its standing, and whether it saw purged text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from danlu.lineage.exposure import exposed_among
from danlu.lineage.graph import Graph
from danlu.lineage.standing import Marks, Standings
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import STANDS

SAW_PURGED = "saw purged text"
PURGE_WARNING = "its weights were trained on a document that has since been purged"


def marks_of(workspace: Registry, artifact: Artifact) -> Marks:
    return marks_of_each(workspace, [artifact])[str(artifact.ref)]


def marks_of_each(workspace: Registry, artifacts: Sequence[Artifact]) -> dict[str, Marks]:
    """By ref. It reads only the records that bear on them, so damage elsewhere stops nothing."""
    standings, refs = Standings(workspace), [str(each.ref) for each in artifacts]
    exposed = exposed_among(standings.catalogue, refs)
    return {ref: _marks(standings, ref, ref in exposed) for ref in refs}


def marker(graph: Graph) -> Callable[[str], Marks]:
    """Gives the marks of any ref in the workspace."""
    exposed = exposed_among(graph.standings.catalogue, graph.entries)
    return lambda ref: _marks(graph.standings, ref, ref in exposed)


def _marks(standings: Standings, ref: str, is_exposed: bool) -> Marks:
    standing = standings.of(ref)
    return {
        "standing": standing.word,
        "standing_reason": standing.reason,
        "champion": ref in standings.champions,
        "saw_purged_text": is_exposed,
    }


def words(marks: Mapping[str, Any]) -> list[str]:
    """The standing comes first. A champion has another if its gate has since refused it."""
    crown = marks["champion"] and marks["standing"] != "champion" and "champion"
    exposure = marks.get("saw_purged_text") and SAW_PURGED
    return [word for word in (marks["standing"], crown, marks.get("altered"), exposure) if word]


def warnings(ref: str, marks: Marks) -> Iterator[str]:
    """What whoever ships it should know."""
    if marks["standing"] not in STANDS:
        yield f"{ref} is {marks['standing']}: {marks['standing_reason']}."
    if marks["saw_purged_text"]:
        yield f"{ref} {SAW_PURGED}: {PURGE_WARNING}."
