"""An evaluation's scores, each beside its interval and its baseline."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType

from danlu_cli.views.text import counted, number, table

_HEADER = ("task", "metric", "score", "95% interval", "baseline")
_MODES = {"fine-tune": "fine-tuned", "probe": "a probe", "as-is": "the model as it is"}


def scores_view(metrics: dict[str, Any]) -> RenderableType:
    details = metrics["details"]
    rows = [row for task in details for row in _rows(task, metrics["tasks"][task], details[task])]
    notes = []
    for task, about in details.items():
        read = [f"read {about['read']['summary']}"] if "read" in about else []  # not in 0.1
        notes.append((task, "\n".join([*read, "; ".join(_notes(about))])))
    if "perplexity" in metrics:
        figures = f"perplexity {number(metrics['perplexity'])}, loss {number(metrics['loss'])}"
        text = "held-out text" if metrics["loss_split"] == "holdout" else "training text"
        notes.append((text, figures))
        if spoilt := metrics.get("spoilt_documents"):
            told = f"{counted(spoilt, 'held-out document')} that an earlier model trained on"
            notes.append(("left out", told))
    return Group(*([table(rows, _HEADER, right=[2, 3, 4]), ""] if rows else []), table(notes))


def _rows(
    task: str, scores: dict[str, float], details: dict[str, Any]
) -> Iterator[tuple[str, ...]]:
    baseline = details["baseline"]["scores"]
    for place, (metric, score) in enumerate(scores.items()):
        low, high = details["interval"][metric]
        trivial = f"{baseline[metric]:.2f}" if metric in baseline else ""
        yield "" if place else task, metric, f"{score:.2f}", f"{low:.1f} to {high:.1f}", trivial


def _notes(details: dict[str, Any]) -> Iterator[str]:
    if mode := _MODES.get(details.get("mode", "")):
        epochs = f" for {counted(details['epochs'], 'epoch')}" if "epochs" in details else ""
        trained = details["train_examples"]
        yield mode + epochs + (f" on {counted(trained, 'example')}" if trained else "")
    if len(details["seeds"]) > 1:
        yield f"the median of {len(details['seeds'])} seeds"
    yield f"{details['examples']:,} scored ({details['split']})"
    yield from details.get("notes", [])
    yield f"the baseline is {details['baseline']['name']}"
    if overlap := details["overlap"]:
        yield f"{overlap['examples'] or 'none'} of the scored found in the pretraining text"
