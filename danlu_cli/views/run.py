"""The summary that ends a run."""

import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.display.terminal import printable
from danlu.storage import Artifact
from danlu_cli.views.ablation import ablation_view
from danlu_cli.views.scores import scores_view
from danlu_cli.views.text import counted, duration, heading, status, table, unbroken
from tasks.core.runner import Outcome
from tasks.retrain.report import Report


def describe_outcomes(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        each.artifact.ref.kind: {
            "ref": str(each.artifact.ref),
            "reused": each.reused,
            "reason": each.reason,
            "status": each.artifact.status,
            "seconds": round(each.seconds, 1),
            "metrics": each.artifact.metrics,
        }
        for each in outcomes
    }


def run_view(
    outcomes: Sequence[Outcome], recipe: str, workspace: str, champion: Artifact | None = None
) -> RenderableType:
    artifacts = {each.artifact.ref.kind: each.artifact for each in outcomes}
    return Group(
        heading("Stages"),
        stages_view(outcomes),
        *(part for artifact in artifacts.values() for part in highlights(artifact)),
        *(_standing(artifacts["model"], champion) if champion and "model" in artifacts else ()),
        heading("Next"),
        *map(unbroken, _next_commands(artifacts, recipe, workspace)),
    )


def _standing(model: Artifact, champion: Artifact) -> Iterator[RenderableType]:
    told = f"{champion.ref} is model/{model.ref.name}@champion"
    if champion.ref != model.ref:
        told += f"; only `danlu retrain`, or `danlu promote {model.ref}`, moves that"
    yield from (heading("Champion"), table([(told,)]))


def retrain_view(report: Report) -> RenderableType:
    message = Text(printable(report.message), "bold")
    if not report.is_news:
        return message
    shown = [each.artifact for each in report.outcomes if each.artifact.ref.kind != "corpus"]
    return Group(
        heading("Stages"),
        stages_view(report.outcomes),
        *(part for artifact in shown for part in highlights(artifact)),
        "",
        message,
    )


def stages_view(outcomes: Sequence[Outcome]) -> RenderableType:
    rows = [
        (
            str(each.artifact.ref),
            "reused" if each.reused else f"built in {duration(each.seconds)}",
            gate_summary(each.artifact),
        )
        for each in outcomes
    ]
    return table(rows)


def gate_summary(artifact: Artifact) -> Text:
    if artifact.judgement is None:
        return status(artifact.status)
    total, failed = len(artifact.judgement.findings), len(artifact.judgement.failures)
    tally = f": {total - failed} of {counted(total, 'check')} passed"
    return Text.assemble("gate ", status(artifact.status), tally)


def highlights(artifact: Artifact) -> Iterator[RenderableType]:
    """The figures of an artifact that a person looks for first."""
    if artifact.ref.kind == "evaluation":
        yield from (heading("Scores"), scores_view(artifact.metrics))
    else:
        yield from ("", ablation_view(artifact))


def _next_commands(artifacts: dict[str, Artifact], recipe: str, workspace: str) -> Iterator[str]:
    last = list(artifacts.values())[-1]
    if not shutil.which("danlu"):  # as after `make demo`
        yield f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"'
    yield f"export DANLU_WORKSPACE={shlex.quote(workspace)}"
    yield f"danlu show {artifacts['corpus'].ref}"
    yield f"danlu lineage {last.ref}"
    if "model" in artifacts:
        yield f"danlu export {artifacts['model'].ref} my-model"
    if last.ref.kind != "evaluation":
        yield f"danlu run {shlex.quote(recipe)}"
