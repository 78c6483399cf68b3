"""What ends a command that ran something, and what ends any command that failed."""

import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from danlu.display.blocks import Blocks, Facts, Lines, Paragraph, Section, Span
from danlu.errors import DanluError
from danlu.storage import Artifact, Registry
from danlu.storage.champions import moves
from danlu.views.artifact import Outcome, refusal, run_summary
from danlu.wording import counted
from tasks.core.runner import GateRefusedError

if TYPE_CHECKING:
    from tasks.retrain.report import Report
    from tasks.workflows.embed import Embedded
    from tasks.workflows.predict import Predicted


def run_view(outcomes: Sequence[Outcome], workspace: Registry, recipe: str) -> Blocks:
    artifacts = {each.artifact.ref.kind: each.artifact for each in outcomes}
    yield from run_summary(outcomes, workspace)
    if (model := artifacts.get("model")) and (made := moves(workspace, model.ref.name)):
        told = f"{made[-1].model} is model/{model.ref.name}@champion"
        if made[-1].model != str(model.ref):
            told += f"; only `danlu retrain`, or `danlu promote {model.ref}`, moves that"
        yield Section("Champion", [Paragraph(told)])
    yield Section("Next", [Lines([*_next_commands(artifacts, recipe, workspace.store.url)])])


def retrain_view(report: "Report", workspace: Registry) -> Blocks:
    if report.is_news:
        yield from run_summary(report.outcomes, workspace)
    yield Paragraph(Span(report.message, "strong"))


def evaluation_view(outcomes: Sequence[Outcome], workspace: Registry) -> Blocks:
    yield from run_summary(outcomes, workspace)
    yield Section("Predictions", [Lines([outcomes[-1].artifact.store.locate("predictions")])])


def finetuning_view(outcomes: Sequence[Outcome], workspace: Registry) -> Blocks:
    yield from run_summary(outcomes, workspace)
    yield Section(
        "Next", [Lines([*_uses_of(outcomes[-1].artifact, str(outcomes[-1].artifact.ref))])]
    )


def predictions_view(predicted: "Predicted") -> Blocks:
    written, length = predicted.written, predicted.head.max_length
    facts = [
        ("rows", f"{written.rows:,}, from `{'` and `'.join(predicted.columns)}`"),
        ("model", predicted.model),
        ("truncated", f"{written.truncated:,}, at {length} tokens" if written.truncated else ""),
        ("with no text", f"{written.empty:,}" if written.empty else ""),
    ]
    yield Section("Predictions", [Facts(facts), Lines([written.path])])


def _uses_of(finetuned: Artifact, ref: str) -> Iterator[str]:
    [details] = finetuned.metrics["details"].values()
    yield f"danlu {'embed' if details['kind'] == 'retrieve' else 'predict'} {ref} FILE"
    yield f"danlu export {ref} my-model"


def vectors_view(embedded: "Embedded", workspace: Registry) -> Blocks:
    vectors, description, own = embedded.vectors, embedded.description, embedded.modules
    cut = f"{counted(vectors.cut, 'sentence')}, at {vectors.max_length} tokens"
    facts = [
        ("shape", f"{counted(vectors.sentences, 'sentence')} × {vectors.dimensions} dimensions"),
        ("encoder", embedded.encoder),
        ("pooling", f"the model's own: {own}" if own else description.pooling),
        ("calibration", description.calibration),
        ("prompt", repr(embedded.prompt) if embedded.prompt else ""),
        ("cut short", cut if vectors.cut else ""),
    ]
    yield from run_summary(embedded.outcomes, workspace)
    yield Section("Vectors", [Facts(facts), Lines([vectors.path])])


def error_view(error: DanluError) -> Blocks:
    if not isinstance(error, GateRefusedError):
        return [Lines([[Span("Error: ", "bad"), str(error)]])]
    refused = error.outcomes[-1].artifact
    kept = f"It is kept, marked refused, and no later stage reads it: danlu show {refused.ref}"
    return [*refusal(refused), Lines([kept])]


def _next_commands(artifacts: dict[str, Artifact], recipe: str, workspace: str) -> Iterator[str]:
    last = artifacts.get("finetuned") or list(artifacts.values())[-1]
    if not shutil.which("danlu"):  # as after `make demo`
        yield f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"'
    yield f"export DANLU_WORKSPACE={shlex.quote(workspace)}"
    yield f"danlu show {artifacts['corpus'].ref}"
    yield f"danlu lineage {last.ref}"
    if last.ref.kind == "finetuned":
        yield from _uses_of(last, str(last.ref))
    elif "model" in artifacts:
        yield f"danlu export {artifacts['model'].ref} my-model"
    if "evaluation" not in artifacts:
        yield f"danlu run {shlex.quote(recipe)}"
