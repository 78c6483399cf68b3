"""The commands about a workspace, as methods. Each returns what its command prints with --json.

The code behind them is imported on first use: a stage that only commits should not pay for it.
"""

import os
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, cast

from danlu.workspace.refs import Ref

if TYPE_CHECKING:
    from danlu.workspace.workspace import Workspace

Json = dict[str, Any]
Direction = Literal["up", "down"]


class Questions:
    @property
    def _workspace(self) -> "Workspace":
        return cast("Workspace", self)

    def ls(
        self,
        kind: str | None = None,
        *,
        name: str | None = None,
        status: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        metrics: Sequence[str] = (),
    ) -> list[Json]:
        """The artifacts that pass every filter. `metrics` are such as `validation_loss<3`."""
        from danlu.lineage.listing import ls

        return ls(self._workspace, kind, name, status, since, until, metrics)

    def show(self, ref: Ref | str) -> Json:
        """An artifact's manifest, gate and location. `get` gives the artifact itself."""
        from danlu.lineage.describing import show

        return show(self._workspace, ref)

    def lineage(
        self, ref: Ref | str, direction: Direction = "up", depth: int | None = None
    ) -> Json:
        """All that an artifact was made from, with the source files, or all made from it."""
        from danlu.lineage.describing import lineage

        return lineage(self._workspace, ref, direction, depth)

    def mermaid(self, ref: Ref | str, direction: Direction = "up", depth: int | None = None) -> str:
        """The lineage as a flowchart."""
        from danlu.lineage.diagram import mermaid

        return mermaid(self._workspace, ref, direction, depth)

    def diff(self, first: Ref | str, second: Ref | str) -> Json:
        """How two artifacts of one kind differ in settings, data and scores."""
        from danlu.lineage.comparing import diff

        return diff(self._workspace, first, second)

    def why(
        self, query: str, *, name: str | None = None, passage: bool = False, limit: int = 10
    ) -> Json:
        """The origin, fate, corpora and models of the documents with this id, URL or text."""
        from danlu.lineage.why import why

        return why(self._workspace, query, name, passage, limit)

    def report(self, path: str | os.PathLike[str], *, name: str | None = None) -> Json:
        """Writes one HTML page about the workspace, or about the line of one name."""
        from danlu.report.page import write_report

        return write_report(self._workspace, path, name)

    def emit_openlineage(
        self,
        destination: str,
        ref: Ref | str | None = None,
        direction: Direction = "up",
        depth: int | None = None,
    ) -> Json:
        """Sends the events of a lineage, or of every artifact, to a file or an endpoint."""
        from danlu.lineage.openlineage import emit_lineage

        return emit_lineage(self._workspace, destination, ref, direction, depth)

    def verify(self, ref: Ref | str | None = None) -> Json:
        """Checks every record and checksum, or one artifact's. See `status` and `problems`."""
        from danlu.upkeep.verifying import verify

        return verify(self._workspace, ref)

    def gc(
        self, *, keep: int = 2, idle_days: float = 7, cache: bool = False, delete: bool = False
    ) -> Json:
        """Lists what can be freed, and with `delete` frees it."""
        from danlu.upkeep.collecting import gc

        return gc(self._workspace, keep, idle_days, cache, delete)

    def purge(self, query: str, *, name: str | None = None, delete: bool = False) -> Json:
        """Lists where the document with this id or URL is stored, and with `delete` erases it."""
        from danlu.upkeep.purge.erasing import purge

        return purge(self._workspace, query, name, delete)
