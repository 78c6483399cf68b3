"""The public `Workspace`: a registry of artifacts, with a method for each command about them."""

import os
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from danlu import progress
from danlu.lineage.graph import Direction
from danlu.lineage.standing import Standings
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.champions import require_champion
from danlu.storage.shipments import require_shipped

# Each command's code is imported on first use. Several need Arrow or Numba, which are slow to
# load, and a stage that only commits needs none of them.
if TYPE_CHECKING:
    from danlu.lineage.answers import Why
    from danlu.lineage.diff import Diff
    from danlu.lineage.lookups import Lineage, Listed, Shown
    from danlu.lineage.openlineage import Emitted
    from danlu.upkeep.gc import Collected
    from danlu.upkeep.purge.erasing import Purged
    from danlu.upkeep.verify import Verified
    from danlu.views.report import Written


class Workspace(Registry):
    """A local folder or an `s3://` prefix. A look-up returns what its command's --json prints."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        super().__init__(location)
        self._notes_given: set[str] = set()

    def get(self, ref: Ref | str) -> Artifact:
        """Loads an artifact by any ref.

        A name alone means the latest version that nothing has turned down or left undecided.
        """
        ref = Ref.of(ref)
        if ref.champion:
            return (require_champion if ref.kind == "model" else require_shipped)(self, ref.name)
        if ref.number is None and not ref.latest:
            self._require_numbers(ref)
            ref, note = Standings(self).choose(ref)
            if note and note not in self._notes_given:  # a command may look a ref up several times
                self._notes_given.add(note)
                progress.say(f"Note: {note}")
        return super().get(ref)

    def ls(
        self,
        kind: str | None = None,
        *,
        name: str | None = None,
        status: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        metrics: Sequence[str] = (),
    ) -> "list[Listed]":
        """Lists the artifacts that pass every filter. A metric's is such as `validation_loss<3`."""
        from danlu.lineage.lookups import ls

        return ls(self, kind, name, status, since, until, metrics)

    def show(self, ref: Ref | str) -> "Shown":
        """Gives an artifact's manifest, gate and location. `get` gives the artifact itself."""
        from danlu.lineage.lookups import show

        return show(self, self.get(ref))

    def lineage(
        self, ref: Ref | str, direction: Direction = "up", depth: int | None = None
    ) -> "Lineage":
        """Gives all that an artifact was made from, with the source files, or all made from it."""
        from danlu.lineage.lookups import lineage

        return lineage(self, ref, direction, depth)

    def mermaid(self, ref: Ref | str, direction: Direction = "up", depth: int | None = None) -> str:
        """Draws the lineage as a flowchart."""
        from danlu.views.lineage import mermaid

        return mermaid(self, ref, direction, depth)

    def diff(self, first: Ref | str, second: Ref | str) -> "Diff":
        """Says how two artifacts of one kind differ in settings, data and scores."""
        from danlu.lineage.diff import diff

        return diff(self, self.get(first), self.get(second))

    def why(
        self, query: str, *, name: str | None = None, passage: bool = False, limit: int = 10
    ) -> "Why":
        """Gives the origin, fate, corpora and models of the documents with an id, URL or text."""
        from danlu.lineage.why import why

        return why(self, query, name, passage, limit)

    def report(self, path: str | os.PathLike[str], *, name: str | None = None) -> "Written":
        """Writes one HTML page about the workspace, or about the line of one name."""
        from danlu.views.report import write_report

        return write_report(self, path, name)

    def emit_openlineage(
        self,
        destination: str,
        ref: Ref | str | None = None,
        direction: Direction = "up",
        depth: int | None = None,
    ) -> "Emitted":
        """Sends the events of a lineage, or of every artifact, to a file or an endpoint."""
        from danlu.lineage.openlineage import emit_lineage

        return emit_lineage(self, destination, self.get(ref).ref if ref else None, direction, depth)

    def verify(self, ref: Ref | str | None = None) -> "Verified":
        """Checks every record and checksum, or one artifact's. See `status` and `problems`."""
        from danlu.upkeep.verify import verify

        return verify(self, self.get(ref) if ref else None)

    def gc(
        self, *, keep: int = 2, idle_days: float = 7, cache: bool = False, delete: bool = False
    ) -> "Collected":
        """Lists what can be freed, and with `delete` frees it."""
        from danlu.upkeep.gc import gc

        return gc(self, keep, idle_days, cache, delete)

    def purge(self, query: str, *, name: str | None = None, delete: bool = False) -> "Purged":
        """Lists where the document with this id or URL is stored, and with `delete` erases it."""
        from danlu.upkeep.purge.erasing import purge

        return purge(self, query, name, delete)
