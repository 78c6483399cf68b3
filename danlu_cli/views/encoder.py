"""What calibration did to a sentence encoder."""

from typing import Any

from rich.console import Group, RenderableType

from danlu.formats.embeddings import PLOTS
from danlu.formats.model import FOLDER
from danlu.storage import Artifact
from danlu_cli.views.text import number, table, unbroken

_FIGURES = {
    "mean_cosine": "mean cosine of unrelated sentences",
    "effective_dimensions": "effective dimensions",
    "edit_distance_spearman": "Spearman with edit distance",
}


def encoder_view(artifact: Artifact) -> RenderableType:
    metrics = artifact.metrics
    stages = [*metrics["mean_cosine"]]
    rows = [
        (title, *(number(metrics[key][stage]) for stage in stages), _gold(metrics[key]))
        for key, title in _FIGURES.items()
        if key in metrics
    ]
    verb = "measured on" if metrics["calibration"] == "none" else "fitted on"
    return Group(
        table(rows, ("", *stages, ""), right=range(1, len(stages) + 1)),
        "",
        table([(verb, metrics["fitted_on"])]),
        unbroken(artifact.store.locate(f"{FOLDER}/{PLOTS}")),
    )


def _gold(figures: dict[str, Any]) -> str:
    return f"gold scores: {number(figures['gold'])}" if "gold" in figures else ""
