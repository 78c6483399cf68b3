"""The embeddings stage: of the line's own model, or of one that a command names."""

from typing import Any, NamedTuple

from danlu import progress
from danlu.datasets.similarity import read_pairs
from danlu.datasets.texts import CalibrationTexts
from danlu.errors import InputError
from danlu.formats.model import CONFIG, DIAGNOSTICS, FOLDER, Description
from danlu.io.store import Checksum, Store
from danlu.kinds.embeddings import PLOTS
from danlu.recipe import Recipe
from danlu.recipe.embeddings import Embeddings
from danlu.recipe.evaluate import StsTask
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo, find_files
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import embeddings_checks
from ray_train.launcher import Emit, Request
from tasks.core.models import USABLE, accepted_model, is_ref
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.downstream.encoder import EncoderInputs, fitting_sources
from tasks.downstream.jobs import throttled
from tasks.downstream.model import ModelFolder, model_among

_FULL_BAR = 100
_TEXTS = "texts.json"  # in the work folder, since there may be too many for a request


_CARD = """\
---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence encoder made by Danlu

It pools by {pooling}, reads up to {max_length} tokens, and gives {dimensions} dimensions.
Compare its vectors by cosine.

```python
from sentence_transformers import SentenceTransformer

vectors = SentenceTransformer("PATH").encode(["A first sentence.", "And a second."])
```

- Calibration: {calibration}
- Sentences: `{fitted_on}`

## Diagnostics

`diagnostics.json` holds the figures behind these plots.
"""


class BuiltEncoder(NamedTuple):
    measures: dict[str, int | float]  # for the gate
    checksums: dict[str, Checksum]


class BuildEncoder(Request[BuiltEncoder, float]):
    """Fits the calibration, writes the encoder's folder, and measures what was written."""

    model: ModelFolder
    description: Description
    seed: int
    gpu: bool
    work_url: str
    output_url: str

    def run(self, emit: Emit[float]) -> BuiltEncoder:
        from ray_train.embeddings.jobs import build_encoder, load_encoder

        texts = CalibrationTexts.model_validate_json(Store(self.work_url).read(_TEXTS))
        description, output = self.description, Store(self.output_url)
        with self.model.on_this_node() as folder:
            encoder = load_encoder(folder, description.max_length, self.gpu)
            built = build_encoder(encoder, description, texts, self.seed, output, throttled(emit))
        return BuiltEncoder(*built)


class EmbeddingsStage(Stage):
    kind = "embeddings"
    version = 1
    payload = (f"{FOLDER}/",)
    engines = ("ray",)

    @property
    def keys(self) -> Embeddings:
        assert self.recipe.embeddings is not None
        return self.recipe.embeddings

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "model") if self.keys.fit_on == "corpus" else ("model",)

    def prepare(self, memo: ChecksumMemo) -> Sources:
        tasks = [task for task in self.recipe.evaluate.tasks if isinstance(task, StsTask)]
        sources = fitting_sources(self.keys, memo)
        pairs = None
        if tasks:  # for the edit-distance diagnostic
            found = find_files(tasks[0].path, "embeddings.pairs")
            pairs = read_pairs({file.name: file.location for file in found}, tasks[0])
            opened = sorted(pairs.report.opened)
            sources["pairs"] = memo.source_files(
                tasks[0].path, "embeddings.pairs", lambda _: opened
            )
        self._inputs = EncoderInputs(self.keys, sources, pairs)
        return sources

    def settings(self, inputs: Inputs) -> Settings:
        model = model_among(inputs)
        if model.store.read_json(CONFIG).get("is_encoder_decoder"):
            cause = f"{model.ref} has a decoder, which sentence-transformers would run as well"
            raise InputError(cause, "embeddings", "calibrate a model that is only an encoder")
        sampling = self.keys.model_dump(include={"max_sentences", "text_field"})
        description = self._inputs.description(model).model_dump(mode="json")
        return description | sampling | {"seed": self.recipe.seed}

    def build(self, job: Job) -> Built:
        from tasks.embeddings.plots import draw

        model = model_among(job.inputs)
        texts, fitted_on = self._inputs.texts(job.inputs.get("corpus"), model, self.recipe.seed)
        job.work.write(_TEXTS, texts.encode())
        request = BuildEncoder(
            model=ModelFolder.of(model),
            description=self._inputs.description(model),
            seed=self.recipe.seed,
            gpu=job.engines.compute.accelerator is not None,
            work_url=job.work.url,
            output_url=job.output.url,
        )
        with progress.track("Encoding sentences to calibrate on", _FULL_BAR) as bar:
            [built] = job.engines.ray.map([request], lambda _, done: bar.update(_FULL_BAR * done))
            bar.update(_FULL_BAR)
        diagnostics = job.output.read_json(f"{FOLDER}/{DIAGNOSTICS}")
        plots = {f"{PLOTS}/{name}": image for name, image in draw(diagnostics)}
        card = _model_card(request.description, built, fitted_on, [*plots])
        checksums = built.checksums | {
            f"{FOLDER}/{path}": job.output.write(f"{FOLDER}/{path}", content)
            for path, content in (plots | {"README.md": card}).items()
        }
        metrics = request.description.model_dump(include={"pooling", "calibration"})
        metrics |= {"fitted_on": fitted_on, **built.measures, **_headlines(diagnostics)}
        return Built(metrics, checksums)

    def measure(self, job: Job, built: Built) -> Measurements:
        row = {key: value for key, value in built.metrics.items() if not isinstance(value, dict)}
        return Measurements(tables={"encoder": [row]})

    def checks(self) -> list[Check]:
        return embeddings_checks(self.recipe.gates.embeddings, self.keys.calibration != "none")


class NamedModelEmbeddings(EmbeddingsStage):
    """Of a ref, or else of the folder or hub model that an import stage brings in."""

    def __init__(
        self, recipe: Recipe, workspace: Workspace, model: str, corpus: Artifact | None
    ) -> None:
        super().__init__(recipe, workspace)
        self.model, self.corpus = model, corpus

    @property
    def needs(self) -> tuple[str, ...]:
        return () if is_ref(self.model) else ("pretrained",)

    def named_inputs(self) -> dict[str, Artifact]:
        model = (
            accepted_model(self.workspace, self.model, "MODEL", USABLE)
            if is_ref(self.model)
            else None
        )
        return {each.ref.kind: each for each in (model, self.corpus) if each}


def _headlines(diagnostics: dict[str, Any]) -> dict[str, object]:
    """The figures of diagnostics.json, without the curves."""
    stages, bias = diagnostics["anisotropy"], diagnostics["edit_distance"]
    headlines: dict[str, object] = {
        figure: {name: stage[figure] for name, stage in stages.items()}
        for figure in ("mean_cosine", "effective_dimensions")
    }
    return headlines | ({"edit_distance_spearman": bias["spearman"]} if bias else {})


def _model_card(
    description: Description, built: BuiltEncoder, fitted_on: str, plots: list[str]
) -> bytes:
    pooling = description.pooling
    text = _CARD.format(
        pooling="its model's own modules" if pooling == "own" else f"`{pooling}`",
        calibration=description.calibration,
        fitted_on=fitted_on.replace("`", "'"),
        **built.measures,
    )
    return "".join([text, *(f"\n![{path}]({path})\n" for path in plots)]).encode()
