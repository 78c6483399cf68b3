"""The diagnostics as figures, each an SVG whose text stays text."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from danlu.display.charts import svg

if TYPE_CHECKING:
    from ray_train.embeddings.diagnostics import Anisotropy, Diagnostics, FrequencyBand, LexicalBias

_COLOURS = {"gold": "#6b6b6b", "pooled": "#d1602e", "calibrated": "#2a6fb0"}


def draw(diagnostics: "Diagnostics") -> Iterator[tuple[str, bytes]]:
    """The name and content of a file for each diagnostic that was measured."""
    plots: list[tuple[str, Callable[[Figure, Any], None], object]] = [
        ("word_frequency", _word_frequency, diagnostics["word_frequency"]),
        ("anisotropy", _anisotropy, diagnostics["anisotropy"]),
        ("edit_distance", _edit_distance, diagnostics["edit_distance"]),
    ]
    for name, plot, measured in plots:
        if measured:
            yield f"{name}.svg", svg(partial(_laid_out, plot, measured), 10, 3.8)


def _laid_out(plot: Callable[[Figure, Any], None], measured: Any, figure: Figure) -> None:
    figure.set_layout_engine("constrained")
    plot(figure, measured)


def _word_frequency(figure: Figure, bands: "list[FrequencyBand]") -> None:
    norms, distances = figure.subplots(1, 2)
    labels = ["{:,}–{:,}".format(*band["ranks"]) for band in bands]
    bars = norms.bar(labels, [band["norm"] for band in bands], 0.6, color=_COLOURS["gold"])
    norms.bar_label(bars, fmt="%.2f")
    norms.margins(y=0.1)
    norms.set(title="Length of input embeddings", ylabel="mean L2 norm")
    for k in bands[0]["knn"]:
        distances.plot(labels, [band["knn"][k] for band in bands], "o-", label=f"k = {k}")
    distances.set(title="Distance to the k nearest tokens", ylabel="mean L2 distance")
    distances.legend()
    for axes in (norms, distances):
        axes.set_xlabel("token's rank by frequency")


def _anisotropy(figure: Figure, stages: "dict[str, Anisotropy]") -> None:
    cosines, spectrum = figure.subplots(1, 2)
    for name, stage in stages.items():
        if stage["mean_cosine"] is None:  # its vectors are not finite, and the gate will say so
            continue
        shares, colour = 100 * np.array(stage["cosine_histogram"]), _COLOURS[name]
        edges, label = (
            np.linspace(-1, 1, len(shares) + 1),
            f"{name}: mean {stage['mean_cosine']:.2f}",
        )
        cosines.stairs(shares, edges, fill=True, alpha=0.75, color=colour, label=label)
        energies = 100 * np.array(stage["spectrum"][:-1])  # a LayerNorm leaves the last one empty
        label = f"{name}: {stage['effective_dimensions']:.1f} effective dimensions"
        spectrum.loglog(np.arange(len(energies)) + 1, energies, color=colour, label=label)
    for axis in (spectrum.xaxis, spectrum.yaxis):  # the default labels are formulas
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    cosines.set(title="Cosines of unrelated sentences", xlabel="cosine", ylabel="% of pairs")
    spectrum.set(title="Spectrum of their directions", xlabel="axis", ylabel="% of energy")
    cosines.set_xticks(np.linspace(-1, 1, 5))
    cosines.margins(y=0.25)  # room for the legend
    cosines.legend(loc="upper left")
    spectrum.legend(loc="lower left")


def _edit_distance(figure: Figure, bias: "LexicalBias") -> None:
    panels = figure.subplots(1, len(bias["similarities"]), sharex=True)
    for axes, (name, values) in zip(panels, bias["similarities"].items(), strict=True):
        points = np.array(values, float)
        axes.plot(bias["distances"], points, ".", alpha=0.25, mew=0, color=_COLOURS[name])
        axes.set(
            title=f"{name}: Spearman {bias['spearman'][name]:.1f}",
            xlabel="edit distance, in words",
            ylabel="score" if name == "gold" else "cosine",
        )
