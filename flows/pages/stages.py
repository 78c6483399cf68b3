"""The page of one artifact, and the summary of a run."""

from collections.abc import Sequence

from danlu.lineage.diagram import mermaid
from danlu.lineage.graph import Direction
from danlu.storage import Artifact
from danlu.storage.records import Finding
from danlu.wording import duration
from danlu.workspace import Workspace
from flows.pages.highlights import details, highlights
from flows.pages.markdown import (
    diagram,
    heading,
    page,
    quotation,
    section,
    table,
    text,
    values_table,
)
from tasks.core.runner import Outcome

_SUMMARY_DEPTH = 2  # reaches this run's corpus, and spares a retrain all the months before


def artifact_page(artifact: Artifact, workspace: Workspace) -> str:
    manifest = artifact.manifest
    inputs = ", ".join(each.ref for each in manifest.inputs.values())
    made = f"Made {manifest.created:%Y-%m-%d %H:%M} UTC{f' from {inputs}' if inputs else ''}"
    findings = artifact.judgement.findings if artifact.judgement else []
    rows = [("✓" if f.passed else "✗", f.check, f.expected, f.observed) for f in findings]
    return page(
        heading(str(artifact.ref), 2),
        text(f"{made}: {manifest.reason}."),
        _refusal(artifact),
        highlights(artifact, workspace),
        section(f"Gate: {_tally(artifact)}", table(("", "Check", "Expected", "Observed"), rows)),
        details(artifact),
        section("Settings", values_table(manifest.settings)),
    )


def summary_page(outcomes: Sequence[Outcome], workspace: Workspace) -> str:
    """The answer comes first: a refusal, a verdict or a study's table."""
    rows = [(str(each.artifact.ref), _how(each), _tally(each.artifact)) for each in outcomes]
    latest = {each.artifact.ref.kind: each.artifact for each in outcomes}
    stages = section("Stages", table(("Artifact", "Work", "Gate"), rows))
    if "ablation" in latest:  # no one variant stands for the study, or stops it
        return page(_refusal(latest["ablation"]), highlights(latest["ablation"], workspace), stages)
    verdict, last = latest.pop("verdict", None), str(outcomes[-1].artifact.ref)
    return page(
        *(_refusal(each.artifact) for each in outcomes),
        highlights(verdict, workspace) if verdict else "",
        stages,
        *(highlights(artifact, workspace) for artifact in latest.values()),
        section("Lineage", lineage_graph(workspace, last, depth=_SUMMARY_DEPTH)),
    )


def lineage_graph(
    workspace: Workspace, ref: str, direction: Direction = "up", depth: int | None = None
) -> str:
    # Downward, since the UI shrinks a graph to the width of its narrow column.
    return diagram(
        mermaid(workspace, ref, direction, depth).replace("flowchart LR", "flowchart TD", 1)
    )


def headline(outcome: Outcome) -> str:
    return text(f"{outcome.artifact.ref}: {_tally(outcome.artifact)}")


def _how(outcome: Outcome) -> str:
    return "reused" if outcome.reused else f"built in {duration(outcome.seconds)}"


def _tally(artifact: Artifact) -> str:
    if artifact.judgement is None or not artifact.judgement.findings:
        return artifact.status
    total, failed = len(artifact.judgement.findings), len(artifact.judgement.failures)
    return f"{artifact.status}, {total - failed} of {total} passed"


def _refusal(artifact: Artifact) -> str:
    failures = artifact.judgement.failures if artifact.judgement else []
    return section(f"The gate refused {artifact.ref}", *map(_failure, failures))


def _failure(finding: Finding) -> str:
    facts = {
        "Expected": finding.expected,
        "Observed": finding.observed,
        "Fix": finding.advice,
        "Recipe key": finding.setting,
    }
    return page(
        heading(f"Not met: {finding.check}", 4),
        "\n".join(f"- **{label}:** {text(fact)}" for label, fact in facts.items() if fact),
        *(quotation(each.id, each.text) for each in finding.examples),
    )
