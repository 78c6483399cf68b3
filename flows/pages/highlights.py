"""What a person looks for first in each kind of artifact."""

from collections.abc import Iterator
from typing import Any

from danlu.formats.ablation import PLOT, TABLE
from danlu.formats.losses import drops, losses
from danlu.formats.verdict import Comparison, Role, read_verdict
from danlu.report.charts import loss_chart
from danlu.storage import Artifact
from danlu.storage.champions import champion
from danlu.wording import number, percent
from danlu.workspace import Workspace
from flows.pages.markdown import (
    bullets,
    chart,
    heading,
    page,
    quotation,
    section,
    table,
    text,
    values_table,
)

_BAR_CELLS = 16


def highlights(artifact: Artifact, workspace: Workspace) -> str:
    match artifact.ref.kind:
        case "corpus":
            return section("Documents", _funnel(artifact.metrics), *_unread(artifact.metrics))
        case "model":
            return section("Loss", chart(loss_chart(artifact), "Loss by step"), _losses(artifact))
        case "evaluation":
            return section("Scores", _scores(artifact, workspace))
        case "verdict":
            return _verdict(artifact)
        case "ablation":
            plot = chart(artifact.store.read(PLOT), "The variants")
            return section("Variants", artifact.store.read(TABLE).decode(), plot)
    return ""


def details(artifact: Artifact) -> str:
    """What only the artifact's own page adds."""
    metrics = artifact.metrics
    if artifact.ref.kind == "corpus":
        return page(section("Sources", _sources(metrics)), _dropped(metrics))
    if artifact.ref.kind in ("evaluation", "verdict", "ablation"):
        return ""
    return section("Figures", values_table(metrics, ("Figure", "Value")))


def _funnel(metrics: dict[str, Any]) -> str:
    steps = [
        ("Read", metrics["records"]),
        *((f"Dropped: {reason}", count) for reason, count in drops(metrics)),
        ("Held out", metrics["held_out"]),
        ("Kept for training", metrics["kept"]),
    ]
    shares = [(label, count, count / max(metrics["records"], 1)) for label, count in steps]
    rows = [(label, count, percent(share), _bar(share)) for label, count, share in shares]
    return table(("Fate", "Records", "Share", ""), rows, right=[1, 2])


def _unread(metrics: dict[str, Any]) -> Iterator[str]:
    for loss in losses(metrics):
        yield text(f"{loss.source}: {loss.summary}.")
        yield table(("File", "Not read", "Why"), loss.files, right=[1])


def _bar(share: float) -> str:
    return "█" * round(share * _BAR_CELLS) or ("▏" if share else "")


def _sources(metrics: dict[str, Any]) -> str:
    counts = ("records", "dropped", "held_out", "kept")
    rows = [
        (name, "; ".join(source["read_as"][:3]), *(source[count] for count in counts))
        for name, source in metrics["sources"].items()
    ]
    return table(("Source", "Read as", "Records", "Dropped", "Held out", "Kept"), rows, range(2, 6))


def _dropped(metrics: dict[str, Any]) -> str:
    parts = []
    for reason, examples in metrics["drop_examples"].items():
        parts.append(heading(reason.replace("_", " ").capitalize(), 4))
        for each in examples:
            note = f"({each['note']}) " if each.get("note") else ""
            parts.append(quotation(each["id"], note + (each.get("text") or "")))
    return section("Some of the dropped", *parts)


def _losses(model: Artifact) -> str:
    metrics = model.metrics
    before, after = (number(metrics[key]) for key in ("initial_validation_loss", "validation_loss"))
    told = (
        f"Validation loss went from {before} to {after} "
        f"in {metrics['steps']:,} steps on {number(metrics['tokens'])} tokens."
    )
    if baseline := metrics.get("unigram_loss"):
        told += f" Guessing by token frequency alone gives {number(baseline)}."
    if step := metrics.get("resumed_from_step"):
        told += f" Training resumed from step {step:,}."
    return text(told)


def _scores(evaluation: Artifact, workspace: Workspace) -> str:
    metrics, rival = evaluation.metrics, _champions_evaluation(evaluation, workspace)
    theirs = rival.metrics["tasks"] if rival else {}
    header = ["Task", "Metric", "Score", "95% interval", "Baseline", *(["Champion"] * bool(theirs))]
    rows = [row[: len(header)] for row in _score_rows(metrics, theirs)]
    notes = []
    if theirs and rival:
        notes.append(f"The champion's scores are those of {rival.ref}.")
    if "perplexity" in metrics:
        kind = "held-out" if metrics["loss_split"] == "holdout" else "training"
        notes.append(f"Perplexity on {kind} text is {number(metrics['perplexity'])}.")
        if spoilt := metrics.get("spoilt_documents"):
            notes.append(
                f"Held-out documents left out, as an ancestor trained on them: {spoilt:,}."
            )
    read = bullets(
        "; ".join([f"{task} read {about['read']['summary']}", *about["notes"]])
        for task, about in metrics["details"].items()
        if "read" in about  # not in 0.1
    )
    return page(table(header, rows, right=range(2, 6)), read, text(" ".join(notes)))


def _score_rows(metrics: dict[str, Any], theirs: dict[str, Any]) -> Iterator[list[str]]:
    for task, about in metrics["details"].items():
        for metric, score in metrics["tasks"][task].items():
            low, high = about["interval"][metric]
            others = (about["baseline"]["scores"], theirs.get(task, {}))
            beside = [f"{each[metric]:.2f}" if metric in each else "" for each in others]
            yield [task, metric, f"{score:.2f}", f"{low:.1f} to {high:.1f}", *beside]


def _champions_evaluation(evaluation: Artifact, workspace: Workspace) -> Artifact | None:
    """Its latest on the same examples, unless the champion is the model that was scored."""
    name, scored = evaluation.ref.name.removesuffix("-scores"), _model_of(evaluation)
    holder = champion(workspace, name)
    if holder is None or str(holder.ref) == scored:
        return None
    for earlier in workspace.history("evaluation", name):
        if _model_of(earlier) == str(holder.ref) and _examples(earlier) == _examples(evaluation):
            return earlier
    return None


def _model_of(evaluation: Artifact) -> str:
    inputs = evaluation.manifest.inputs
    return (inputs.get("model") or inputs["pretrained"]).ref


def _examples(evaluation: Artifact) -> set[str | None]:
    """A digest for each task. Release 0.1 kept none, and may have read the same files otherwise."""
    tasks = evaluation.manifest.settings.get("tasks", {})
    return {settings.get("examples_read") for settings in tasks.values()}


def _verdict(artifact: Artifact) -> str:
    verdict = read_verdict(artifact)
    roles = list(verdict.models)
    header = ("On", *(role.capitalize() for role in roles), "Gain", "95% interval", "Result")
    rows = [_comparison_row(each, roles) for each in verdict.comparisons]
    models = ", ".join(f"{role} {ref}" for role, ref in verdict.models.items())
    return section(
        f"Verdict: {verdict.answer}",
        text(f"On the same examples: {models}."),
        table(header, rows, right=range(1, len(roles) + 3)),
        bullets([*verdict.reasons, *verdict.notes]),
    )


def _comparison_row(comparison: Comparison, roles: list[Role]) -> list[Any]:
    unit, interval = "" if comparison.subject == "task" else "%", comparison.interval
    return [
        f"{comparison.name} ({comparison.metric})",
        *(comparison.scores.get(role) for role in roles),
        "" if comparison.gain is None else f"{comparison.gain:+.2f}{unit}",
        f"{interval[0]:+.2f} to {interval[1]:+.2f}" if interval else "",
        comparison.result,
    ]
