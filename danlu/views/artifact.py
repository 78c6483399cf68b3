"""One artifact, and the artifacts of a run. What is peculiar to a kind comes from its `Kind`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Protocol

from danlu.display.blocks import (
    Blocks,
    Facts,
    Lines,
    Quote,
    Section,
    Span,
    Table,
    Text,
    badge,
    badges,
    joined,
)
from danlu.kinds import metrics_of
from danlu.lineage.marks import PURGE_WARNING, SAW_PURGED, words
from danlu.lineage.standing import Marks
from danlu.storage import Artifact, Registry
from danlu.storage.records import Finding
from danlu.storage.sharing import SHARED
from danlu.wording import counted, duration, flattened, size

_ALTERED = {
    "collected": "`danlu gc` has removed its bulk; its figures are as they were",
    "purged": "a document has been purged from it; its figures are as they were",
}


class Outcome(Protocol):
    """What came of one stage of a run."""

    @property
    def artifact(self) -> Artifact: ...
    @property
    def reused(self) -> bool: ...
    @property
    def seconds(self) -> float: ...


def run_summary(outcomes: Sequence[Outcome], registry: Registry) -> Blocks:
    """The answer comes first: a refusal, a verdict or a study's table."""
    latest = {each.artifact.ref.kind: each.artifact for each in outcomes}
    if study := latest.get("ablation"):  # no one variant stands for the study, or stops it
        latest = {}
    for artifact in [study] if study else [each.artifact for each in outcomes]:
        yield from refusal(artifact)
    if answer := study or latest.pop("verdict", None):
        yield from metrics_of(answer).summary(answer, registry)
    rows = [
        (
            str(each.artifact.ref),
            "reused" if each.reused else f"built in {duration(each.seconds)}",
            tally(each.artifact),
        )
        for each in outcomes
    ]
    yield Section("Stages", [Table(rows, ("artifact", "work", "gate"))])
    latest.pop("finetuned", None)  # a run may make several
    tuned = (each.artifact for each in outcomes if _has_own_scores(each.artifact, latest))
    for artifact in [*latest.values(), *tuned]:
        yield from metrics_of(artifact).summary(artifact, registry)


def _has_own_scores(artifact: Artifact, shown: Mapping[str, Artifact]) -> bool:
    """Whether it is fine-tuned from the run's model, to scores that the evaluation lacks."""
    if artifact.ref.kind != "finetuned":
        return False
    if (evaluation := shown.get("evaluation")) is None:
        return True
    starts = [each.manifest.inputs.get("model") for each in (artifact, evaluation)]
    [(task, scores)] = artifact.metrics["tasks"].items()
    return starts[0] == starts[1] and scores != evaluation.metrics["tasks"].get(task)


def artifact_page(artifact: Artifact, registry: Registry, marks: Marks | None = None) -> Blocks:
    """Without `marks` it says nothing of the standing, which a stored page would outlive."""
    metrics, judgement = metrics_of(artifact), artifact.judgement
    title = joined([str(artifact.ref), badges(words(marks) if marks else [])], "  ")
    yield Section(title, [origin(artifact, marks)])
    yield from refusal(artifact)
    yield from metrics.summary(artifact, registry)
    yield Section(["Gate: ", *tally(artifact)], [checks(artifact)])
    yield from metrics.details(artifact)
    yield Section("Settings", [Facts(list(flattened(artifact.manifest.settings)))])
    docs = [registry.store.locate(judgement.data_docs)] if judgement and judgement.data_docs else []
    shared = len(artifact.shared)
    elsewhere = (
        f"{counted(shared, 'file')} shared with earlier artifacts: see {SHARED} there, or export it"
    )
    yield Section("Files", [Lines([artifact.store.url, *[elsewhere] * bool(shared), *docs])])


def origin(artifact: Artifact, marks: Marks | None) -> Facts:
    manifest = artifact.manifest
    inputs = [each.ref for each in manifest.inputs.values()]
    inputs += [f"{name} ({counted(len(own), 'file')})" for name, own in manifest.sources.items()]
    reason = marks["standing_reason"] if marks else ""
    return Facts(
        [
            ("standing", f"{marks['standing']}: {reason}" if marks and reason else ""),
            (SAW_PURGED, PURGE_WARNING if marks and marks["saw_purged_text"] else ""),
            ("made", f"{when(manifest.created, zone=True)}, in {duration(manifest.seconds)}"),
            ("because", manifest.reason),
            ("from", ", ".join(inputs)),
            ("grown from", manifest.parent.ref if manifest.parent else ""),
            ("size", f"{size(artifact.size)} in {counted(len(manifest.files), 'file')}"),
            ("altered", _ALTERED.get(artifact.altered or "")),
        ]
    )


def tally(artifact: Artifact) -> list[str | Span]:
    """What its own gate said."""
    if artifact.judgement is None or not artifact.judgement.findings:
        return [badge(artifact.status)]
    total, failed = len(artifact.judgement.findings), len(artifact.judgement.failures)
    return [badge(artifact.status), f", {total - failed} of {counted(total, 'check')} passed"]


def checks(artifact: Artifact) -> Table:
    """Failures first."""
    findings = artifact.judgement.findings if artifact.judgement else []
    rows: list[Sequence[Text]] = [
        (badge("passed" if each.passed else "failed"), each.check, each.expected, each.observed)
        for each in sorted(findings, key=lambda each: each.passed)
    ]
    return Table(rows, ("", "check", "expected", "observed"))


def refusal(artifact: Artifact) -> Blocks:
    failures = artifact.judgement.failures if artifact.judgement else []
    yield Section(Span(f"The gate refused {artifact.ref}", "bad"), map(_failure, failures))


def _failure(finding: Finding) -> Section:
    facts = [
        ("expectation", finding.expectation),
        ("expected", finding.expected),
        ("observed", finding.observed),
        ("fix", finding.advice),
        ("recipe key", finding.setting),
    ]
    examples = (Quote(each.text, each.id) for each in finding.examples)
    return Section(f"Because {finding.complaint}", [Facts(facts, wraps=False), *examples])


def when(time: datetime | str, zone: bool = False) -> str:
    """In local time, to the minute."""
    moment = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone()
    return moment.isoformat(" ")[:16] + (f" {moment.tzname()}" if zone else "")
