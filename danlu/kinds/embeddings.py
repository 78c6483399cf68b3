"""A sentence encoder. `danlu.formats.model` describes its files."""

from danlu.display.blocks import Blocks, Facts, Lines, Section, Table
from danlu.formats.model import FOLDER
from danlu.kinds import Kind
from danlu.storage import Artifact, Registry
from danlu.wording import number

PLOTS = "plots"  # inside the model's folder, so that an export carries them

_ByStage = dict[str, float | None]  # `pooled`, and `calibrated` if it was


class Embeddings(Kind):
    calibration: str = "none"
    fitted_on: str = ""
    dimensions: int = 0
    mean_cosine: _ByStage = {}
    effective_dimensions: _ByStage = {}
    edit_distance_spearman: _ByStage = {}  # with `gold`; only if there were scored pairs

    made_of = "model", "pretrained", "finetuned", "corpus"
    has_weights = holds_inputs = has_card = True
    bulk, export_as = FOLDER, "folder"
    key_figure, column = ("dimensions", "{} dimensions"), "embeddings"

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        stages = list(self.mean_cosine)
        rows = [
            (
                title,
                *(number(figures[stage]) for stage in stages),
                f"gold scores: {number(figures['gold'])}" if "gold" in figures else "",
            )
            for title, figures in (
                ("mean cosine of unrelated sentences", self.mean_cosine),
                ("effective dimensions", self.effective_dimensions),
                ("Spearman with edit distance", self.edit_distance_spearman),
            )
            if figures
        ]
        verb = "measured on" if self.calibration == "none" else "fitted on"
        blocks: Blocks = [
            Table(rows, ("", *stages, ""), right=range(1, len(stages) + 1)),
            Facts([(verb, self.fitted_on)]),
            Lines([artifact.store.locate(f"{FOLDER}/{PLOTS}")]),
        ]
        yield Section("Sentence encoder", blocks)
