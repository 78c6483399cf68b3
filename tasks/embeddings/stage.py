"""The embeddings stage: of the line's own model, or of one that a command names."""

from danlu import progress
from danlu.datasets.similarity import read_pairs
from danlu.errors import InputError
from danlu.formats.embeddings import DIAGNOSTICS
from danlu.formats.model import CONFIG, FOLDER
from danlu.io.store import Checksum
from danlu.kinds.embeddings import PLOTS
from danlu.recipe import Recipe
from danlu.recipe.embeddings import Embeddings, StsTask
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo, find_files
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.evaluation import embeddings_checks
from ray_train.embeddings.handover import BuildOrder, ModelFolder
from ray_train.launcher import Json
from tasks.core.models import accepted_model, is_ref
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.embeddings.card import model_card
from tasks.encoder_material import Material, fitting_sources

_FULL_BAR = 100


class EmbeddingsStage(Stage):
    kind = "embeddings"
    version = 1
    payload = (f"{FOLDER}/",)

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
            opened = sorted(pairs.account.opened)
            sources["pairs"] = memo.source_files(
                tasks[0].path, "embeddings.pairs", lambda _: opened
            )
        self._material = Material(self.keys, sources, pairs)
        return sources

    def settings(self, inputs: Inputs) -> Settings:
        model = _model_among(inputs)
        if model.store.read_json(CONFIG).get("is_encoder_decoder"):
            cause = f"{model.ref} has a decoder, which sentence-transformers would run as well"
            raise InputError(cause, "embeddings", "calibrate a model that is only an encoder")
        sampling = self.keys.model_dump(include={"max_sentences", "text_field"})
        description = self._material.description(model).model_dump(mode="json")
        return description | sampling | {"seed": self.recipe.seed}

    def build(self, job: Job) -> Built:
        from tasks.embeddings.plots import draw

        model = _model_among(job.inputs)
        texts, fitted_on = self._material.texts(job.inputs.get("corpus"), model, self.recipe.seed)
        order = BuildOrder(
            model=ModelFolder.of(model),
            description=self._material.description(model),
            gpu=job.engines.compute.accelerator is not None,
            scratch=job.work.url,
            output=job.output.url,
            seed=self.recipe.seed,
        )
        order.write_texts(texts)
        with progress.track("Encoding sentences to calibrate on", _FULL_BAR) as bar:
            [result] = job.engines.ray.map(
                "ray_train.embeddings.jobs:build_encoder",
                [order.model_dump(mode="json")],
                lambda _, event: bar.update(_FULL_BAR * event["done"]),
            )
            bar.update(_FULL_BAR)
        diagnostics = job.output.read_json(f"{FOLDER}/{DIAGNOSTICS}")
        plots = {f"{PLOTS}/{name}": image for name, image in draw(diagnostics)}
        metrics = order.description.model_dump(include={"pooling", "calibration"})
        metrics |= {"fitted_on": fitted_on, **result["measured"], **_headlines(diagnostics)}
        checksums = {path: Checksum(**each) for path, each in result["checksums"].items()}
        for path, content in (plots | {"README.md": model_card(metrics, [*plots])}).items():
            checksums[f"{FOLDER}/{path}"] = job.output.write(f"{FOLDER}/{path}", content)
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
        model = accepted_model(self.workspace, self.model, "MODEL") if is_ref(self.model) else None
        return {each.ref.kind: each for each in (model, self.corpus) if each}


def _model_among(inputs: Inputs) -> Artifact:
    return inputs.get("model") or inputs["pretrained"]


def _headlines(diagnostics: Json) -> Json:
    """The figures of the diagnostics, without the curves."""
    stages, bias = diagnostics["anisotropy"], diagnostics["edit_distance"]
    headlines = {
        figure: {name: stage[figure] for name, stage in stages.items()}
        for figure in ("mean_cosine", "effective_dimensions")
    }
    return headlines | ({"edit_distance_spearman": bias["spearman"]} if bias else {})
