"""All that is known of one artifact."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.lineage.marks import PURGE_WARNING, SAW_PURGED, Marks, words
from danlu.storage import Artifact, Judgement
from danlu.wording import flattened
from danlu_cli.views.corpus import corpus_details
from danlu_cli.views.errors import failure_view
from danlu_cli.views.run import gate_summary, highlights
from danlu_cli.views.text import (
    counted,
    duration,
    heading,
    marked_together,
    size,
    status,
    table,
    unbroken,
)

_ALL_HIGHLIGHTS = ("evaluation", "novelty", "verdict", "ablation")  # they have no other figures
_ALTERED = {
    "collected": "`danlu gc` has removed its bulk; its figures are as they were",
    "purged": "a document has been purged from it; its figures are as they were",
}


def artifact_view(artifact: Artifact, data_docs: str | None, marks: Marks) -> RenderableType:
    manifest = artifact.manifest
    inputs = [each.ref for each in manifest.inputs.values()]
    inputs += [
        f"{name} ({counted(len(files), 'file')})" for name, files in manifest.sources.items()
    ]
    made = f"{manifest.created.astimezone():%Y-%m-%d %H:%M}, in {duration(manifest.seconds)}"
    reason = marks["standing_reason"]
    facts = [
        ("standing", f"{marks['standing']}: {reason}" if reason else ""),
        (SAW_PURGED, PURGE_WARNING if marks["saw_purged_text"] else ""),
        ("made", made),
        ("because", manifest.reason),
        ("from", ", ".join(inputs)),
        ("grown from", manifest.parent.ref if manifest.parent else ""),
        ("size", f"{size(artifact.size)} in {counted(len(manifest.files), 'file')}"),
        ("altered", _ALTERED.get(artifact.altered or "", "")),
    ]
    marked = [word for word in words(marks) if word != artifact.status]
    standing = ("  ", marked_together(marked)) if marked else ()
    return Group(
        Text.assemble((str(artifact.ref), "bold"), "  ", gate_summary(artifact), *standing),
        table([fact for fact in facts if fact[1]]),
        *highlights(artifact),
        *_figures(artifact),
        *_section("Settings", manifest.settings),
        *(_gate(artifact.judgement) if artifact.judgement else ()),
        heading("Files"),
        unbroken(artifact.store.url),
        *([unbroken(data_docs)] if data_docs else []),
    )


def _figures(artifact: Artifact) -> Iterator[RenderableType]:
    if artifact.ref.kind == "corpus":
        yield from corpus_details(artifact.metrics)
    elif artifact.ref.kind not in _ALL_HIGHLIGHTS:
        yield from _section("Figures", artifact.metrics)


def _section(title: str, values: dict[str, Any]) -> Iterator[RenderableType]:
    if rows := list(flattened(values)):
        yield from (heading(title), table(rows))


def _gate(judgement: Judgement) -> Iterator[RenderableType]:
    rows = [
        (status("passed" if each.passed else "failed"), each.check, each.expected, each.observed)
        for each in judgement.findings
    ]
    yield from (heading("Gate"), table(rows, ("", "check", "expected", "observed")))
    yield from map(failure_view, judgement.failures)
